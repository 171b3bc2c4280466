// The ways in to checkpoints. What they are given is taken at once; the code that needs protobuf is imported after.

import { describe } from "../../core/describe.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { mapLeaves } from "../../core/nest.ts";
import { objectsWithin } from "../../core/object-state.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { CANCELLABLE, TEXT_LIST } from "../options.ts";
import { afterEarlierSaves } from "../save-queue.ts";
import { Inventory } from "./inventory.ts";
import { CheckpointSnapshot } from "./snapshot.ts";
import type {
  ReadCheckpointOptions,
  RestoreCheckpointOptions,
  RestoredCheckpoint,
  SaveCheckpointOptions,
} from "./types.ts";

/** Saves run one at a time, since two in one folder would take the same number. Reads wait for earlier saves. */
const QUEUE = Symbol("checkpoints");
const earlierSaves = (): Promise<void> => afterEarlierSaves(QUEUE, async () => {});

export const KEEP = is.satisfying(
  "a positive integer or Infinity",
  (keep) => typeof keep === "number" && keep >= 1 && Math.floor(keep) === keep,
);

/** A Map is a nest to the rest of the code, but JSON would write it as empty. */
const WITHOUT_MAPS = is.satisfying(
  "JSON data, which has no Maps",
  (value) => !objectsWithin([value], () => false).some((object) => object instanceof Map),
);

const SAVE_OPTIONS = { keep: KEEP, metadata: WITHOUT_MAPS, ...CANCELLABLE };

/** Refuses what JSON would silently change. */
function copyMetadata(metadata: unknown): unknown {
  return mapLeaves(metadata, (leaf) => {
    if (leaf === null || Number.isFinite(leaf) || ["string", "boolean", "undefined"].includes(typeof leaf)) return leaf;
    throw invalidArgument(`metadata must be JSON data, but holds ${describe(leaf)} (of type ${typeof leaf}).`);
  });
}

/**
 * Saves the next numbered checkpoint in a folder, in TensorFlow's format, and gives its prefix. It holds the values
 * that `state` has at the moment of the call, so training may go on meanwhile.
 * @param state Variables, the handles of tables, modules, optimizers and loaded SavedModels, within objects, arrays and maps.
 */
export async function saveCheckpoint(
  folder: string | URL,
  state: object,
  options: SaveCheckpointOptions = {},
  ...surplus: []
): Promise<string> {
  checkNoSurplus("saveCheckpoint", surplus);
  const { keep = 5, signal } = checkOptions("saveCheckpoint", options, SAVE_OPTIONS);
  const metadata = locating("saveCheckpoint", () => copyMetadata(options.metadata));
  const snapshot = locating("saveCheckpoint", () => new CheckpointSnapshot(new Inventory(state)));
  return afterEarlierSaves(QUEUE, () =>
    import("./save.ts")
      .then(({ writeCheckpoint }) => writeCheckpoint(folder, snapshot, { keep, metadata, signal }))
      .finally(() => snapshot.dispose()),
  );
}

/**
 * Assigns a checkpoint's values to the variables at the same paths in `state`: all of them, or on any failure none.
 * @param path A folder, which means its latest checkpoint, or the prefix of one.
 */
export async function restoreCheckpoint(
  path: string | URL,
  state: object,
  options: RestoreCheckpointOptions = {},
  ...surplus: []
): Promise<RestoredCheckpoint> {
  checkNoSurplus("restoreCheckpoint", surplus);
  checkOptions("restoreCheckpoint", options, { allowUnused: is.flag, random: is.flag, ...CANCELLABLE });
  const inventory = locating("restoreCheckpoint", () => new Inventory(state));
  await earlierSaves();
  return (await import("./restore.ts")).restoreInto(path, inventory, options);
}

/** The prefix of a folder's latest checkpoint, or undefined if it has none. */
export async function latestCheckpoint(
  folder: string | URL,
  options: { signal?: AbortSignal } = {},
  ...surplus: []
): Promise<string | undefined> {
  checkNoSurplus("latestCheckpoint", surplus);
  checkOptions("latestCheckpoint", options, CANCELLABLE);
  await earlierSaves();
  return (await import("./read.ts")).findLatest(folder, options);
}

/**
 * The tensors of any checkpoint of TensorFlow 1 or 2, by key.
 * @param path A folder, which means its latest checkpoint, or the prefix of one.
 */
export async function readCheckpoint(
  path: string | URL,
  options: ReadCheckpointOptions = {},
  ...surplus: []
): Promise<Record<string, Tensor>> {
  checkNoSurplus("readCheckpoint", surplus);
  const { keys, signal } = checkOptions("readCheckpoint", options, { keys: TEXT_LIST, ...CANCELLABLE });
  await earlierSaves();
  return (await import("./read.ts")).readTensors(path, keys, { signal });
}
