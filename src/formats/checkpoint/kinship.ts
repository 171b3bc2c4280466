// A folder may hold checkpoints of another program. Their indexes say whether they are of the state that is being saved.

import { sameItems } from "../../core/arrays.ts";
import { hasCode } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";
import * as io from "../../io/index.ts";
import { type BundleEntry, readIndex } from "../bundle/read-index.ts";
import { RUN_STATE_KEY } from "./run-state.ts";

type Entries = ReadonlyMap<string, BundleEntry>;

/**
 * - `replaced`: Millrace wrote it for the same variables, or it is gone.
 * - `related`: it has some of the same variables, or nothing can be told of it.
 * - `alien`: it has variables, but none of ours, or one of ours in another dtype or shape.
 */
export type Kinship = "replaced" | "related" | "alien";

/** What a save is about to write. */
export interface NewCheckpoint {
  readonly tensors: ReadonlyMap<string, Tensor>;
  /** The keys that an earlier save of the same state may lack: slots, and concealed variables. */
  readonly mayBeNew: ReadonlySet<string>;
  /** The keys whose shape changes from save to save, such as a table's. */
  readonly mayResize: ReadonlySet<string>;
}

const COMMON_KEY = /^(_MILLRACE_STATE$|_CHECKPOINTABLE_OBJECT_GRAPH$|save_counter\/)/;

async function readEntries(
  folder: io.PathLike,
  name: string,
  options: io.OperationOptions,
): Promise<Entries | "gone" | "unreadable"> {
  try {
    return readIndex(await io.readFile(await io.resolveInside(folder, `${name}.index`, options), options)).entries;
  } catch (error) {
    if (hasCode(error, "NOT_FOUND")) return "gone";
    if (hasCode(error, "DATA_LOSS", "UNIMPLEMENTED", "PERMISSION_DENIED")) return "unreadable";
    throw error;
  }
}

function compare(entries: Entries, { tensors, mayBeNew, mayResize }: NewCheckpoint): Kinship {
  const theirs = [...entries.values()].filter(({ key }) => !COMMON_KEY.test(key));
  const shared = theirs.filter(({ key }) => tensors.has(key));
  const fits = ({ key, dtype, shape }: BundleEntry): boolean => {
    const ours = tensors.get(key) as Tensor;
    return dtype === ours.dtype && (mayResize.has(key) || sameItems(shape, ours.dims ?? []));
  };
  if ((theirs.length > 0 && shared.length === 0) || !shared.every(fits)) return "alien";
  const hasAllOfOurs = [...tensors.keys()].every(
    (key) => entries.has(key) || mayBeNew.has(key) || COMMON_KEY.test(key),
  );
  return entries.has(RUN_STATE_KEY) && shared.length === theirs.length && hasAllOfOurs ? "replaced" : "related";
}

export async function kinshipOf(
  folder: io.PathLike,
  name: string,
  saving: NewCheckpoint,
  options: io.OperationOptions,
): Promise<Kinship> {
  const entries = await readEntries(folder, name, options);
  if (entries === "gone") return "replaced";
  return entries === "unreadable" ? "related" : compare(entries, saving);
}

/** Whether it is whole, and Millrace did not write it. */
export async function isForeign(folder: io.PathLike, name: string): Promise<boolean> {
  const entries = await readEntries(folder, name, {});
  return typeof entries === "object" && !entries.has(RUN_STATE_KEY);
}
