// One pass of a compiled step over batches, which `fit` and `evaluate` share. Steps run synchronously, since that costs
// least, and the event loop gets a turn every few milliseconds. With a GPU they are awaited, as they may need a read-back.

import type { World } from "../../collectives/world.ts";
import { describe } from "../../core/describe.ts";
import { cancelled, invalidArgument } from "../../core/errors.ts";
import { fromLiteral } from "../../core/literal.ts";
import { isPlainObject, leavesOf, mapLeaves } from "../../core/nest.ts";
import { nextTurn } from "../../core/next-turn.ts";
import type { Tensor } from "../../core/tensor.ts";
import { gpuInfo } from "../../devices/optional/gpu.ts";
import { type RandomState, randomState } from "../../runtime/random-state.ts";
import type { AsyncCallable } from "../../trace/function.ts";
import { batches, countExamples, DEFAULT_BATCH_SIZE } from "./batches.ts";
import type { ProgressBar } from "./progress-bar.ts";

/** Inputs and labels: tensors, alone or in arrays and objects, that have one example at each first index. */
export interface Examples<Input = Tensor, Label = Tensor> {
  x: Input;
  y: Label;
  /** Multiplies each example's loss. Metrics are not weighted. */
  sampleWeight?: Tensor | undefined;
}

const EXAMPLE_KEYS = ["x", "y", "sampleWeight"];

/** A nest that has no other leaves than tensors. */
export function tensorsOf<Input, Label>({ x, y, sampleWeight }: Examples<Input, Label>): Examples<Input, Label> {
  return sampleWeight === undefined ? { x, y } : { x, y, sampleWeight };
}

/** All the examples, or a function that gives the batches of an epoch. */
export type Data<Input = Tensor, Label = Tensor> =
  | Examples<Input, Label>
  | ((epoch: number) => Iterable<Examples<Input, Label>> | AsyncIterable<Examples<Input, Label>>);

/** One rank's part of a batch. */
export class Portion<Input, Label> implements Examples<Input, Label> {
  readonly x: Input;
  readonly y: Label;
  readonly sampleWeight: Tensor | undefined;
  /** A scalar: the fraction of the whole batch that this counts for. */
  readonly share: Tensor;

  /** @param total The number of examples on all ranks, of which this counts for `count`. */
  constructor(
    { x, y, sampleWeight }: Examples<Input, Label>,
    readonly total: number,
    count: number,
  ) {
    this.x = x;
    this.y = y;
    this.sampleWeight = sampleWeight;
    this.share = fromLiteral(count / total, "float64");
  }
}

/** Gives a vector with the batch's mean of each score. Of a `Portion` it takes the share too. */
export type ScoringStep<Input, Label> = AsyncCallable<StepArguments<Input, Label>, Tensor>;

export type StepArguments<Input, Label> = [x: Input, y: Label, sampleWeight?: Tensor, share?: Tensor];

export function argumentsOf<Input, Label>(batch: Examples<Input, Label>): StepArguments<Input, Label> {
  return [batch.x, batch.y, batch.sampleWeight, batch instanceof Portion ? batch.share : undefined];
}

/** The loss and each metric. */
export type Scores = { loss: number } & Record<string, number>;

const MILLISECONDS_BETWEEN_TURNS = 8;

/** It spans passes, so that a series of short ones also lets the event loop turn. */
let lastTurn = 0;

export interface BatchStream<Batch> {
  readonly batches: Iterable<Batch> | AsyncIterable<Batch>;
  /** How many there are, the skipped ones included, if that is known. */
  readonly total: number | undefined;
  /** Whether the batches were made for this pass, which then frees them. */
  readonly isOwned: boolean;
}

export function requireExamples(caller: string, examples: unknown): number {
  if (!(isPlainObject(examples) && "x" in examples && "y" in examples)) {
    throw invalidArgument(`${caller}: expected examples as { x, y }, but got ${describe(examples)}.`);
  }
  const stray = Object.keys(examples).find((key) => !EXAMPLE_KEYS.includes(key));
  if (stray !== undefined) {
    throw invalidArgument(
      `${caller}: unknown key "${stray}" in the examples. The keys are ${EXAMPLE_KEYS.join(", ")}.`,
    );
  }
  const { x, y, sampleWeight } = examples;
  return countExamples(caller, sampleWeight === undefined ? [x, y] : [x, y, sampleWeight]);
}

/** Making the skipped batches again must not use up random draws, so `random` is put back after the last of them. */
async function* skipping<T>(
  items: Iterable<T> | AsyncIterable<T>,
  count: number,
  random: RandomState,
): AsyncIterable<T> {
  let seen = 0;
  for await (const item of items) {
    if (++seen > count) yield item;
    else if (seen === count) Object.assign(randomState, random);
  }
  if (seen < count) Object.assign(randomState, random);
}

