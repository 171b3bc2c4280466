// A data set is a source and a list of stages. Nothing runs until it is iterated, and each pass starts afresh.

import { describe } from "../core/describe.ts";
import { invalidArgument } from "../core/errors.ts";
import { append } from "../core/js-heap.ts";
import { leavesOf } from "../core/nest.ts";
import { checkCallback, checkNoSurplus, checkOptions, copyOptions } from "../core/options.ts";
import { check, is } from "../core/rules.ts";
import type { Tensor } from "../core/tensor.ts";
import { ahead } from "./ahead.ts";
import {
  BATCH_RULES,
  type Batched,
  type DatasetBatchOptions,
  makeBatch,
  PADDED_BATCH_RULES,
  type PaddedBatchOptions,
} from "./batch.ts";
import { drawSeed, generatorFor, withOwnDraws } from "./randomness.ts";
import { filtered, grouped, mapped, remembering, shuffled, taken } from "./stages.ts";

/** For `Dataset.map`. */
export interface DatasetMapOptions {
  /** How many calls of an asynchronous function may be under way at once. 1 by default. The results keep their order. */
  parallel?: number;
}

/** For `Dataset.shuffle`. */
export interface ShuffleOptions {
  /** With the epoch, it decides the order. By default it is drawn from `tf.random` when `shuffle` is called. */
  seed?: number;
  /** True by default. False gives every epoch one order, which `take` and `skip` can then split. */
  reshuffleEachIteration?: boolean;
}

/** @internal */
export interface DrawnSeed {
  value: number;
}

/** @internal Starts a pass. */
export type Opener<T> = (epoch: number) => AsyncIterable<T>;

/** @internal */
export interface PipelineStage {
  /** A stage that only chooses elements, or changes their order, goes before a last "decode", whose work it then spares. */
  readonly name: "map" | "filter" | "take" | "skip" | "shard" | "shuffle" | "batch" | "prefetch" | "cache" | "decode";
  /** Its seed, if that was left to chance. */
  readonly drawn?: DrawnSeed | undefined;
  run(open: Opener<never>, epoch: number): AsyncIterable<unknown>;
}

/** These neither keep an element that they give, nor show it to a callback. */
const PASSING_ON: readonly PipelineStage["name"][] = ["take", "skip", "shard", "shuffle", "prefetch"];

const SIZE = is.integer(1);
const SIZE_OR_ALL = is.integer(1, Infinity);
const COUNT = is.integer(0, Infinity);

/** A tensor or an object is true whatever it holds, so a predicate that gives one would keep everything. */
function verdictOf(result: unknown): boolean | Promise<boolean> {
  if (result instanceof Promise) return result.then(verdictOf);
  if (typeof result !== "object" || result === null) return Boolean(result);
  throw invalidArgument(
    `filter: the function must give true or false, but gave ${describe(result)}. Read a tensor with item().`,
  );
}

/** A lazy sequence that can be iterated many times. Each method gives a new one, and leaves this one as it is. */
export class Dataset<T> implements AsyncIterable<T> {
  /** Not for use: `data.from` and the other sources make a data set. */
  constructor(useDataFrom: never);
  /** @internal */
  constructor(source: Opener<unknown>, stages?: readonly PipelineStage[], passes?: { count: number });
  constructor(
    /** @internal */
    private readonly source: Opener<unknown>,
    /** @internal */
    private readonly stages: readonly PipelineStage[] = [],
    /** @internal How often it was iterated without an epoch. All that are made from one shuffle share this. */
    private readonly passes = { count: 0 },
  ) {
    if (typeof source !== "function")
      throw invalidArgument("Dataset: make one with data.from(elements), not with new.");
  }

  /** @internal Whether its tensors are made for each pass and seen by no user's code, so that a consumer may dispose them. */
  get givesOwnTensors(): boolean {
    const maker = this.stages.findLast(({ name }) => !PASSING_ON.includes(name));
    return maker?.name === "batch" || maker?.name === "decode";
  }

  /** @internal The seeds that were left to chance. A run that resumes gives them the values that its first start drew. */
  get drawnSeeds(): DrawnSeed[] {
    return this.stages.flatMap(({ drawn }) => drawn ?? []);
  }

