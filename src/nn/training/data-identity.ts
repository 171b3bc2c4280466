// Whether a run's data is that of the checkpoint from which it would go on.

import type { World } from "../../collectives/world.ts";
import { times } from "../../core/arrays.ts";
import { fromLiteral } from "../../core/literal.ts";
import { scope } from "../../core/scope.ts";
import { type AnyData, type AnyExamples, drawnSeedsOf, firstBatch, isStreamed } from "./data.ts";
import { onFirstRank, sumOverRanks } from "./data-parallel.ts";
import { type DataRecord, differenceInContents, differenceInLayout, recordData } from "./data-record.ts";

/** A data function that gives the same first batch this many more times is taken not to be random. */
const REPEATS = 16;

const NO_SEED = -1;

export interface SavedData extends DataRecord {
  readonly ranks: number;
}

export class DataIdentity {
  /** For the next checkpoint. */
  record: SavedData | undefined = undefined;

  constructor(
    private readonly data: AnyData,
    private readonly world: World | undefined,
  ) {}

  /** For each rank, the seeds that its dataset left to chance. */
  drawnSeeds(): number[][] {
    const { world } = this;
    const own = drawnSeedsOf(this.data).map(({ value }) => value);
    if (!world) return [own];
    // The ranks' pipelines may differ, but what they gather must have one shape.
    const padded = times(sumOverRanks(world, own.length) + 1, (at) => own[at] ?? NO_SEED);
    const rows = scope(() => world.allGather(fromLiteral([padded], "float64")).toArray() as number[][]);
    return rows.map((row) => row.filter((seed) => seed !== NO_SEED));
  }

  /** A program that starts again draws other seeds, with which its dataset would have another order. */
  takeSeeds(saved: readonly (readonly number[])[]): void {
    const seeds = drawnSeedsOf(this.data);
    const values = saved[(this.world?.rank ?? 0) % saved.length];
    if (values.length === seeds.length) for (const [at, seed] of seeds.entries()) seed.value = values[at];
  }

  /** @param first The first batch of epoch 0, if the run has seen it. */
  async note(first: AnyExamples | undefined): Promise<void> {
    if (!isStreamed(this.data)) this.record ??= await this.#recordOf(this.data, "all examples");
    else if (first) this.record ??= await this.#recordOf(first, "first batch");
  }

  /** What plainly differs from the noted data, in words. Within an epoch, a data function's batch size must not. */
  async differenceFrom(saved: SavedData, isWithinEpoch: boolean): Promise<string | undefined> {
    const given = this.record;
    if (!given) return undefined;
    const inLayout = differenceInLayout(saved, given);
    if (inLayout || saved.covers !== given.covers) return inLayout;
    if (given.covers === "all examples") return differenceInContents(saved, given, false);
    // Another number of ranks shares the examples out in another way.
    if (saved.ranks !== given.ranks) return undefined;
    const inContents = differenceInContents(saved, given, !isWithinEpoch);
    return inContents && (await this.#alwaysStartsWith(given)) ? inContents : undefined;
  }

  /** False of a function that augments or shuffles at random, or that reads on in a stream. */
  async #alwaysStartsWith(record: SavedData): Promise<boolean> {
    for (let count = 0; count < REPEATS; count++) {
      const again = await this.#recordOf(await firstBatch("fit", this.data, undefined), "first batch");
      if (JSON.stringify(again) !== JSON.stringify(record)) return false;
    }
    return true;
  }

  /** All ranks get rank 0's, and so come to one verdict after as many calls of the data function. */
  async #recordOf(examples: AnyExamples | undefined, covers: DataRecord["covers"]): Promise<SavedData | undefined> {
    const { world } = this;
    const ranks = world?.size ?? 1;
    return onFirstRank(world, async () => examples && { ...(await recordData(examples, covers)), ranks });
  }
}
