// What `fit` and `evaluate` need to run on several ranks. All ranks take every step together, and each counts for its
// share of the examples, so uneven parts still give the gradient of the whole batch.

import type { World } from "../../collectives/world.ts";
import { invalidArgument } from "../../core/errors.ts";
import { fromLiteral } from "../../core/literal.ts";
import { leavesOf } from "../../core/nest.ts";
import { scope } from "../../core/scope.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Inventory } from "../../formats/checkpoint/inventory.ts";
import { randomState } from "../../runtime/random-state.ts";
import { DEFAULT_BATCH_SIZE } from "./batches.ts";
import {
  type AnyData,
  type AnyExamples,
  type BatchStream,
  firstBatch,
  openData,
  type PassOptions,
  Portion,
  requireExamples,
} from "./data.ts";

/** The most examples of a batch that one rank gets. */
export const partSize = (batchSize: number | undefined, world: World): number =>
  Math.ceil((batchSize ?? DEFAULT_BATCH_SIZE) / world.size);

export const sumOverRanks = (world: World, count: number): number =>
  scope(() => world.allReduce(fromLiteral(count, "int32")).item());

/** The other ranks wait, and get a copy of the result. */
export async function onFirstRank<T>(world: World | undefined, run: () => Promise<T>): Promise<T> {
  if (!world) return run();
  return world.copyValue({ result: world.rank === 0 ? await run() : undefined }).result as T;
}

/** Gives every rank rank 0's values of all the variables that a checkpoint of `state` would hold. */
export function copyState(world: World, state: object): void {
  const { variables, optimizers } = new Inventory(state);
  const slots = optimizers.flatMap(({ slots }) => [...slots.existing.values()].flatMap(Object.values));
  world.copyVariables([...[...variables.values()].map(({ variable }) => variable), ...slots]);
}

/** As `openData`, but on several ranks the batches are `Portion`s, and go on until the last rank has run out. */
export function openPortions(caller: string, data: AnyData, options: PassOptions): BatchStream<AnyExamples> {
  const stream = openData(caller, data, options);
  if (!options.world) return stream;
  const { world, batchSize } = options;
  let standIn: AnyExamples | undefined;

  /** A rank with no examples must still take the step. It takes it on real ones, since the mean of none is NaN. */
  async function idlePortion(total: number): Promise<Portion> {
    const random = { ...randomState };
    standIn ??= await firstBatch(caller, data, partSize(batchSize, world));
    Object.assign(randomState, random);
    if (standIn) return new Portion(standIn, total, 0);
    throw invalidArgument(`${caller}: the data of rank ${world.rank} has no examples.`);
  }

  async function* portions(): AsyncIterable<Portion> {
    for await (const batch of stream.batches) {
      const count = requireExamples(caller, batch);
      // To the ranks that have run out, a batch that is empty on all the others would look like the end.
      if (count === 0 && !stream.isOwned) throw invalidArgument(`${caller}: a batch has no examples.`);
      const total = sumOverRanks(world, count);
      yield count > 0 ? new Portion(batch, total, count) : await idlePortion(total);
      if (stream.isOwned) for (const tensor of leavesOf(batch)) (tensor as Tensor).dispose();
    }
    for (let total = sumOverRanks(world, 0); total > 0; total = sumOverRanks(world, 0)) yield await idlePortion(total);
  }
  return { batches: portions(), total: stream.total, isOwned: false };
}
