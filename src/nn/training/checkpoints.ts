// The checkpoints of `fit`, from which a later call goes on with the same bits.

import type { World } from "../../collectives/world.ts";
import { sameItems } from "../../core/arrays.ts";
import { failedPrecondition } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import { checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { KEEP, latestCheckpoint, restoreCheckpoint, saveCheckpoint } from "../../formats/checkpoint/api.ts";
import { randomState } from "../../runtime/random-state.ts";
import type { Callbacks, SavedCallbacks } from "./callbacks.ts";
import type { AnyExamples } from "./data.ts";
import type { DataIdentity, SavedData } from "./data-identity.ts";
import { copyState, onFirstRank } from "./data-parallel.ts";
import type { RateHistory, SavedRates } from "./rate-history.ts";
import type { FitPosition } from "./reports.ts";
import type { SavedTally, Tally } from "./tally.ts";

/** The option `checkpoint` of `fit`. */
export interface FitCheckpointOptions {
  /** Where the checkpoints go. */
  folder: string | URL;
  /** Also saves within an epoch, after every so many of its steps. */
  everySteps?: number;
  /** How many of the newest checkpoints stay. 5 by default. */
  keep?: number;
}

const CHECKPOINT_OPTIONS = {
  folder: is.satisfying("a path", Boolean),
  everySteps: is.integer(1),
  keep: KEEP,
};

export interface FitProgress {
  readonly position: FitPosition;
  /** Of the batches of this epoch that are done. */
  tally: Tally;
}

/** What gives a position and a tally their meaning. A data function has no batch size. */
interface Setup {
  readonly batchSize: number | null;
  readonly scoreNames: readonly string[];
}

interface SavedProgress extends Setup, SavedTally {
  readonly position: FitPosition;
  /** How far each rank was in the sequence of `tf.random`, if there were several. */
  readonly draws?: readonly string[];
  /** Not in the checkpoints of version 0.1.0. */
  readonly data?: SavedData;
  readonly rates?: SavedRates;
  readonly callbacks?: SavedCallbacks;
  readonly seeds?: readonly (readonly number[])[];
}

interface Found {
  readonly path: string;
  /** Absent if `fit` did not save it. */
  readonly saved: SavedProgress | undefined;
}

function gatherDraws(world: World): string[] {
  const gathered = scope(() => world.allGather(fromElements("int64", [], [randomState.draws])).toArray());
  return (gathered as bigint[]).map(String);
}

/** Of several ranks, only rank 0 touches the folder. */
export class FitCheckpoints {
  private readonly folder: string | URL;
  private readonly everySteps: number;
  private readonly keep: number | undefined;

  constructor(
    options: FitCheckpointOptions,
    private readonly state: object,
    private readonly setup: Setup,
    readonly data: DataIdentity,
    private readonly rates: RateHistory,
    private readonly callbacks: Callbacks,
    private readonly world: World | undefined,
  ) {
    const { folder, everySteps, keep } = checkOptions("fit: checkpoint", options, CHECKPOINT_OPTIONS);
    this.folder = check("fit: checkpoint: folder", folder, CHECKPOINT_OPTIONS.folder);
    this.everySteps = everySteps ?? Infinity;
    this.keep = keep;
  }

  /** The folder's latest checkpoint, of which nothing is restored yet. */
  findLatest(): Promise<Found | undefined> {
    return onFirstRank(this.world, async () => {
      if (!(await latestCheckpoint(this.folder))) return undefined;
      const { path, metadata } = await restoreCheckpoint(this.folder, {}, { allowUnused: true, random: false });
      return { path, saved: (metadata as { fit?: SavedProgress } | null | undefined)?.fit };
    });
  }

  /** Refuses a checkpoint of another run. */
  async requireContinuation({ path, saved }: Found, first: AnyExamples): Promise<void> {
    await this.data.note(first);
    if (!saved) return;
    const { position, batchSize, data } = saved;
    const difference = data && (await this.data.differenceFrom(data, position.batch > 0));
    if (difference) {
      throw failedPrecondition(
        `fit: ${path} is of a run on other data: ${difference}. Give this run a checkpoint folder of its own. To ` +
          "start it from those weights, first restore them with tf.restoreCheckpoint(folder, { model }).",
      );
    }
    if (position.batch > 0 && batchSize !== this.setup.batchSize) {
      throw failedPrecondition(
        `fit: ${path} was saved within an epoch, with a batchSize of ${batchSize}, not ${this.setup.batchSize}.`,
      );
    }
  }

  /** Fills the variables that the model has so far. A layer that adapts cannot be called without its own. */
  async restoreBeforeFirstCall(model: object): Promise<void> {
    await onFirstRank(this.world, () =>
      restoreCheckpoint(this.folder, { model }, { allowUnused: true, random: false }),
    );
    if (this.world) copyState(this.world, { model });
  }

  /**
   * The layers must have made their variables, so that the values have somewhere to go.
   * @param tally An empty one, which takes the epoch's scores so far.
   */
  async restore({ saved }: Found, epochs: number, tally: Tally): Promise<FitPosition | undefined> {
    const { world } = this;
    if (saved?.rates) await this.rates.resume(saved.rates, saved.position.epoch < epochs);
    await onFirstRank(world, () => restoreCheckpoint(this.folder, this.state));
    await this.#restoreCallbacks(saved?.callbacks ?? {});
    world?.splitRandomSequence();
    if (!saved) return undefined;
    const { position, scoreNames, draws } = saved;
    if (world && draws?.length === world.size) randomState.draws = BigInt(draws[world.rank]);
    if (sameItems(scoreNames, this.setup.scoreNames)) tally.resume(saved);
    return position;
  }

  /** On its own, since a callback may have been taken out of the program, and its weights then have nowhere to go. */
  async #restoreCallbacks(saved: SavedCallbacks): Promise<void> {
    const callbacks = this.callbacks.resume(saved);
    if (Object.keys(callbacks).length === 0) return;
    const options = { allowUnused: true, random: false };
    await onFirstRank(this.world, () => restoreCheckpoint(this.folder, { callbacks }, options));
    if (this.world) copyState(this.world, callbacks);
  }

  isDue({ batch }: FitPosition): boolean {
    return batch % this.everySteps === 0;
  }

  async save({ position, tally }: FitProgress): Promise<void> {
    const { world, folder, keep } = this;
    const { weights, saved: callbacks } = this.callbacks.record();
    const state = { ...this.state, ...(Object.keys(weights).length > 0 && { callbacks: weights }) };
    const fit: SavedProgress = {
      ...this.setup,
      position,
      ...tally.save(),
      callbacks,
      data: this.data.record,
      seeds: this.data.drawnSeeds(),
      rates: await this.rates.record(),
      ...(world && { draws: gatherDraws(world) }),
    };
    await onFirstRank(world, () => saveCheckpoint(folder, state, { keep, metadata: { fit } }));
  }
}
