// An executor queues ops and runs them in order, their kernels off the main thread. Whatever needs a result before its
// turn does the waiting itself: it joins the kernel that is running, and runs the ops up to its own on the spot.

import { ambient } from "../core/ambient.ts";
import { failedPrecondition, locate, MillraceError } from "../core/errors.ts";
import { ForeignTensor } from "../core/foreign-tensor.ts";
import type { TensorType } from "../core/op.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { dtypesOf, resolveCall } from "../core/signature.ts";
import { abortError, type Running, type Step, Strand, TurnHolder, unlessAborted } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import { currentChoices, unplaced, withChoices } from "./choices.ts";
import type { OpCall } from "./device.ts";
import { inferTypes } from "./infer.ts";
import { PendingValue } from "./pending.ts";
import { chooseDevice, type Placement, runPlaced } from "./placement.ts";

/** For `new Executor`. */
export interface ExecutorOptions {
  /** A call that finds this many ops unfinished first waits for the oldest. The default, 0, is no limit. */
  readonly inFlightLimit?: number;
}

interface Job {
  readonly call: OpCall;
  readonly signal: AbortSignal | undefined;
  readonly strand: Strand<Tensor[]>;
  readonly outputs: PendingValue[];
  readonly onEnd: (() => void)[];
  next?: Job;
  hasEnded?: boolean;
}

const busy = new Set<Executor>();

/** @internal */
export const areExecutorsIdle = (): boolean => busy.size === 0;

/** @internal Lets a call that uses a variable see the assignments that other executors have queued. */
export function finishQueuedWrites(own: Executor | undefined): void {
  for (const executor of busy) if (executor !== own) executor.finishWrites();
}

/** @internal The same for a call that is under way. It may be what an executor is waiting for, so that is no error. */
export function finishWritesThatCanRun(): void {
  for (const executor of busy) executor.finishWritesThatCanRun();
}

const ended = (job: Job): Promise<void> =>
  job.hasEnded ? Promise.resolve() : new Promise((resolve) => job.onEnd.push(resolve));

/** As in TensorFlow, a bad shape is the kernel's failure, and is reported when the op runs. */
function outputTypes({ op, inputs, attrs }: OpCall): TensorType[] {
  const resolved = resolveCall(op, inputs, attrs);
  try {
    return inferTypes(op, inputs, resolved);
  } catch (error) {
    if (!(error instanceof MillraceError)) throw error;
    return dtypesOf(op.outputs, resolved).map((dtype) => ({ dtype, shape: null }));
  }
}

/** Runs ops asynchronously and in order: a call returns at once, with tensors whose values are still pending. */
export class Executor {
  readonly #inFlightLimit: number;
  readonly #turnHolder = new TurnHolder();
  #oldest: Job | undefined;
  #newest: Job | undefined;
  #lastWriter: Job | undefined;
  #count = 0;
  /** Without `finish` if it needs the event loop. */
  #running: (Partial<Running> & Pick<Running, "finished">) | undefined;
  #failure: { readonly error: unknown } | undefined;
  #isAdvancing = false;
  #isPumping = false;

  constructor(options: ExecutorOptions = {}, ...surplus: []) {
    checkNoSurplus("Executor", surplus);
    const { inFlightLimit = 0 } = checkOptions("Executor", options, { inFlightLimit: is.integer(0) });
    this.#inFlightLimit = inFlightLimit || Number.POSITIVE_INFINITY;
  }

  /** How many ops are queued or running. */
  get inFlight(): number {
    return this.#count;
  }

  /** Queues the ops that a synchronous callback calls. */
  run<T>(callback: () => T, ...surplus: []): T {
    checkNoSurplus("run", surplus);
    return withChoices({ ...currentChoices(), executor: this }, "Executor.run", callback);
  }

