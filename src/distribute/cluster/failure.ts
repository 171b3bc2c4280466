// Remote work fails after the call that asked for it has returned. Until the user has been told, all later work on
// that worker is skipped, so that nothing is computed from a variable that has silently missed an assignment.

import { MillraceError } from "../../core/errors.ts";

let clock = 0;

/** Orders the work of all workers and the reports of their failures. */
export const tick = (): number => ++clock;

export class Failure {
  private reportedAt = Infinity;

  constructor(private readonly error: MillraceError) {}

  get isReported(): boolean {
    return this.reportedAt !== Infinity;
  }

  /** Whether work that was asked for at `time` was asked for in ignorance of it. */
  covers(time: number): boolean {
    return time < this.reportedAt;
  }

  /** The failure of work at `time` that depends on what failed here. If this one is old news, that is a new one. */
  spreadTo(time: number): Failure {
    return this.covers(time) ? this : new Failure(this.error);
  }

  /** Gives the error to throw to the user. Each is new, since callers put their names on it. */
  report(): MillraceError {
    if (!this.isReported) this.reportedAt = tick();
    return new MillraceError(this.error.code, this.error.message);
  }
}
