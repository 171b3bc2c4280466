// Shares the one thread between long computations and the event loop.

import { nextTurn } from "../../../core/next-turn.ts";

const SLICE_MILLISECONDS = 4;

export class TimeSlicer {
  /** It spans jobs, so that a series of short ones also lets the event loop turn. */
  private sliceEnd = 0;
  private lastJob: Promise<unknown> = Promise.resolve();

  get isSliceOver(): boolean {
    return performance.now() >= this.sliceEnd;
  }

  async waitForNextSlice(): Promise<void> {
    await nextTurn();
    this.sliceEnd = performance.now() + SLICE_MILLISECONDS;
  }

  /** Runs jobs one at a time, so that those which wait take up no linear memory. */
  enqueue(job: () => Promise<void>): Promise<void> {
    const result = this.lastJob.then(job);
    this.lastJob = Promise.allSettled([result]);
    return result;
  }
}