  /** The elements of one epoch. Their order depends only on the seeds and on `epoch`. */
  forEpoch(epoch: number, ...surplus: []): AsyncIterable<T> {
    checkNoSurplus("forEpoch", surplus);
    check("forEpoch: the epoch", epoch, is.integer(0));
    const open = this.stages.reduce(
      (before, { run }) =>
        (at) =>
          run(before as Opener<never>, at),
      this.source,
    );
    return { [Symbol.asyncIterator]: () => (open(epoch) as AsyncIterable<T>)[Symbol.asyncIterator]() };
  }

  /** Each loop is the next epoch, so it has a new shuffle. */
  [Symbol.asyncIterator](): AsyncIterator<T> {
    return this.forEpoch(this.passes.count++)[Symbol.asyncIterator]();
  }

  /** All the elements of the next epoch. */
  async toArray(...surplus: []): Promise<T[]> {
    checkNoSurplus("toArray", surplus);
    const elements: T[] = [];
    for await (const element of this) append(elements, element);
    return elements;
  }

  /** Gives what the function returns, or resolves to, for each element. */
  map<U>(
    transform: (element: T, index: number) => U,
    options: DatasetMapOptions = {},
    ...surplus: []
  ): Dataset<Awaited<U>> {
    checkNoSurplus("map", surplus);
    checkCallback("map", transform);
    const { parallel = 1 } = checkOptions("map", options, { parallel: SIZE });
    const drawn = { value: drawSeed() };
    const run = (open: Opener<T>, epoch: number): AsyncIterable<Awaited<U>> => {
      const work = withOwnDraws(transform, drawn.value, epoch);
      return parallel === 1 ? mapped(open(epoch), work) : ahead(open(epoch), parallel, work);
    };
    return this.followedBy("map", run, drawn);
  }

  /** Keeps the elements for which the function gives true. */
  filter<Kept extends T>(keeps: (element: T, index: number) => element is Kept, ...surplus: []): Dataset<Kept>;
  /** The same, for any function, which may be asynchronous. */
  filter(keeps: (element: T, index: number) => boolean | Promise<boolean>, ...surplus: []): Dataset<T>;
  filter(keeps: (element: T, index: number) => unknown, ...surplus: []): Dataset<T> {
    checkNoSurplus("filter", surplus);
    checkCallback("filter", keeps);
    const judge = (element: T, index: number): boolean | Promise<boolean> => verdictOf(keeps(element, index));
    const drawn = { value: drawSeed() };
    const run = (open: Opener<T>, epoch: number): AsyncIterable<T> =>
      filtered(open(epoch), withOwnDraws(judge, drawn.value, epoch));
    return this.followedBy("filter", run, drawn);
  }

  /** The first `count` elements. */
  take(count: number, ...surplus: []): Dataset<T> {
    checkNoSurplus("take", surplus);
    check("take: the count", count, COUNT);
    return this.choosing("take", (open, epoch) => taken(() => open(epoch), count));
  }

  /** All but the first `count` elements. */
  skip(count: number, ...surplus: []): Dataset<T> {
    checkNoSurplus("skip", surplus);
    check("skip: the count", count, COUNT);
    return this.choosing("skip", (open, epoch) => filtered(open(epoch), (_, at) => at >= count));
  }

  /** Draws each element at random from the next `bufferSize`. With `Infinity`, every order is equally likely. */
  shuffle(bufferSize: number, options: ShuffleOptions = {}, ...surplus: []): Dataset<T> {
    checkNoSurplus("shuffle", surplus);
    check("shuffle: the size of the buffer", bufferSize, SIZE_OR_ALL);
    checkOptions("shuffle", options, { seed: is.integer(), reshuffleEachIteration: is.flag });
    const { reshuffleEachIteration = true } = options;
    const seed = { value: options.seed ?? drawSeed() };
    const run: PipelineStage["run"] = (open, epoch) =>
      shuffled(open(epoch), bufferSize, generatorFor(seed.value, reshuffleEachIteration ? epoch : 0));
    const { stages } = this.choosing("shuffle", run, options.seed === undefined ? seed : undefined);
    return new Dataset(this.source, stages);
  }

