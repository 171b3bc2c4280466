import * as nn from "millrace/nn";
import { options, samples } from "../calls.ts";
import { construction, layer, methodsOf } from "../classes.ts";

const { O, sequence } = samples;
const causal = new nn.MultiHeadAttention(1, 2, { causal: true });
const attend = () => causal.call(sequence);

export const SEQUENCES_CALLS = [
  layer("MultiHeadAttention", sequence, 1, 2, O),
  layer("GroupQueryAttention", sequence, 2, 2, 1, O),
  layer("RotaryEmbedding", sequence, O),
  layer("SimpleRNN", sequence, 1, O),
  layer("LSTM", sequence, 1, O),
  layer("GRU", sequence, 1, O),
  layer("Bidirectional", sequence, new nn.SimpleRNN(1), O),
  construction("nn.KeyValueCache", [2, O]),
  ...methodsOf("nn.LSTM", () => new nn.LSTM(1), [["call", options({ sequence })]]),
  ...methodsOf("nn.Bidirectional", () => new nn.Bidirectional(new nn.SimpleRNN(1)), [["call", options({ sequence })]]),
  ...methodsOf("nn.RotaryEmbedding", () => new nn.RotaryEmbedding(), [["call", options({ sequence })]]),
  ...methodsOf("nn.MultiHeadAttention", () => new nn.MultiHeadAttention(1, 2), [
    ["call", options({ query: sequence })],
  ]),
  ...methodsOf("nn.KeyValueCache", () => new nn.KeyValueCache(2), [["extend", attend], ["reset"]]),
];
