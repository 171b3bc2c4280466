// Lets a plugin add its own timings to `tf.profile`.

import { requireSynchronous } from "../core/dispatch.ts";
import { invalidArgument } from "../core/errors.ts";
import { type Span, type SpanReporter, spanReporters } from "../runtime/timeline.ts";
import { blaming, requireArray, requireFunctions, type Undo } from "./faults.ts";

/** What a plugin's `initProfiler` gives. Its events join `tf.profile`. */
export interface Profiler {
  start(): void;
  /** What the device did since `start`, in milliseconds as `performance.now()` counts. */
  stop(): readonly { readonly name: string; readonly start: number; readonly end: number }[];
}

function spansOf(events: ReturnType<Profiler["stop"]>): Span[] {
  return requireArray(requireSynchronous(events, "stop"), "the result of stop").map(({ name, start, end }) => {
    if (typeof name === "string" && Number.isFinite(end - start) && start <= end) return { work: name, start, end };
    throw invalidArgument(
      `an event needs a name, a start and an end no earlier, but has ${name}, ${start} and ${end}.`,
    );
  });
}

export function installProfiler(profiler: Profiler, culprit: string): Undo {
  requireFunctions(profiler, "a profiler", ["start", "stop"]);
  const reporter: SpanReporter = {
    start: () => blaming(culprit, () => requireSynchronous(profiler.start(), "start")),
    stop: () => blaming(culprit, () => spansOf(profiler.stop())),
  };
  spanReporters.add(reporter);
  return () => spanReporters.delete(reporter);
}
