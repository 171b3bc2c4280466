// What `fit` tells its callbacks, its logs and its checkpoints of a run.

import type { Scores } from "./pass.ts";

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
export interface StepReport {
  /** The position after this step. */
  position: FitPosition;
  /** Of this batch, before the update. */
  scores: Scores;
}

/** What `fit` reports after each epoch. */
export interface EpochReport {
  /** The position after this epoch, so `position.epoch` counts from 1. */
  position: FitPosition;
  /** The means over the examples, as each was trained on. */
  scores: Scores;
  validation?: Scores;
  /** Of wall time, with batching and any compiling, but without validation. */
  millisecondsPerStep: number;
}