export interface PassOptions {
  readonly batchSize?: number;
  readonly shuffle?: boolean;
  readonly seed?: number;
  readonly epoch: number;
  readonly skip: number;
  readonly world?: World;
}

export function openData<Input, Label>(
  caller: string,
  data: Data<Input, Label>,
  options: PassOptions,
): BatchStream<Examples<Input, Label>> {
  if (typeof data !== "function") {
    const total = Math.ceil(requireExamples(caller, data) / (options.batchSize ?? DEFAULT_BATCH_SIZE));
    return { batches: batches(tensorsOf(data), options), total, isOwned: true };
  }
  const random = { ...randomState };
  const given = data(options.epoch);
  if (!(Symbol.iterator in Object(given) || Symbol.asyncIterator in Object(given))) {
    throw invalidArgument(`${caller}: the data function must return batches to iterate, but gave ${describe(given)}.`);
  }
  return { batches: skipping(given, options.skip, random), total: undefined, isOwned: false };
}

export async function firstBatch<Input, Label>(
  caller: string,
  data: Data<Input, Label>,
  batchSize: number | undefined,
): Promise<Examples<Input, Label> | undefined> {
  for await (const batch of openData(caller, data, { batchSize, epoch: 0, skip: 0 }).batches) {
    requireExamples(caller, batch);
    // Leaving the loop ends the data function, which may then dispose what it gave.
    return mapLeaves(tensorsOf(batch), (tensor) => (tensor as Tensor).alias()) as Examples<Input, Label>;
  }
  return undefined;
}

export function requireNotAborted(caller: string, signal: AbortSignal | undefined): void {
  if (signal?.aborted) throw cancelled(`${caller}: the signal was aborted.`, { cause: signal.reason });
}

/** The sum of each score over a number of examples. */
export interface Tally {
  readonly sums: number[];
  examples: number;
}

export const emptyTally = (scoreNames: readonly string[]): Tally => ({ sums: scoreNames.map(() => 0), examples: 0 });

interface PassPlan<Input, Label> {
  readonly caller: string;
  readonly stream: BatchStream<Examples<Input, Label>>;
  readonly step: ScoringStep<Input, Label>;
  readonly scoreNames: readonly string[];
  readonly signal: AbortSignal | undefined;
  /** The option `batchSize`, if it has no tensors to cut. A data function's first batch must bear it out. */
  readonly claimedSize: number | undefined;
  readonly skipped?: number;
  /** Each step adds to it. It may already count the skipped batches. */
  readonly tally?: Tally;
  readonly bar?: ProgressBar;
  readonly beforeFirstStep?: (batch: Examples<Input, Label>) => Promise<void>;
  readonly afterStep?: (scores: Scores) => unknown;
}

function showScores(scores: Scores): string {
  return Object.entries(scores)
    .map(([name, value]) => `${name} ${value.toFixed(4)}`)
    .join("  ");
}

/** The means are over examples, so a short batch counts for less. */
export async function runPass<Input, Label>(pass: PassPlan<Input, Label>): Promise<{ scores: Scores; steps: number }> {
  const { caller, stream, step, scoreNames, signal, skipped = 0, tally = emptyTally(scoreNames) } = pass;
  const named = (values: readonly number[]): Scores =>
    Object.fromEntries(scoreNames.map((name, at) => [name, values[at]])) as Scores;
  let steps = 0;
  const means = (): Scores => named(tally.sums.map((sum) => sum / tally.examples));

  for await (const batch of stream.batches) {
    requireNotAborted(caller, signal);
    const size = batch instanceof Portion ? batch.total : requireExamples(caller, batch);
    if (size === 0) throw invalidArgument(`${caller}: batch ${skipped + steps} has no examples.`);
    if (skipped + steps === 0 && size !== (pass.claimedSize ?? size)) {
      throw invalidArgument(
        `${caller}: batchSize is ${pass.claimedSize}, but the data function's first batch has ${size} examples. ` +
          "Its batches are taken as they come, so leave batchSize out, or cut them with nn.batches.",
      );
    }
    if (steps === 0) await pass.beforeFirstStep?.(batch);
    const args = argumentsOf(batch);
    const result = gpuInfo() ? await step.callAsync(...args) : step(...args);
    const values = Array.from((await result.data()) as Float32Array);
    result.dispose();
    if (stream.isOwned) for (const tensor of leavesOf(batch)) (tensor as Tensor).dispose();

    values.forEach((value, at) => {
      tally.sums[at] += value * size;
    });
    tally.examples += size;
    steps++;
    if (pass.afterStep) await pass.afterStep(named(values));
    if (performance.now() - lastTurn >= MILLISECONDS_BETWEEN_TURNS) {
      pass.bar?.update(skipped + steps, showScores(means()));
      await nextTurn();
      lastTurn = performance.now();
    }
  }
  if (skipped + steps === 0) throw invalidArgument(`${caller}: the data has no examples.`);
  return { scores: means(), steps };
}
