// `millrace/nn`: layers, losses, optimizers and a training loop.

import "../runtime/context.ts";
import "../ops/all.ts";

export type { Activation } from "./activations.ts";
export { type AttentionInputs, type AttentionOptions, MultiHeadAttention } from "./attention.ts";
export { Dropout, Embedding, type EmbeddingOptions, Flatten, Sequential } from "./basic.ts";
export type { Initializer } from "./initializers.ts";
export * as initializers from "./initializers.ts";
export {
  Conv1D,
  Conv2D,
  type ConvOptions,
  Dense,
  type DenseOptions,
  DepthwiseConv2D,
  type DepthwiseConvOptions,
} from "./linear.ts";
export { type CallOptions, Layer, Module, type NewVariableOptions } from "./module.ts";
export { BatchNorm, type BatchNormOptions, LayerNorm, type LayerNormOptions } from "./normalization.ts";
export { AveragePooling, GlobalAveragePooling, MaxPooling, type PoolingOptions } from "./pooling.ts";
