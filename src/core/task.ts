// A computation is written once, as a generator that yields its heavy steps. One driver runs them on the spot, and
// the other awaits them.

import { getOrCreate } from "./arrays.ts";
import { cancelled, failedPrecondition, MillraceError } from "./errors.ts";
import type { Turns } from "./turns.ts";

/** Work that goes on in another thread. Its starter must use one of the two ways to wait, and may use both. */
export interface Running {
  /** Blocks until it has ended. */
  finish(): void;
  finished(): Promise<void>;
}

export interface Step {
  /** Whether it ends only once some other call has run, which its own call must then not hold up. */
  readonly awaitsOthers?: boolean;
  /** Those of the device that it runs on. A driver that can wait takes one first. */
  readonly turns?: Turns;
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

const abortListeners = new WeakMap<AbortSignal, Set<() => void>>();

function notifyOfAbort(this: AbortSignal): void {
  for (const listener of abortListeners.get(this) ?? []) listener();
}

/** Gives the function that stops listening. All share one listener, since Node warns of a leak past ten. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = getOrCreate(abortListeners, signal, () => new Set());
  if (listeners.add(listener).size === 1) signal.addEventListener("abort", notifyOfAbort);
  return () => {
    if (listeners.delete(listener) && listeners.size === 0) signal.removeEventListener("abort", notifyOfAbort);
  };
}

/** Settles as `promise` does, or sooner if the signal is aborted. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return promise;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(abortError(signal));
    promise.then(resolve, reject).finally(onAbort(signal, abort));
    if (signal.aborted) abort();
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

/**
 * A driver's place at the devices. It keeps a turn from one step to the next on the same device, so a call of several
 * segments ends before another begins. It gives the turn up for any other step, so it never holds one while it waits.
 */
export class TurnHolder {
  private held: Turns | undefined;
  private isUnderWay = false;

  /** Gives a promise if the step has to wait. The signal has not been aborted yet. */
  takeFor({ turns }: Step, signal: AbortSignal | undefined): Promise<void> | undefined {
    if (turns === this.held) return undefined;
    this.end();
    if (turns?.isTaken) return this.waitInLine(turns, signal);
    if (turns) this.hold(turns);
    return undefined;
  }

  end(): void {
    this.held?.pass();
    this.held = undefined;
  }

  private hold(turns: Turns): void {
    turns.isTaken = true;
    this.held = turns;
    this.isUnderWay = true;
  }

  private waitInLine(turns: Turns, signal: AbortSignal | undefined): Promise<void> {
    return new Promise((resolve, reject) => {
      const admit = (): void => {
        stopListening?.();
        this.hold(turns);
        resolve();
      };
      const waiter = { isUnderWay: this.isUnderWay, admit };
      const stopListening =
        signal &&
        onAbort(signal, () => {
          stopListening?.();
          turns.leave(waiter);
          reject(abortError(signal));
        });
      turns.join(waiter);
    });
  }
}

/** A step with no work. A task yields it before it allocates for a step on a device whose turn is taken. */
export function waitForTurn(turns: Turns): Step {
  return { turns, run() {}, async runAsync() {}, start: () => undefined };
}

/** An aborted signal fails the step that waits, or else the next one. A kernel that is running is never interrupted. */
export async function runTaskAsync<T>(task: Task<T>, signal?: AbortSignal): Promise<T> {
  const holder = new TurnHolder();
  try {
    let state = task.next();
    while (!state.done) {
      try {
        throwIfAborted(signal);
        const turn = holder.takeFor(state.value, signal);
        if (turn) {
          await turn;
          throwIfAborted(signal);
        }
        await state.value.runAsync(signal);
      } catch (error) {
        state = task.throw(error);
        continue;
      }
      state = task.next();
    }
    return state.value;
  } finally {
    holder.end();
  }
}
