// The optimizers and schedules that `millrace/nn` exports.

export { Optimizer, type OptimizerOptions, type UpdateRule } from "./optimizer.ts";
export { Adam, type AdamOptions, AdamW, SGD, type SGDOptions } from "./optimizers.ts";
export type { Schedule } from "./schedules.ts";
export * as schedules from "./schedules.ts";
