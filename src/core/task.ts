// A computation is written once, as a generator that yields its heavy steps. One driver runs them on the spot, and
// the other awaits them.

import { ambient, ambientForTask, underAmbient } from "./ambient.ts";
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

/** A task with no steps, or work with one slice. */
// biome-ignore lint/correctness/useYield: it is a generator so that `compute` runs when the task does.
export function* atOnce<T>(compute: () => T): Generator<never, T, void> {
  return compute();
}

/** @internal A task that is under way. It runs under the record that it started with, whoever resumes it. */
export class Strand<T> {
  private failure: { readonly error: unknown } | undefined = undefined;

  constructor(
    private readonly task: Task<T>,
    private readonly record = ambientForTask(),
  ) {}

  get hasFailed(): boolean {
    return this.failure !== undefined;
  }

  /** Says how its last step failed. That is thrown into the task when it is resumed. */
  fail(error: unknown): void {
    this.failure = { error };
  }

  /** Runs the task up to its next step, or to its end. */
  resume(): IteratorResult<Step, T> {
    const { task, failure } = this;
    this.failure = undefined;
    return this.within(() => (failure ? task.throw(failure.error) : task.next()));
  }

  /** For doing or starting one of its steps. */
  within<R>(run: () => R): R {
    return underAmbient(this.record, run);
  }
}

/** The task, with `perform` standing in for each step. What that throws is thrown into the task. */
export function* relay<T>(task: Task<T>, perform: (step: Step) => Task<void>): Task<T> {
  const strand = new Strand(task, ambient());
  for (;;) {
    const state = strand.resume();
    if (state.done) return state.value;
    try {
      yield* perform(state.value);
    } catch (error) {
      strand.fail(error);
    }
  }
}

/** A timer cannot fire while steps follow each other without a pause, so a driver looks at the clock before each. */
interface Deadline {
  requireTime(): void;
}

/** The caller stays on the stack throughout, so the task runs under the caller's whole record. */
export function runTask<T>(task: Task<T>, deadline?: Deadline): T {
  let state = task.next();
  while (!state.done) {
    try {
      deadline?.requireTime();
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
  private held: Turns | undefined = undefined;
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
    this.isUnderWay = !turns.isDetour;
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
export async function runTaskAsync<T>(task: Task<T>, signal?: AbortSignal, deadline?: Deadline): Promise<T> {
  const strand = new Strand(task);
  const holder = new TurnHolder();
  try {
    for (;;) {
      const { done, value } = strand.resume();
      if (done) return value;
      try {
        deadline?.requireTime();
        throwIfAborted(signal);
        const turn = holder.takeFor(value, signal);
        if (turn) {
          await turn;
          throwIfAborted(signal);
        }
        await strand.within(() => value.runAsync(signal));
      } catch (error) {
        strand.fail(error);
      }
    }
  } finally {
    holder.end();
  }
}
