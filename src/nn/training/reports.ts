// What `fit` tells its callbacks, its logs and its checkpoints of a run.

import type { Tensor } from "../../core/tensor.ts";

/** The loss and each metric. */
export type Scores = { loss: number } & Record<string, number>;

/** The scores of a run whose metrics give `Results`. Outputs that have losses of their own are reported as `NAME_loss`. */
export type ScoresOf<Results, Output = Tensor> = { loss: number } & {
  -readonly [Name in keyof Results]: unknown extends Results[Name] ? number : Results[Name];
} & (Output extends Tensor ? unknown : { [Name in keyof Output as `${Name & (string | number)}_loss`]?: number });

/** Where a run is. It is plain data; given to `fit` as `start`, it continues with the batches that would have come. */
export interface FitPosition {
  /** Decides the order of the examples in every epoch. */
  seed: number;
  /** The number of epochs that are complete. */
  epoch: number;
  /** The number of batches of the next epoch that are done. */
  batch: number;
}

/** What `onStep` is given. */
export interface StepReport<Reported = Scores> {
  /** The position after this step. */
  position: FitPosition;
  /** Of this batch, before the update. */
  scores: Reported;
}

/** What `fit` reports after each epoch. */
export interface EpochReport<Reported = Scores> {
  /** The position after this epoch, so `position.epoch` counts from 1. */
  position: FitPosition;
  /** Over all the examples, as each was trained on. */
  scores: Reported;
  validation?: Reported;
  /** Of wall time, with batching and any compiling, but without validation. */
  millisecondsPerStep: number;
}
