// Runs several tasks in lockstep, as one task. Each round takes the next step of all that can move and runs those at
// once, each on its own device's thread. Tasks that wait for each other just sit a round out, so nothing can hang.

import { cancelled, failedPrecondition, hasCode } from "../../core/errors.ts";
import { type Running, type Step, type Strand, type Task, waitForTurn } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Turns } from "../../core/turns.ts";

interface Lane {
  readonly strand: Strand<Tensor[]>;
  /** Absent once the task has ended. */
  step?: Step;
  results?: Tensor[];
}

const isBlocked = ({ step }: Lane): boolean => step?.isBlocked?.() ?? false;

function attempt<T>(lane: Lane, use: (step: Step) => T): T | undefined {
  try {
    return lane.step && use(lane.step);
  } catch (error) {
    lane.strand.fail(error);
    return undefined;
  }
}

/** Starts what it can in other threads, but for the last `kept`, and meanwhile runs the rest on this one. */
function launch(lanes: readonly Lane[], kept: number): Running {
  const started = lanes.map((lane, at) =>
    at < lanes.length - kept ? attempt(lane, (one) => one.start?.()) : undefined,
  );
  for (const [at, lane] of lanes.entries())
    if (!started[at] && !lane.strand.hasFailed) attempt(lane, (step) => step.run());
  return {
    finish() {
      for (const running of started) running?.finish();
    },
    async finished() {
      await Promise.all(started.map((running) => running?.finished()));
    },
  };
}

function jointStep(lanes: readonly Lane[], turns: Turns): Step {
  const runAsync = (lane: Lane, signal: AbortSignal | undefined): Promise<void> | undefined =>
    lane.step?.runAsync(signal).catch((error) => lane.strand.fail(error));
  return {
    turns: lanes.every(({ step }) => step?.turns) ? turns : undefined,
    run: () => launch(lanes, 1).finish(),
    async runAsync(signal) {
      await Promise.all(lanes.map((lane) => runAsync(lane, signal)));
    },
    start: lanes.every(({ step }) => step?.start) ? () => launch(lanes, 0) : undefined,
  };
}

/** Lets the lanes of an enclosing parallel device move. If there is none, nobody else can come. */
function stalledStep(lanes: readonly Lane[]): Step {
  const run = (): void => {
    if (!lanes.every(isBlocked)) return;
    throw failedPrecondition(
      "a collective waits for members that never join it. Its group_size must be the number of components that call it.",
    );
  };
  return { run, runAsync: async () => run(), start: () => undefined, isBlocked: () => lanes.every(isBlocked) };
}

function advance(lane: Lane, errors: unknown[]): void {
  lane.step = undefined;
  try {
    const state = lane.strand.resume();
    if (state.done) lane.results = state.value;
    else lane.step = state.value;
  } catch (error) {
    errors.push(error);
  }
}

/**
 * A task that fails cancels the others. Once all have ended, the first error that is not a cancellation is thrown.
 * @param turns Concurrent calls take these, since two that each held some of the devices' own would wait for each other.
 */
export function* together(strands: readonly Strand<Tensor[]>[], turns: Turns): Task<Tensor[][]> {
  const lanes = strands.map((strand): Lane => ({ strand }));
  const errors: unknown[] = [];
  for (const lane of lanes) advance(lane, errors);
  for (let live = lanes.filter(({ step }) => step); live.length > 0; live = live.filter(({ step }) => step)) {
    if (errors.length > 0) {
      for (const lane of live) lane.strand.fail(cancelled("another component failed."));
      for (const lane of live) advance(lane, errors);
      continue;
    }
    const ready = live.filter((lane) => !isBlocked(lane));
    try {
      const step = ready.length > 0 ? jointStep(ready, turns) : stalledStep(live);
      if (step.turns?.isTaken) yield waitForTurn(turns);
      yield step;
      for (const lane of ready) advance(lane, errors);
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length === 0) return lanes.map(({ results }) => results ?? []);
  for (const result of lanes.flatMap(({ results }) => results ?? [])) result.dispose();
  throw errors.find((error) => !hasCode(error, "CANCELLED")) ?? errors[0];
}
