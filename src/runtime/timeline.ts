// While a profile is being taken, each kernel and host routine is timed on its own and noted here.

import type { Accelerator, KernelPlace, Routine } from "../backends/backend.ts";
import type { Kernel } from "../compiler/schedule/kernel.ts";
import { failedPrecondition } from "../core/errors.ts";
import type { Storage } from "../core/storage.ts";

export interface Span {
  /** A kernel, or the label of a host routine's node. */
  readonly work: Kernel | string;
  /** In milliseconds, as `performance.now()` counts. */
  readonly start: number;
  readonly end: number;
  /** Absent for the work of a CPU device. */
  readonly place?: KernelPlace;
}

/** Something that times work of its own, such as a plugin's device. */
export interface SpanSource {
  start(): void;
  stop(): readonly Span[];
}

export const spanSources = new Set<SpanSource>();

let spans: Span[] | undefined;
/** Whether the profile may wait, and so takes in asynchronous runs. */
let mayWait = false;

export const isProfiling = (): boolean => spans !== undefined;

export function timed<T>(work: Kernel | string, run: () => T, place?: KernelPlace): T {
  if (!spans) return run();
  const start = performance.now();
  const result = run();
  spans.push({ work, start, end: performance.now(), place });
  return result;
}

/** For work that is part of compiling, which a profile does not list. */
export function untimed<T>(run: () => T): T {
  const outer = spans;
  spans = undefined;
  try {
    return run();
  } finally {
    spans = outer;
  }
}

export function collectSpans(run: () => void): Span[] {
  const outer = spans;
  const collected: Span[] = [];
  const started: SpanSource[] = [];
  spans = collected;
  try {
    for (const source of spanSources) {
      source.start();
      started.push(source);
    }
    run();
  } finally {
    spans = outer;
    for (const source of started) for (const span of source.stop()) collected.push(span);
  }
  return collected.sort((a, b) => a.start - b.start);
}

export async function collectSpansAsync(run: () => Promise<void>): Promise<Span[]> {
  if (spans) throw failedPrecondition("profileAsync: another profile is being taken. Await it first.");
  const collected: Span[] = [];
  [spans, mayWait] = [collected, true];
  try {
    await run();
  } finally {
    [spans, mayWait] = [undefined, false];
  }
  return collected;
}

/** In a profile, a routine that runs its kernels one by one. It has to keep them, so no other routine is made that way. */
export function timeableRoutine(
  kernels: readonly Kernel[],
  compile: (kernels: readonly Kernel[]) => Routine,
  accelerator: Accelerator | undefined,
): Routine {
  const whole = compile(kernels);
  if (!spans) return whole;
  let separate: Routine[] | undefined;
  const oneByOne = (): Routine[] => {
    separate ??= kernels.map((kernel) => compile([kernel]));
    return separate;
  };
  const timeAsync = async (slots: readonly Storage[], into: Span[]): Promise<void> => {
    await accelerator?.finished();
    for (const [at, routine] of oneByOne().entries()) {
      const start = performance.now();
      await routine.runAsync(slots);
      await accelerator?.finished();
      into.push({ work: kernels[at], start, end: performance.now(), place: routine.lastPlace });
    }
  };
  return {
    run(slots) {
      if (!spans) return whole.run(slots);
      if (accelerator)
        throw failedPrecondition("timing the GPU takes the event loop. Await tf.profileAsync around a callAsync.");
      oneByOne().forEach((routine, at) => {
        timed(kernels[at], () => routine.run(slots));
      });
    },
    runAsync: (slots) => (spans && mayWait ? timeAsync(slots, spans) : whole.runAsync(slots)),
    start: (slots) => (spans ? undefined : whole.start?.(slots)),
    dispose() {
      for (const routine of [whole, ...(separate ?? [])]) routine.dispose();
    },
  };
}
