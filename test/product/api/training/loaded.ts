import * as tf from "millrace";
import * as nn from "millrace/nn";
import { fixture } from "../../../formats/load-support.ts";
import { samples } from "../calls.ts";

const { O } = samples;
const model = await tf.loadSavedModel(fixture("text"));

export const LOADED_CALLS = [
  ["nn.Loaded", (...given) => new nn.Loaded(...given).call(tf.ones([2])), [model, O]],
  ["a signature's tensors", model.signatures.serving_default.tensors, [O]],
];
