// One pass of a compiled step over batches, which `fit` and `evaluate` share. Steps run synchronously, since that costs
// least, and the event loop gets a turn every few milliseconds. With a GPU they are awaited, as they may need a read-back.

import { cancelled, invalidArgument } from "../../core/errors.ts";
import { leavesOf } from "../../core/nest.ts";
import { nextTurn } from "../../core/next-turn.ts";
import type { Tensor } from "../../core/tensor.ts";
import { gpuInfo } from "../../devices/optional/gpu.ts";
import type { AsyncCallable } from "../../trace/function.ts";
import { type AnyExamples, type BatchStream, Portion, requireExamples, requireFirstSize } from "./data.ts";
import type { ProgressBar } from "./progress-bar.ts";
import type { Scores } from "./reports.ts";
import { numericScores, type Tally } from "./tally.ts";

/** Gives what a `Tally` adds up. Of a `Portion` it takes the share too. */
export type ScoringStep = AsyncCallable<StepArguments, Tensor[]>;

export type StepArguments = [x: unknown, y: unknown, sampleWeight?: unknown, share?: Tensor];

export function argumentsOf(batch: AnyExamples): StepArguments {
  return [batch.x, batch.y, batch.sampleWeight, batch instanceof Portion ? batch.share : undefined];
}

export function runStep<Args extends unknown[], Result>(
  step: AsyncCallable<Args, Result>,
  args: Args,
): Result | Promise<Result> {
  return gpuInfo() ? step.callAsync(...args) : step(...args);
}

const MILLISECONDS_BETWEEN_TURNS = 8;

/** It spans passes, so that a series of short ones also lets the event loop turn. */
let lastTurn = 0;

export async function takeTurnIfDue(before?: () => void): Promise<void> {
  if (performance.now() - lastTurn < MILLISECONDS_BETWEEN_TURNS) return;
  before?.();
  await nextTurn();
  lastTurn = performance.now();
}

export function requireNotAborted(caller: string, signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw cancelled(`${caller}: the signal was aborted.`, { cause: signal.reason });
}

interface PassPlan {
  readonly caller: string;
  readonly stream: BatchStream<AnyExamples>;
  readonly step: ScoringStep;
  /** Each step adds to it. It may already count the skipped batches. */
  readonly tally: Tally;
  readonly signal: AbortSignal | undefined;
  /** The option `batchSize`, if it has no tensors to cut. */
  readonly claimedSize: number | undefined;
  readonly skipped?: number;
  readonly bar?: ProgressBar;
  readonly beforeFirstStep?: (batch: AnyExamples) => Promise<void>;
  /** Says whether the pass ends here. The batch's loss is `results[0][0]`. */
  readonly afterStep?: (results: readonly ArrayLike<number>[], examples: number) => Promise<boolean>;
}

function showScores(scores: Scores): string {
  return numericScores(scores)
    .map(([name, value]) => `${name} ${value.toFixed(4)}`)
    .join("  ");
}

/** Gives the number of steps that it took. */
export async function runPass(pass: PassPlan): Promise<number> {
  const { caller, stream, step, tally, signal, skipped = 0 } = pass;
  let steps = 0;
  const showProgress = (): void => pass.bar?.update(skipped + steps, showScores(tally.scores()));

  for await (const batch of stream.batches) {
    requireNotAborted(caller, signal);
    const size = batch instanceof Portion ? batch.total : requireExamples(caller, batch);
    if (size === 0) throw invalidArgument(`${caller}: batch ${skipped + steps} has no examples.`);
    if (skipped + steps === 0) requireFirstSize(caller, size, pass.claimedSize);
    if (steps === 0) await pass.beforeFirstStep?.(batch);
    const results: ArrayLike<number>[] = [];
    for (const result of await runStep(step, argumentsOf(batch))) {
      results.push((await result.data()) as Float32Array);
      result.dispose();
    }
    if (stream.isOwned) for (const tensor of leavesOf(batch)) (tensor as Tensor).dispose();

    tally.add(results, size);
    steps++;
    if (await pass.afterStep?.(results, size)) break;
    await takeTurnIfDue(showProgress);
  }
  if (skipped + steps === 0) throw invalidArgument(`${caller}: the data has no examples.`);
  return steps;
}
