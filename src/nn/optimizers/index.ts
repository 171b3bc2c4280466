// The optimizers and schedules that `millrace/nn` exports.

export { Optimizer, type OptimizerOptions } from "./optimizer.ts";
export {
  Adagrad,
  type AdagradOptions,
  Adam,
  type AdamOptions,
  AdamW,
  RMSprop,
  type RMSpropOptions,
  SGD,
  type SGDOptions,
} from "./optimizers.ts";
export type { Schedule } from "./schedules.ts";
export * as schedules from "./schedules.ts";
export type { UpdateRule } from "./update.ts";