  /**
   * One of `count` parts, which between them have each element once: every `count`th element, from `index` on. It
   * takes effect before any shuffle, so that the ranks need not agree on seeds or epochs.
   */
  shard(count: number, index: number, ...surplus: []): Dataset<T> {
    checkNoSurplus("shard", surplus);
    check("shard: the count", count, SIZE);
    check("shard: the index", index, is.integer(0, count - 1));
    const run: PipelineStage["run"] = (open, epoch) => filtered(open(epoch), (_, at) => at % count === index);
    const shuffle = this.stages.findIndex(({ name }) => name === "shuffle");
    if (shuffle < 0) return this.choosing("shard", run);
    const obstacle = this.stages.slice(shuffle).find(({ name }) => ["take", "skip", "cache"].includes(name));
    if (!obstacle) return this.inserting(shuffle, { name: "shard", run });
    throw invalidArgument(
      `shard: after a shuffle and ${obstacle.name}, ranks could lose or repeat elements. Put shard before ${obstacle.name}.`,
    );
  }

  /** Stacks each `size` elements into tensors with a new first axis. Objects and tuples keep their form. */
  batch(size: number, options: DatasetBatchOptions = {}, ...surplus: []): Dataset<Batched<T>> {
    checkNoSurplus("batch", surplus);
    return this.batching(
      check("batch: the size", size, SIZE_OR_ALL),
      copyOptions("batch", options, BATCH_RULES),
      false,
    );
  }

  /** As `batch`, for elements whose sizes differ. It pads at the end of each axis. */
  paddedBatch(size: number, options: PaddedBatchOptions = {}, ...surplus: []): Dataset<Batched<T>> {
    checkNoSurplus("paddedBatch", surplus);
    check("paddedBatch: the size", size, SIZE_OR_ALL);
    return this.batching(size, copyOptions("paddedBatch", options, PADDED_BATCH_RULES), true);
  }

  /** Keeps up to `count` elements ready, so that waiting for files or the network overlaps with the consumer's work. */
  prefetch(count: number, ...surplus: []): Dataset<T> {
    checkNoSurplus("prefetch", surplus);
    check("prefetch: the count", count, SIZE);
    return this.followedBy("prefetch", (open, epoch) => ahead(open(epoch), count, (element) => element));
  }

  /** Keeps the elements of epoch 0 in memory, once a loop has read them all, and gives those in every epoch. */
  cache(...surplus: []): Dataset<T> {
    checkNoSurplus("cache", surplus);
    const replay = remembering<T>();
    return this.followedBy("cache", (open) => replay(() => open(0)));
  }

  /** @internal */
  followedBy<U>(
    name: PipelineStage["name"],
    run: (open: Opener<T>, epoch: number) => AsyncIterable<U>,
    drawn?: DrawnSeed,
  ): Dataset<U> {
    return this.inserting(this.stages.length, { name, run, drawn });
  }

  /** @internal */
  private batching(size: number, options: PaddedBatchOptions, pads: boolean): Dataset<Batched<T>> {
    const isOwner = this.givesOwnTensors;
    const combine = async (group: T[]): Promise<unknown> => {
      const batch = await makeBatch(group, options, pads);
      if (isOwner) for (const tensor of leavesOf(group)) (tensor as Tensor).dispose();
      return batch;
    };
    return this.followedBy("batch", (open, epoch) => {
      const groups = grouped(open(epoch), size, options.dropRemainder ?? false);
      return mapped(groups, combine) as AsyncIterable<Batched<T>>;
    });
  }

  /** @internal For a stage that does not look at the elements. */
  private choosing(name: PipelineStage["name"], run: PipelineStage["run"], drawn?: DrawnSeed): Dataset<T> {
    const { stages } = this;
    return this.inserting(stages.at(-1)?.name === "decode" ? stages.length - 1 : stages.length, { name, run, drawn });
  }

  /** @internal */
  private inserting<U>(position: number, stage: PipelineStage): Dataset<U> {
    return new Dataset(this.source, this.stages.toSpliced(position, 0, stage), this.passes);
  }
}
