// While a profile is being taken, each kernel and host routine is timed on its own and noted here.

import type { KernelProcessor } from "../backends/backend.ts";
import type { Launch } from "../compiler/schedule/schedule.ts";
import { ambient, withAmbient } from "../core/ambient.ts";
import { failedPrecondition } from "../core/errors.ts";

export interface Span {
  /** A kernel, or the label of a host routine's node. */
  readonly work: Launch | string;
  /** In milliseconds, as `performance.now()` counts. */
  readonly start: number;
  readonly end: number;
  /** Absent for the work of a CPU device. */
  readonly processor?: KernelProcessor;
}

/** Something that times work of its own, such as a plugin's device. */
export interface SpanReporter {
  start(): void;
  stop(): readonly Span[];
}

export const spanReporters = new Set<SpanReporter>();

interface Recording {
  /** Absent once the profile has ended, which a task that it started may outlive. */
  spans: Span[] | undefined;
}

/** @internal */
declare module "../core/ambient.ts" {
  interface Ambient {
    /** That of the innermost `profile`. */
    readonly recording?: Recording;
  }
}

/** For work that is part of compiling, which no profile lists. */
export const NOT_RECORDING: Recording = { spans: undefined };

/** `profileAsync` lasts across its callback's awaits, so it takes in whatever the process runs. */
const ofProcess: Recording = { spans: undefined };

const currentSpans = (): Span[] | undefined => (ambient().recording ?? ofProcess).spans;

export const isProfiling = (): boolean => currentSpans() !== undefined;

export const spansOfAsyncProfile = (): Span[] | undefined => ofProcess.spans;

export function timed<T>(work: Launch | string, run: () => T, processor?: KernelProcessor): T {
  const spans = currentSpans();
  if (!spans) return run();
  const start = performance.now();
  const result = run();
  spans.push({ work, start, end: performance.now(), processor });
  return result;
}

export function collectSpans(run: () => void): Span[] {
  const collected: Span[] = [];
  const recording: Recording = { spans: collected };
  const started: SpanReporter[] = [];
  try {
    for (const reporter of spanReporters) {
      reporter.start();
      started.push(reporter);
    }
    withAmbient({ recording }, run);
  } finally {
    recording.spans = undefined;
    for (const reporter of started) for (const span of reporter.stop()) collected.push(span);
  }
  return collected.sort((a, b) => a.start - b.start);
}

export async function collectSpansAsync(run: () => Promise<void>): Promise<Span[]> {
  if (isProfiling()) throw failedPrecondition("profileAsync: another profile is being taken. Await it first.");
  const collected: Span[] = [];
  ofProcess.spans = collected;
  try {
    await run();
  } finally {
    ofProcess.spans = undefined;
  }
  return collected;
}
