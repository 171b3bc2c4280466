// The layers that `millrace/nn` exports.

export type { Activation } from "./activations.ts";
export { Dropout, Embedding, type EmbeddingOptions, Flatten, Sequential } from "./basic.ts";
export {
  Conv1D,
  Conv2D,
  type ConvOptions,
  Dense,
  type DenseOptions,
  DepthwiseConv2D,
  type DepthwiseConvOptions,
} from "./linear.ts";
export { BatchNorm, type BatchNormOptions, LayerNorm, type LayerNormOptions } from "./normalization.ts";
export { AveragePooling, GlobalAveragePooling, MaxPooling, type PoolingOptions } from "./pooling.ts";
export * from "./sequence/index.ts";
