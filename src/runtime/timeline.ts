// While a profile is being taken, each kernel and host routine is timed on its own and noted here.

import type { Routine } from "../backends/backend.ts";
import type { Kernel } from "../compiler/schedule/kernel.ts";

export interface Span {
  /** A kernel, or the label of a host routine's node. */
  readonly work: Kernel | string;
  /** In milliseconds, as `performance.now()` counts. */
  readonly start: number;
  readonly end: number;
}

let spans: Span[] | undefined;

export function timed<T>(work: Kernel | string, run: () => T): T {
  if (!spans) return run();
  const start = performance.now();
  const result = run();
  spans.push({ work, start, end: performance.now() });
  return result;
}

export function collectSpans(run: () => void): Span[] {
  const outer = spans;
  const collected: Span[] = [];
  spans = collected;
  try {
    run();
  } finally {
    spans = outer;
  }
  return collected;
}

/** A routine that, in a profile, runs its kernels one by one. Asynchronous runs are not timed. */
export function timeableRoutine(kernels: readonly Kernel[], compile: (kernels: readonly Kernel[]) => Routine): Routine {
  const whole = compile(kernels);
  let separate: Routine[] | undefined;
  return {
    run(slots) {
      if (!spans) return whole.run(slots);
      separate ??= kernels.map((kernel) => compile([kernel]));
      separate.forEach((routine, at) => {
        timed(kernels[at], () => routine.run(slots));
      });
    },
    runAsync: (slots) => whole.runAsync(slots),
    start: (slots) => (spans ? undefined : whole.start?.(slots)),
    dispose() {
      for (const routine of [whole, ...(separate ?? [])]) routine.dispose();
    },
  };
}
