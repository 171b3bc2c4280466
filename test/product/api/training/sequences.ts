import * as nn from "millrace/nn";
import { options, samples } from "../calls.ts";
import { layer, methodsOf } from "../classes.ts";

const { O, sequence } = samples;

export const SEQUENCES_CALLS = [
  layer("MultiHeadAttention", sequence, 1, 2, O),
  layer("LSTM", sequence, 1, O),
  layer("GRU", sequence, 1, O),
  ...methodsOf("nn.LSTM", () => new nn.LSTM(1), [["call", options({ sequence })]]),
  ...methodsOf("nn.MultiHeadAttention", () => new nn.MultiHeadAttention(1, 2), [
    ["call", options({ query: sequence })],
  ]),
];
