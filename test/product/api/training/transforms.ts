import * as tf from "millrace";
import { samples } from "../calls.ts";

const { O, square, vector } = samples;

export const TRANSFORMS_CALLS = [
  ["tf.vmap", (...args) => tf.vmap(...args)(vector), [square, O]],
  ["tf.vmap()", (...args) => tf.vmap(square)(...args), [vector]],
  ["tf.recomputeGrad", (...args) => tf.recomputeGrad(...args)(vector), [square]],
];
