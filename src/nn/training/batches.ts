// Cutting examples into batches. A shuffled order is a function of the seed and the epoch alone, so three numbers say
// where a run is.

import { checkWorld, type World } from "../../collectives/world.ts";
import { times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import { leavesOf, mapLeaves } from "../../core/nest.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { withDevice } from "../../devices/api.ts";
import { takeRows } from "./rows.ts";

/** For `batches`. */
export interface BatchOptions {
  /** 32 by default. */
  batchSize?: number;
  /** Whether to take the examples in a random order. */
  shuffle?: boolean;
  /** With `epoch`, decides that order. By default it is drawn from the sequence of `tf.random`. */
  seed?: number;
  /** 0 by default. */
  epoch?: number;
  /** How many batches to pass over at the start. */
  skip?: number;
  /** Whether to leave out a last batch that is short. */
  dropRemainder?: boolean;
  /**
   * Gives only this rank's part of each batch, which in a short one may be empty. All ranks must have the same examples.
   * A seed that is left out is drawn by rank 0.
   */
  world?: World;
}

const BATCH_OPTIONS = {
  batchSize: is.integer(1),
  shuffle: is.flag,
  seed: is.integer(),
  epoch: is.integer(0),
  skip: is.integer(0),
  dropRemainder: is.flag,
  world: is.checkedInUse,
};

export const DEFAULT_BATCH_SIZE = 32;

/** A variable among the examples stands for the value that it has now. */
export const readVariables = <Nest>(nest: Nest): Nest =>
  mapLeaves(nest, (leaf) => (leaf instanceof Variable ? leaf.read() : leaf)) as Nest;

/** The size of the first axis, which all tensors of the nest must share. */
export function countExamples(caller: string, examples: unknown): number {
  const leaves = leavesOf(examples);
  const tensors = leaves.filter((leaf) => leaf instanceof Tensor);
  if (tensors.length === 0 || tensors.length < leaves.length) {
    const stray = leaves.find((leaf) => !(leaf instanceof Tensor));
    throw invalidArgument(`${caller}: the examples must be tensors, but got ${describe(stray)}.`);
  }
  const [count] = tensors[0].sizes;
  if (count === undefined || tensors.some(({ sizes }) => sizes[0] !== count)) {
    const shapes = tensors.map(({ sizes }) => showShape(sizes)).join(" and ");
    throw invalidArgument(`${caller}: the tensors must have the same first size, but have shapes ${shapes}.`);
  }
  return count;
}

const onCpu = (draw: () => Tensor): Tensor => withDevice("/device:CPU:0", draw);

export function drawSeed(): number {
  return onCpu(() => call("RandomUniformInt", [toIntegers([]), toIntegers(0), toIntegers(2 ** 31 - 1)])).item();
}

/** A rank's run of the rows. The runs differ in length by one at most, and rank 0's is never empty. */
function partOf(rows: Int32Array | number[], { rank, size }: World): ArrayLike<number> {
  return rows.slice(Math.ceil((rows.length * rank) / size), Math.ceil((rows.length * (rank + 1)) / size));
}

/** Ranks that cut different batches would leave examples out without a word. */
function requireSameOnAllRanks(world: World, facts: object): void {
  const own = JSON.stringify(facts);
  const first = world.copyValue(own);
  if (own !== first) throw invalidArgument(`batches: rank 0 has ${first}, but rank ${world.rank} has ${own}.`);
}

/** A Fisher-Yates shuffle of the numbers below `count`. */
function shuffledOrder(count: number, seed: number, epoch: number): Int32Array {
  const key = fromElements("int64", [2], [BigInt(seed), BigInt(epoch)]);
  const draws = onCpu(() => call("StatelessRandomUniform", [toIntegers([count]), key], { dtype: "float64" }));
  const uniform = draws.toArray() as number[];
  draws.dispose();
  const order = new Int32Array(count);
  for (let next = 0; next < count; next++) {
    const place = Math.floor(uniform[next] * (next + 1));
    order[next] = order[place];
    order[place] = next;
  }
  return order;
}

/** One pass over `examples`: tensors, alone or in arrays and objects, that have one example at each first index. */
export function batches<Examples>(
  examples: Examples,
  options: BatchOptions = {},
  ...surplus: []
): IterableIterator<Examples> {
  checkNoSurplus("batches", surplus);
  checkOptions("batches", options, BATCH_OPTIONS);
  const { batchSize = DEFAULT_BATCH_SIZE, shuffle = false, seed, epoch = 0, skip = 0, dropRemainder = false } = options;
  if (seed !== undefined && options.shuffle === undefined) {
    throw invalidArgument("batches: seed decides the order of a shuffle, so give shuffle: true with it.");
  }
  const tensors = readVariables(examples);
  const count = countExamples("batches", tensors);
  const world = checkWorld("batches", options.world);
  if (world) requireSameOnAllRanks(world, { examples: count, batchSize, shuffle, seed, epoch, skip, dropRemainder });
  const agreedSeed = (): number => (world ? world.copyValue(drawSeed()) : drawSeed());
  const order = shuffle ? shuffledOrder(count, seed ?? agreedSeed(), epoch) : times(count, (row) => row);
  const end = dropRemainder ? count - (count % batchSize) : count;

  function* generate(): IterableIterator<Examples> {
    for (let start = skip * batchSize; start < end; start += batchSize) {
      const whole = order.slice(start, start + batchSize);
      const rows = world ? partOf(whole, world) : whole;
      yield mapLeaves(tensors, (tensor) => takeRows(tensor as Tensor, rows)) as Examples;
    }
  }
  return generate();
}
