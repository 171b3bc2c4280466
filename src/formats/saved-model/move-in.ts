// Replaces the model in a folder on a disk, file by file. The folder itself stays, since it may be a mount point, lie in
// an overlay's lower layer or be some process's working directory, and so does all in it that the model does not replace.
//
// The new model is whole in a staging folder before the old graph file is taken away. From then on it is the model that
// a load finds (`ModelFolder`), and each step can be done again, so the next save finishes one that was killed.
// What could harm another save's model is a rename into or out of the staging folder, which that save would have claimed.

import { failedPrecondition, hasCode } from "../../core/errors.ts";
import * as io from "../../io/index.ts";
import { CHECKPOINT_FOLDER, CHECKPOINT_INDEX, FINGERPRINT, GRAPH_FILES, ONLY_SHARD, shardsIn } from "./layout.ts";
import { ModelFolder } from "./model-folder.ts";
import { discard } from "./staging.ts";

/** Starts the names under which the old model's files wait in the staging folder to be deleted with it. */
const RETIRED = "retired-";
/** Is made and deleted to see whether a folder can be written. With one name, a killed save's goes with the next. */
const PROBE = ".millrace-probe";

export interface ModelMove {
  readonly path: string;
  readonly staging: string;
  readonly graphFile: string;
  /** The other files that have yet to move. */
  readonly names: readonly string[];
  readonly hasCheckpoint: boolean;
}

const subfoldersOf = (path: string, names: readonly string[]): Set<string> =>
  new Set(names.map((name) => io.dirname(io.joinPath(path, name))));

/** Undefined if the staging folder holds no whole model. */
export async function planMove(path: string, staging: string): Promise<ModelMove | undefined> {
  const folder = new ModelFolder(staging);
  const entries = await folder.namesIn("");
  const graphFile = GRAPH_FILES.find((name) => entries.includes(name));
  if (!graphFile) return undefined;
  const names: string[] = [];
  for (const entry of entries.filter((name) => name !== graphFile && !name.startsWith(RETIRED))) {
    for await (const { name } of folder.filesAt(entry)) names.push(name);
  }
  // A link may lead to the weights of another model.
  const subfolders = new Set([CHECKPOINT_FOLDER, ...names.map((name) => name.replace(/\/?[^/]*$/, ""))]);
  for (const subfolder of subfolders) if (subfolder) await io.resolveInside(path, subfolder);
  return { path, staging, graphFile, names, hasCheckpoint: entries.includes(CHECKPOINT_FOLDER) };
}

/** Finds out what would stop the move halfway, while the old model is still whole. */
export async function prepareMove({ path, staging, names }: ModelMove): Promise<void> {
  for (const subfolder of subfoldersOf(path, names)) {
    await io.createDirectories(subfolder);
    const probe = io.joinPath(subfolder, PROBE);
    await io.tolerate(io.createDirectory(probe), "ALREADY_EXISTS");
    await io.tolerate(io.deleteDirectory(probe), "NOT_FOUND");
  }
  for (const target of names.map((name) => io.joinPath(path, name))) {
    if (await io.isDirectory(target)) throw failedPrecondition(`${io.displayPath(target)} is a directory, not a file.`);
  }
  for (const folder of [io.dirname(staging), path]) await io.syncDirectory(folder);
}

async function moveFile(source: string, target: string): Promise<void> {
  try {
    await io.rename(source, target);
  } catch (error) {
    // The target, or a subfolder that holds it, is a mount of its own.
    if (!hasCode(error, "FAILED_PRECONDITION")) throw error;
    await io.copyFile(source, target, { sync: true });
    await io.deleteFile(source);
  }
}

async function retire({ path, staging }: ModelMove, name: string, transfer: typeof moveFile): Promise<void> {
  const source = io.joinPath(path, name);
  if (await io.exists(source)) await transfer(source, io.joinPath(staging, RETIRED + io.basename(name)));
}

/** After this the new model is the one at the path. */
export async function retireGraph(move: ModelMove): Promise<void> {
  for (const name of GRAPH_FILES.toReversed()) await retire(move, name, io.rename);
}

/** Only for a folder that has no graph file. */
export async function finishMove(move: ModelMove): Promise<void> {
  const { path, staging, graphFile, names, hasCheckpoint } = move;
  const moveIn = (name: string): Promise<void> => moveFile(io.joinPath(staging, name), io.joinPath(path, name));
  await io.syncDirectory(path);
  const stale = hasCheckpoint ? [FINGERPRINT] : [FINGERPRINT, CHECKPOINT_INDEX, ONLY_SHARD];
  for (const name of stale) await retire(move, name, moveFile);
  for (const name of names) await moveIn(name);
  for (const name of await shardsIn(path)) {
    if (name !== ONLY_SHARD) await io.tolerate(io.deleteFile(io.joinPath(path, name)), "NOT_FOUND");
  }
  for (const subfolder of subfoldersOf(path, names)) await io.syncDirectory(subfolder);
  await moveIn(graphFile);
  await io.syncDirectory(path);
  await discard(staging);
}
