// The layers that `millrace/nn` exports.

export type { Activation } from "./activations.ts";
export { Dropout, Embedding, type EmbeddingOptions, Flatten } from "./basic.ts";
export * from "./convolution.ts";
export { Dense, type DenseOptions } from "./linear.ts";
export * from "./normalization.ts";
export * from "./pooling.ts";
export * from "./prelu.ts";
export * from "./sequence/index.ts";
export { Sequential, type SequentialStage } from "./sequential.ts";
export * from "./spatial.ts";
