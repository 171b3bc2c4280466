// Puts a model at a path so that, whenever the process dies, a load finds either the old model or the new one whole.
//
// A folder is a model exactly while it has a graph file. So that file is written last and deleted first, and the old
// model is whole in a folder aside, where the loader looks next, for as long as the path has none.

import { alreadyExists, failedPrecondition, unimplemented } from "../../core/errors.ts";
import { tidyUp } from "../../io/failures.ts";
import * as io from "../../io/index.ts";
import { asideOf, GRAPH_FILES, KERAS_METADATA, realFolder } from "./layout.ts";
import { withStagingFolder } from "./staging.ts";

/** On an object store, this tells what an interrupted save left from a folder of someone else's. */
const UNFINISHED_MARK = ".millrace-unfinished";
/** What a model consists of, in the order in which to delete it. Whatever else is in its folder stays. */
const MODEL_ENTRIES = [...GRAPH_FILES.toReversed(), "fingerprint.pb", KERAS_METADATA, "variables", "assets", "debug"];

/** Writes a model into a folder that exists, and its graph file last. */
export type FolderFiller = (folder: string) => Promise<void>;

type FolderState = "absent" | "empty" | "model" | "unfinished" | "other";

interface Site {
  readonly path: string;
  readonly aside: string;
  readonly overwrite: boolean;
}

async function namesIn(folder: string): Promise<string[]> {
  return (await io.tolerate(io.listDirectory(folder), "NOT_FOUND")) ?? [];
}

async function stateOf(folder: string): Promise<FolderState> {
  const stat = await io.tolerate(io.stat(folder), "NOT_FOUND");
  if (!stat?.isDirectory) return stat ? "other" : "absent";
  const names = await namesIn(folder);
  if (GRAPH_FILES.some((name) => names.includes(name))) return "model";
  if (names.includes(UNFINISHED_MARK)) return "unfinished";
  return names.length === 0 ? "empty" : "other";
}

/** Refuses a path that must not be written, and gives its state. */
async function inspect({ path, aside, overwrite }: Site): Promise<FolderState> {
  const state = await stateOf(path);
  const shown = io.displayPath(path);
  if (overwrite) {
    if (state !== "other") return state;
    throw failedPrecondition(`${shown} exists but is not a SavedModel, so overwrite does not replace it.`);
  }
  const advice = "Pass { overwrite: true } to replace a model.";
  if (state !== "absent" && state !== "unfinished") throw alreadyExists(`${shown} already exists. ${advice}`);
  if ((await stateOf(aside)) !== "model") return state;
  throw alreadyExists(`${shown} has a model, which an interrupted save left in ${io.displayPath(aside)}. ${advice}`);
}

async function deleteModel(folder: string): Promise<void> {
  const names = await namesIn(folder);
  for (const name of MODEL_ENTRIES.filter((entry) => names.includes(entry))) {
    await io.deleteRecursively(io.joinPath(folder, name));
  }
}

/** Deletes the old model, and hands back what its owner kept beside it. Only for a path that has a model. */
async function retireAside({ path, aside }: Site): Promise<void> {
  await deleteModel(aside);
  const taken = await namesIn(path);
  for (const name of await namesIn(aside)) {
    if (taken.includes(name)) throw failedPrecondition(`both ${path} and ${aside} hold "${name}". Remove one of them.`);
    await io.rename(io.joinPath(aside, name), io.joinPath(path, name));
  }
  await io.tolerate(io.deleteDirectory(aside), "NOT_FOUND");
}

async function swapIn(site: Site, staging: string): Promise<void> {
  const { path, aside } = site;
  const state = await inspect(site);
  if (state === "model") {
    await retireAside(site);
    await io.rename(path, aside);
  } else if (state !== "absent") {
    await (state === "empty" ? io.deleteDirectory(path) : io.deleteRecursively(path));
  }
  try {
    await io.rename(staging, path);
  } catch (error) {
    if (state === "model") await tidyUp(() => io.rename(aside, path));
    throw error;
  }
}

async function commitByRenaming(site: Site, fill: FolderFiller): Promise<void> {
  await inspect(site);
  await withStagingFolder(site.path, async (staging) => {
    await fill(staging);
    await swapIn(site, staging);
  });
  await io.syncDirectory(io.dirname(site.path));
}

async function copyTree(source: string, target: string): Promise<void> {
  if (!(await io.isDirectory(source))) return io.copyFile(source, target);
  await io.createDirectories(target);
  for (const name of await io.listDirectory(source))
    await copyTree(io.joinPath(source, name), io.joinPath(target, name));
}

async function copyAside(site: Site): Promise<void> {
  await retireAside(site);
  await io.createDirectories(site.aside);
  const names = await namesIn(site.path);
  for (const name of MODEL_ENTRIES.toReversed().filter((entry) => names.includes(entry))) {
    await copyTree(io.joinPath(site.path, name), io.joinPath(site.aside, name));
  }
}

async function commitInPlace(site: Site, fill: FolderFiller): Promise<void> {
  const { path } = site;
  const mark = io.joinPath(path, UNFINISHED_MARK);
  if ((await inspect(site)) === "model") await copyAside(site);
  await io.createDirectories(path);
  await io.writeFile(mark, "A model is being saved here.\n");
  await deleteModel(path);
  await fill(path);
  await tidyUp(() => io.deleteFile(mark));
}

async function commit(given: string, overwrite: boolean, fill: FolderFiller): Promise<void> {
  const { write, atomicRename } = io.capabilities(given);
  if (!write) throw unimplemented(`${io.displayPath(given)}: this filesystem is read-only.`);
  const site = { path: await realFolder(given), aside: await asideOf(given), overwrite };
  await (atomicRename ? commitByRenaming : commitInPlace)(site, fill);
  // The save has succeeded, and the next one clears away whatever stays now.
  await tidyUp(() => retireAside(site));
}

/** By path, the last save that this thread has begun and not ended. */
const savesUnderWay = new Map<string, Promise<void>>();

/** Saves to one path take effect in the order of the calls. */
export async function commitFolder(given: io.PathLike, overwrite: boolean, fill: FolderFiller): Promise<void> {
  const path = io.toPath(given);
  const start = (): Promise<void> => commit(path, overwrite, fill);
  const save = savesUnderWay.get(path)?.then(start, start) ?? start();
  savesUnderWay.set(path, save);
  try {
    await save;
  } finally {
    if (savesUnderWay.get(path) === save) savesUnderWay.delete(path);
  }
}
