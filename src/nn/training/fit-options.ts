// The options of `fit`.

import { isArrayOrPlainObject } from "../../core/nest.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import type { Module } from "../module.ts";
import { Optimizer } from "../optimizers/optimizer.ts";
import type { FitCallback } from "./callbacks.ts";
import type { FitCheckpointOptions } from "./checkpoints.ts";
import type { AnyData, Data } from "./data.ts";
import { type AnyEvaluateOptions, EVALUATE_OPTIONS, type EvaluateOptions } from "./evaluate.ts";
import type { EpochReport, FitPosition, ScoresOf, StepReport } from "./reports.ts";

/** For `fit`. */
export interface FitOptions<Input = Tensor, Label = Tensor, Output = Tensor, Results = Record<string, unknown>>
  extends EvaluateOptions<Label, Output, Results> {
  /** It keeps its state, so a later `fit` can go on with it. */
  optimizer: Optimizer;
  /** The number of epochs at which to stop. 1 by default. */
  epochs?: number;
  /** Whether each epoch takes the examples in a new order. True by default. A data function sets its own order. */
  shuffle?: boolean;
  /** Decides those orders. By default it is drawn from the sequence of `tf.random`. */
  seed?: number;
  /** Where to continue. Its seed takes the place of `seed`. */
  start?: FitPosition;
  /** Scored after each epoch. */
  validation?: Data<Input, Label>;
  /** The share of the examples, taken from their end, that is the validation data and is not trained on. */
  validationSplit?: number;
  /** Multiplies the loss of each training example by the weight of its class, which is 1 if it is left out. */
  classWeight?: Readonly<Record<number, number>>;
  /** Such as `callbacks.earlyStopping()`. They are called in order, after `onStep` and `onEpoch`. */
  callbacks?: readonly FitCallback<NoInfer<ScoresOf<Results, Output>>, Record<string, unknown>>[];
  /** What to train. By default all the model's trainable variables. */
  variables?: Module | readonly Variable[];
  /** Saves after each epoch. If the folder already has a checkpoint, the run goes on from it, in place of `start`. */
  checkpoint?: FitCheckpointOptions;
  /** Where to write TensorBoard logs of each step's and each epoch's scores. */
  logFolder?: string | URL;
  /** Whether a terminal shows a progress bar. True by default. */
  progress?: boolean;
  /** Training waits for a promise that either callback returns. */
  onStep?: (report: StepReport<NoInfer<ScoresOf<Results, Output>>>) => unknown;
  /** Called after each epoch and its validation. */
  onEpoch?: (report: EpochReport<NoInfer<ScoresOf<Results, Output>>>) => unknown;
}

/** The same, for code that only passes inputs, labels and outputs on. */
export type AnyFitOptions = AnyEvaluateOptions &
  Omit<FitOptions<Tensor, Tensor, Tensor, Record<string, unknown>>, keyof AnyEvaluateOptions | "validation"> & {
    validation?: AnyData;
  };

export const FIT_OPTIONS = {
  ...EVALUATE_OPTIONS,
  optimizer: is.satisfying("one such as new Adam()", (value) => value instanceof Optimizer),
  epochs: is.integer(0),
  shuffle: is.flag,
  seed: is.orNull(is.integer()),
  start: is.checkedInUse,
  validation: is.checkedInUse,
  validationSplit: is.number({ least: 0, below: 1 }),
  classWeight: is.satisfying("weights by class, such as { 0: 1, 1: 9 }", isArrayOrPlainObject),
  callbacks: is.array,
  variables: is.checkedInUse,
  progress: is.flag,
  checkpoint: is.checkedInUse,
  logFolder: is.checkedInUse,
  onStep: is.callback,
  onEpoch: is.callback,
};
