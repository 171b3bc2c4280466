// A computation is written once, as a generator that yields its heavy steps. One driver runs them on the spot, and
// the other awaits them.

import { cancelled, failedPrecondition, MillraceError } from "./errors.ts";

/** Work that goes on in another thread. Its starter must use one of the two ways to wait, and may use both. */
export interface Running {
  /** Blocks until it has ended. */
  finish(): void;
  finished(): Promise<void>;
}

export interface Step {
  /** Whether it ends only once some other call has run, which its own call must then not hold up. */
  readonly awaitsOthers?: boolean;
  run(): void;
  runAsync(signal?: AbortSignal): Promise<void>;
  /**
   * Present on a step that `run` can always do. Starts it in another thread, unless there is none to spare or the work is
   * too small for that.
   */
  start?(): Running | undefined;
  /** Whether it waits for another task, which whoever drives both had better run first. */
  isBlocked?(): boolean;
}

export type Task<T> = Generator<Step, T, void>;

/** The status for an aborted signal. `AbortSignal.timeout` gives DEADLINE_EXCEEDED. */
export function abortError({ reason }: AbortSignal): MillraceError {
  if (reason?.name === "TimeoutError") return new MillraceError("DEADLINE_EXCEEDED", "timed out.", { cause: reason });
  return cancelled("the call was cancelled.", { cause: reason });
}

export function throwIfAborted(signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw abortError(signal);
}

/** `AbortSignal.any` holds its sources weakly, and a timeout that is collected never fires. */
const sourcesOfSignals = new WeakMap<AbortSignal, readonly AbortSignal[]>();

export function eitherSignal(a: AbortSignal | undefined, b: AbortSignal | undefined): AbortSignal | undefined {
  if (!a || !b) return a ?? b;
  const either = AbortSignal.any([a, b]);
  sourcesOfSignals.set(either, [a, b]);
  return either;
}

/** Settles as `promise` does, or sooner if the signal is aborted. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(abortError(signal));
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
    if (signal.aborted) abort();
    else signal.addEventListener("abort", abort, { once: true });
  });
}

/** A step that needs the event loop. A synchronous call fails with `advice`, which says what to await instead. */
export function waitFor(wait: () => Promise<unknown>, advice: string): Step {
  return {
    run() {
      throw failedPrecondition(advice);
    },
    async runAsync(signal) {
      await unlessAborted(wait(), signal);
    },
  };
}

/** A task with no steps. */
// biome-ignore lint/correctness/useYield: it is a generator so that `compute` runs when the task does.
export function* atOnce<T>(compute: () => T): Task<T> {
  return compute();
}

interface Relaying {
  /** Runs each stretch of the task between two steps, to give it state of its own. */
  readonly within?: <R>(resume: () => R) => R;
  /** Stands in for each step. What it throws is thrown into the task. */
  readonly perform?: (step: Step) => Task<void>;
}

/** The task, with something put around its code or its steps. */
export function* relay<T>(task: Task<T>, relaying: Relaying): Task<T> {
  const { within = (resume) => resume(), perform } = relaying;
  let state = within(() => task.next());
  while (!state.done) {
    let resume = (): IteratorResult<Step, T> => task.next();
    try {
      if (perform) yield* perform(state.value);
      else yield state.value;
    } catch (error) {
      resume = () => task.throw(error);
    }
    state = within(resume);
  }
  return state.value;
}

export function runTask<T>(task: Task<T>): T {
  let state = task.next();
  while (!state.done) {
    try {
      state.value.run();
    } catch (error) {
      state = task.throw(error);
      continue;
    }
    state = task.next();
  }
  return state.value;
}

/** An aborted signal fails the step that waits, or else the next one. A kernel that is running is never interrupted. */
export async function runTaskAsync<T>(task: Task<T>, signal?: AbortSignal): Promise<T> {
  let state = task.next();
  while (!state.done) {
    const ended = signal?.aborted ? Promise.reject(abortError(signal)) : state.value.runAsync(signal);
    state = await ended.then(
      () => task.next(),
      (error) => task.throw(error),
    );
  }
  return state.value;
}