  /** Waits for the ops queued so far. Once one has failed, this and all later ops fail too, until `clearError`. */
  async wait(...surplus: []): Promise<void> {
    checkNoSurplus("wait", surplus);
    if (this.#newest) await ended(this.#newest);
    if (this.#failure) throw this.#failure.error;
  }

  /** Lets new ops run again. Tensors that failed stay failed. */
  clearError(...surplus: []): void {
    checkNoSurplus("clearError", surplus);
    this.#failure = undefined;
  }

  /** @internal */
  enqueue(given: OpCall, placement: Placement, signal: AbortSignal | undefined): Tensor[] {
    while (this.#oldest && this.#count >= this.#inFlightLimit) this.#finish(this.#oldest);
    if (this.#failure) throw this.#failure.error;
    const device = chooseDevice(given, placement);
    const types = outputTypes(given);
    const call = { ...given, attrs: { ...given.attrs }, inputs: given.inputs.map((input) => input.hold()) };
    const strand = unplaced(() => new Strand(runPlaced(call, placement)), placement.context);
    const job: Job = { call, signal, strand, outputs: [], onEnd: [] };
    const wait: Step = { run: () => this.#finish(job), runAsync: (abort) => unlessAborted(ended(job), abort) };
    this.#append(job);
    return types.map(({ dtype, shape, contents }) => {
      const value = new PendingValue(shape, wait);
      job.outputs.push(value);
      const output = ForeignTensor.of(dtype, device, value);
      if (contents) output.describeHandle({ contents });
      return output;
    });
  }

  /** @internal */
  finishWrites(): void {
    if (this.#lastWriter && !this.#isAdvancing) this.#finish(this.#lastWriter);
  }

  /** @internal */
  finishWritesThatCanRun(): void {
    if (this.#lastWriter && !this.#isAdvancing) this.#runThrough(this.#lastWriter);
  }

  #append(job: Job): void {
    if (this.#newest) this.#newest.next = job;
    this.#oldest ??= job;
    this.#newest = job;
    if (job.call.inputs.some(({ dtype }) => dtype === "resource")) this.#lastWriter = job;
    this.#count++;
    busy.add(this);
    if (this.#isPumping) return;
    this.#isPumping = true;
    queueMicrotask(() => void this.#pump());
  }

  async #pump(): Promise<void> {
    while (this.#oldest) {
      const job = this.#oldest;
      if (!this.#running) this.#advance(job, true);
      const running = this.#running;
      // A reader may have taken the job on to a step that waits, perhaps for a call that needs the turn.
      if (job.hasEnded || (running && !running.finish)) this.#turnHolder.end();
      if (!running) continue;
      await running.finished();
      if (this.#running === running) this.#running = undefined;
    }
    this.#turnHolder.end();
    this.#isPumping = false;
  }

  #finish(job: Job): void {
    if (this.#isAdvancing) throw failedPrecondition("an op cannot wait for the executor that is running it.");
    this.#runThrough(job);
    if (job.hasEnded) return;
    throw failedPrecondition(
      `${this.#oldest?.call.op.name} is waiting for the event loop. Await the executor's wait() first.`,
    );
  }

  /** Runs the jobs up to this one on the spot, until one needs the event loop. */
  #runThrough(job: Job): void {
    while (this.#oldest && !job.hasEnded) {
      if (this.#running && !this.#running.finish) return;
      this.#running?.finish?.();
      this.#running = undefined;
      this.#advance(this.#oldest, false);
    }
  }

  /** Takes the oldest job through one step, or to its end. */
  #advance(job: Job, mayUseThread: boolean): void {
    this.#isAdvancing = true;
    try {
      const step = this.#nextStep(job);
      if (step) job.strand.within(() => this.#begin(job, step, mayUseThread));
    } finally {
      this.#isAdvancing = false;
    }
  }

  #nextStep(job: Job): Step | undefined {
    const { strand, signal } = job;
    if (signal?.aborted && !strand.hasFailed) strand.fail(abortError(signal));
    try {
      const state = strand.resume();
      if (!state.done) return state.value;
      for (const [at, output] of job.outputs.entries()) output.resolve(state.value[at]);
      this.#remove(job);
    } catch (error) {
      this.#failAll(locate(error, job.call.op.name));
    }
    return undefined;
  }

  #begin(job: Job, step: Step, mayUseThread: boolean): void {
    const fail = (error: unknown): void => job.strand.fail(error);
    try {
      ambient().limits?.requireTime();
      const turn = mayUseThread && this.#turnHolder.takeFor(step, job.signal)?.catch(fail);
      if (turn) {
        // Only a step with no work has to wait, so whoever needs the result at once may skip it.
        this.#running = { finish() {}, finished: () => turn };
        return;
      }
      if (step.start) {
        this.#running = mayUseThread ? step.start() : undefined;
        if (!this.#running) step.run();
        return;
      }
      const finished = step.runAsync(job.signal).catch(fail);
      this.#running = { finished: () => finished };
    } catch (error) {
      fail(error);
    }
  }

  #failAll(error: unknown): void {
    this.#failure = { error };
    for (let job = this.#oldest; job; job = this.#oldest) {
      for (const output of job.outputs) output.reject(error);
      this.#remove(job);
    }
  }

  #remove(job: Job): void {
    job.hasEnded = true;
    this.#oldest = job.next;
    if (this.#lastWriter === job) this.#lastWriter = undefined;
    if (--this.#count === 0) {
      this.#newest = undefined;
      busy.delete(this);
    }
    for (const input of job.call.inputs) input.dispose();
    for (const notify of job.onEnd) notify();
  }
}
