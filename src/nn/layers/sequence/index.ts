// The layers over sequences that `millrace/nn` exports.

export { type AttentionInputs, type AttentionOptions, MultiHeadAttention } from "./attention.ts";
export {
  GRU,
  type GRUOptions,
  LSTM,
  type LSTMOptions,
  type RecurrentInputs,
  type RecurrentOptions,
} from "./recurrent.ts";
