// `millrace/nn`: layers, losses, optimizers and a training loop.

import "../devices/immediate.ts";
import "../ops/all.ts";

export type { Initializer } from "./initializers.ts";
export * as initializers from "./initializers.ts";
export * from "./layers/index.ts";
export { Loaded, type LoadedOptions } from "./loaded.ts";
export * as losses from "./losses.ts";
export * as metrics from "./metrics.ts";
export { type CallOptions, Layer, Module, type NewVariableOptions } from "./module.ts";
export * from "./optimizers/index.ts";
export type { Regularizer } from "./penalties.ts";
export * from "./preprocessing/index.ts";
export * as regularizers from "./regularizers.ts";
export { type BatchOptions, batches } from "./training/batches.ts";
export type { FitCheckpointOptions } from "./training/checkpoints.ts";
export { type EvaluateOptions, evaluate } from "./training/evaluate.ts";
export { type FitOptions, fit } from "./training/fit.ts";
export type { Data, Examples, Scores } from "./training/pass.ts";
export type { EpochReport, FitPosition, StepReport } from "./training/reports.ts";
export type { Loss, Score } from "./training/score.ts";
