// `millrace/nn`: layers, losses, optimizers and a training loop.

import "../devices/immediate.ts";
import "../ops/all.ts";

export type { Initializer } from "./initializers.ts";
export * as initializers from "./initializers.ts";
export type { Activation } from "./layers/activations.ts";
export { type AttentionInputs, type AttentionOptions, MultiHeadAttention } from "./layers/attention.ts";
export { Dropout, Embedding, type EmbeddingOptions, Flatten, Sequential } from "./layers/basic.ts";
export {
  Conv1D,
  Conv2D,
  type ConvOptions,
  Dense,
  type DenseOptions,
  DepthwiseConv2D,
  type DepthwiseConvOptions,
} from "./layers/linear.ts";
export { BatchNorm, type BatchNormOptions, LayerNorm, type LayerNormOptions } from "./layers/normalization.ts";
export { AveragePooling, GlobalAveragePooling, MaxPooling, type PoolingOptions } from "./layers/pooling.ts";
export {
  GRU,
  type GRUOptions,
  LSTM,
  type LSTMOptions,
  type RecurrentInputs,
  type RecurrentOptions,
} from "./layers/recurrent.ts";
export * as losses from "./losses.ts";
export * as metrics from "./metrics.ts";
export { type CallOptions, Layer, Module, type NewVariableOptions } from "./module.ts";
export { Optimizer, type OptimizerOptions, type UpdateRule } from "./optimizers/optimizer.ts";
export { Adam, type AdamOptions, AdamW, SGD, type SGDOptions } from "./optimizers/optimizers.ts";
export type { Schedule } from "./optimizers/schedules.ts";
export * as schedules from "./optimizers/schedules.ts";
export { type BatchOptions, batches } from "./training/batches.ts";
export type { FitCheckpointOptions } from "./training/checkpoints.ts";
export { type EvaluateOptions, evaluate } from "./training/evaluate.ts";
export { type FitOptions, fit } from "./training/fit.ts";
export type { Data, Examples, Scores } from "./training/pass.ts";
export type { EpochReport, FitPosition, StepReport } from "./training/reports.ts";
export type { Loss, Score } from "./training/score.ts";
