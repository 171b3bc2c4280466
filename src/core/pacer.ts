// Long work may have no step at all, or only ones that resolve at once. So now and then it yields a pause, in which timers
// fire and its driver sees a signal or a deadline.

import { nextTurn } from "./next-turn.ts";
import type { Sliced } from "./sliced.ts";
import type { Task } from "./task.ts";
import type { Turns } from "./turns.ts";

/** How long it may keep the event loop waiting. */
const MOST_MS_BETWEEN_PAUSES = 5;

export class Pacer {
  private nextPause = performance.now() + MOST_MS_BETWEEN_PAUSES;

  /** @param turns Those that a task keeps through its pauses. */
  constructor(private readonly turns?: Turns) {}

  get isDue(): boolean {
    return performance.now() >= this.nextPause;
  }

  *pause(): Task<void> {
    yield { turns: this.turns, run() {}, runAsync: nextTurn, start: () => ({ finish() {}, finished: nextTurn }) };
    this.nextPause = performance.now() + MOST_MS_BETWEEN_PAUSES;
  }

  *run<T>(work: Sliced<T>): Task<T> {
    for (;;) {
      if (this.isDue) yield* this.pause();
      const { done, value } = work.next();
      if (done) return value;
    }
  }
}
