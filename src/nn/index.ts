// `millrace/nn`: layers, losses, optimizers and a training loop.

import "../devices/immediate.ts";
import "../ops/all.ts";

export type { Activation } from "./activations.ts";
export { type AttentionInputs, type AttentionOptions, MultiHeadAttention } from "./attention.ts";
export { Dropout, Embedding, type EmbeddingOptions, Flatten, Sequential } from "./basic.ts";
export { type BatchOptions, batches } from "./batches.ts";
export { type EvaluateOptions, evaluate } from "./evaluate.ts";
export {
  type EpochReport,
  type FitOptions,
  type FitPosition,
  fit,
  type StepReport,
} from "./fit.ts";
export type { FitCheckpointOptions } from "./fit-records.ts";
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
export * as losses from "./losses.ts";
export * as metrics from "./metrics.ts";
export { type CallOptions, Layer, Module, type NewVariableOptions } from "./module.ts";
export { BatchNorm, type BatchNormOptions, LayerNorm, type LayerNormOptions } from "./normalization.ts";
export { Optimizer, type OptimizerOptions, type UpdateRule } from "./optimizer.ts";
export { Adam, type AdamOptions, AdamW, SGD, type SGDOptions } from "./optimizers.ts";
export type { Data, Examples, Scores } from "./pass.ts";
export { AveragePooling, GlobalAveragePooling, MaxPooling, type PoolingOptions } from "./pooling.ts";
export {
  GRU,
  type GRUOptions,
  LSTM,
  type LSTMOptions,
  type RecurrentInputs,
  type RecurrentOptions,
} from "./recurrent.ts";
export type { Schedule } from "./schedules.ts";
export * as schedules from "./schedules.ts";
export type { Loss, Score } from "./score.ts";
