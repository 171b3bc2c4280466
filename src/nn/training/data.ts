// The forms in which `fit` and `evaluate` take data, and how each becomes the batches of an epoch.

import type { World } from "../../collectives/world.ts";
import { range } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isAnyIterable } from "../../core/iterable.ts";
import { fromLiteral } from "../../core/literal.ts";
import { isPlainObject, mapLeaves } from "../../core/nest.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { TensorInput } from "../../core/tensor-input.ts";
import { type RandomState, randomState } from "../../runtime/random-state.ts";
import { batches, countExamples, DEFAULT_BATCH_SIZE, readVariables } from "./batches.ts";
import { takeRows } from "./rows.ts";

/** Inputs and labels: tensors, alone or in arrays and objects, that have one example at each first index. */
export interface Examples<Input = Tensor, Label = Tensor> {
  x: Input;
  y: Label;
  /** Multiplies each example's loss. Several outputs may each have their own. Metrics are not weighted. */
  sampleWeight?: (Label extends Tensor ? Tensor : SampleWeight) | undefined;
}

/** One tensor of weights, or some by the names or positions of a model's outputs. */
export type SampleWeight = Tensor | readonly Tensor[] | Readonly<Record<string, Tensor>>;

export const EXAMPLE_KEYS = ["x", "y", "sampleWeight"];

/** A nest that has no other leaves than tensors. */
export function tensorsOf({ x, y, sampleWeight }: AnyExamples): AnyExamples {
  return sampleWeight === undefined ? { x, y } : { x, y, sampleWeight };
}

/** A function that gives the batches of an epoch, or an object with such a method, as the datasets of `millrace/data`. */
export type Batches<Batch> =
  | ((epoch: number) => Iterable<Batch> | AsyncIterable<Batch>)
  | { forEpoch(epoch: number): Iterable<Batch> | AsyncIterable<Batch> };

/** What stands for a model's input among the examples. TypeScript takes `[a, b]` for an array of any length. */
export type ExampleInput<Input> = TensorInput<Input> | (Input extends readonly Tensor[] ? readonly Tensor[] : never);

/** All the examples, or their batches. */
export type Data<Input = Tensor, Label = Tensor> =
  Examples<ExampleInput<Input>, Label> | Batches<Examples<ExampleInput<Input>, Label>>;

export function isStreamed(data: unknown): data is Batches<unknown> {
  return typeof data === "function" || typeof Object(data).forEpoch === "function";
}

/** What a dataset of `millrace/data` tells the training loop. */
interface DatasetFacts {
  readonly givesOwnTensors?: boolean;
  readonly drawnSeeds?: readonly { value: number }[];
}

/** Whether nobody else has seen the tensors of its batches, so that they can be freed after their step. */
export const givesOwnTensors = (data: object): boolean => (data as DatasetFacts).givesOwnTensors === true;

export const drawnSeedsOf = (data: object): readonly { value: number }[] => (data as DatasetFacts).drawnSeeds ?? [];

export function batchesOf<Batch>(
  caller: string,
  data: Batches<Batch>,
  epoch: number,
): Iterable<Batch> | AsyncIterable<Batch> {
  const given = typeof data === "function" ? data(epoch) : data.forEpoch(epoch);
  if (isAnyIterable(given)) return given;
  throw invalidArgument(`${caller}: the data function must return batches to iterate, but gave ${describe(given)}.`);
}

/** The option `batchSize` cuts no batches that the data makes itself, so the first of those must bear it out. */
export function requireFirstSize(caller: string, size: number, claimed: number | undefined): void {
  if (size === (claimed ?? size)) return;
  throw invalidArgument(
    `${caller}: batchSize is ${claimed}, but the data function's first batch has ${size} examples. ` +
      "Its batches are taken as they come, so leave batchSize out, or cut them with nn.batches.",
  );
}

/** Whatever the model takes, which the training loop only passes on. */
export type AnyExamples = Examples<unknown, unknown>;

export type AnyData = AnyExamples | Batches<AnyExamples>;

export function checkData(caller: string, data: AnyData): AnyData {
  if (isStreamed(data)) return data;
  if (!Array.isArray(data) && isAnyIterable(data)) {
    throw invalidArgument(
      `${caller}: ${describe(data)} may give its batches only once. Give a function that makes it anew.`,
    );
  }
  const examples = readVariables(data);
  requireExamples(caller, examples);
  return tensorsOf(examples);
}

/** As Keras cuts them: the last `share` of the examples, before any shuffling, is held out. */
export function splitOff(data: AnyData, share: number): [training: AnyExamples, heldOut: AnyExamples] {
  if (isStreamed(data))
    throw invalidArgument("fit: validationSplit cuts tensors. Give batches of their own as validation.");
  const count = requireExamples("fit", data);
  const kept = Math.floor(count * (1 - share));
  if (kept === 0 || kept === count) {
    throw invalidArgument(`fit: a validationSplit of ${share} leaves ${kept} of ${count} examples to train on.`);
  }
  const part = (rows: number[]): AnyExamples =>
    mapLeaves(data, (leaf) => takeRows(leaf as Tensor, rows)) as AnyExamples;
  return [part(range(0, kept)), part(range(kept, count))];
}

/** One rank's part of a batch. */
export class Portion implements AnyExamples {
  readonly x: unknown;
  readonly y: unknown;
  readonly sampleWeight: SampleWeight | undefined;
  /** A scalar: the fraction of the whole batch that this counts for. */
  readonly share: Tensor;

  /** @param total The number of examples on all ranks, of which this counts for `count`. */
  constructor(
    { x, y, sampleWeight }: AnyExamples,
    readonly total: number,
    count: number,
  ) {
    this.x = x;
    this.y = y;
    this.sampleWeight = sampleWeight;
    this.share = fromLiteral(count / total, "float64");
  }
}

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

export function openData(caller: string, data: AnyData, options: PassOptions): BatchStream<AnyExamples> {
  if (!isStreamed(data)) {
    const total = Math.ceil(requireExamples(caller, data) / (options.batchSize ?? DEFAULT_BATCH_SIZE));
    return { batches: batches(tensorsOf(data), options), total, isOwned: true };
  }
  const random = { ...randomState };
  const given = batchesOf(caller, data, options.epoch);
  return { batches: skipping(given, options.skip, random), total: undefined, isOwned: givesOwnTensors(data) };
}

export async function firstBatch(
  caller: string,
  data: AnyData,
  batchSize: number | undefined,
): Promise<AnyExamples | undefined> {
  for await (const batch of openData(caller, data, { batchSize, epoch: 0, skip: 0 }).batches) {
    requireExamples(caller, batch);
    // Leaving the loop ends the data function, which may then dispose what it gave.
    return mapLeaves(tensorsOf(batch), (tensor) => (tensor as Tensor).alias()) as AnyExamples;
  }
  return undefined;
}
