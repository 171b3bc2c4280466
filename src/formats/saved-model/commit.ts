// Puts a model at a path so that, whenever the process dies, a load finds either the old model or the new one whole.
//
// A folder is a model exactly while it has a graph file. So that file arrives last and goes first, and for as long as
// the path has none, one of the two models is whole where the loader looks next.

import { alreadyExists, failedPrecondition, hasCode, locate, MillraceError, unimplemented } from "../../core/errors.ts";
import { tidyUp } from "../../io/failures.ts";
import * as io from "../../io/index.ts";
import { afterEarlierSaves } from "../save-queue.ts";
import {
  asideOf,
  CHECKPOINT_INDEX,
  FINGERPRINT,
  GRAPH_FILES,
  hasGraphFile,
  STAGING_HOLDER,
  shardsIn,
  stagedIn,
} from "./layout.ts";
import { ModelFolder } from "./model-folder.ts";
import { finishMove, planMove, prepareMove, retireGraph } from "./move-in.ts";
import { claimStaged, discard, withStagingFolder } from "./staging.ts";

/** On an object store, this tells what an interrupted save left from a folder of someone else's. */
const UNFINISHED_MARK = ".millrace-unfinished";

/** Writes a model into a folder that exists, and its graph file last. */
type FolderFiller = (folder: string) => Promise<void>;
/** Is told the folder whose model is being replaced, if there is one, before anything there changes. */
export type ModelWriter = (replaced: string | undefined) => Promise<FolderFiller>;

type FolderState = "absent" | "empty" | "model" | "unfinished" | "other";

interface Site {
  readonly path: string;
  readonly aside: string;
  readonly overwrite: boolean;
}

async function stateOf(folder: string): Promise<FolderState> {
  const stat = await io.tolerate(io.stat(folder), "NOT_FOUND");
  if (!stat?.isDirectory) return stat ? "other" : "absent";
  const names = await io.namesIn(folder);
  if (GRAPH_FILES.some((name) => names.includes(name))) return "model";
  if (names.includes(STAGING_HOLDER)) {
    for (const name of await stagedIn(folder)) if (await hasGraphFile(io.joinPath(folder, name))) return "model";
    return "unfinished";
  }
  if (names.includes(UNFINISHED_MARK)) return "unfinished";
  // A new volume has lost+found.
  return names.every((name) => name.startsWith(".") || name === "lost+found") ? "empty" : "other";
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

/** The folder appears whole, so a server that watches its parent never sees a part. */
function createFolder(site: Site, fill: FolderFiller): Promise<void> {
  const { path } = site;
  return withStagingFolder(io.addSuffix(path, STAGING_HOLDER), async (staging) => {
    try {
      await fill(staging);
      await io.rename(staging, path);
    } catch (cause) {
      await tidyUp(() => io.deleteRecursively(staging));
      if (!hasCode(cause, "FAILED_PRECONDITION") || (await inspect(site)) === "absent") throw cause;
      throw new MillraceError("ABORTED", `${io.displayPath(path)}: another process created it meanwhile.`, { cause });
    }
    await io.syncDirectory(io.dirname(path));
  });
}

/** Finishes the move of a model that is the one at the path already, and discards any other. */
async function settle(path: string, staging: string): Promise<void> {
  const move = (await hasGraphFile(path)) ? undefined : await planMove(path, staging);
  await (move ? finishMove(move) : discard(staging));
}

async function replaceInFolder(path: string, staging: string, fill: FolderFiller): Promise<void> {
  let isReady = false;
  try {
    await fill(staging);
    const move = await planMove(path, staging);
    if (!move) throw new MillraceError("ABORTED", `${io.displayPath(path)}: another process is saving here.`);
    await prepareMove(move);
    isReady = true;
    await retireGraph(move);
    await finishMove(move);
  } catch (error) {
    if (!isReady || (await hasGraphFile(path))) {
      await tidyUp(() => discard(staging));
      throw error;
    }
    // There is no way back, and other loaders find no model until the move ends.
    await settle(path, staging).catch(() => {
      throw locate(error, "the new model loads here, but is not in place for other programs");
    });
  }
}

async function commitOnDisk(site: Site, write: ModelWriter): Promise<void> {
  const { path, aside } = site;
  if ((await inspect(site)) === "absent" && (await hasGraphFile(aside))) await io.rename(aside, path);
  const beside = io.addSuffix(path, STAGING_HOLDER);
  await tidyUp(async () => {
    for (const staging of await claimStaged(beside)) await discard(staging);
    await io.deleteDirectory(beside);
  });
  const state = await inspect(site);
  if (state === "absent") return createFolder(site, await write(undefined));
  const holder = io.joinPath(path, STAGING_HOLDER);
  for (const staging of await claimStaged(holder)) await settle(path, staging);
  const fill = await write(state === "model" ? path : undefined);
  await withStagingFolder(holder, (staging) => replaceInFolder(path, staging, fill));
}

/** The graph and the checkpoint, in the order in which to delete them. */
async function filesOfModel(folder: string): Promise<string[]> {
  const names = [FINGERPRINT, ...GRAPH_FILES.toReversed(), CHECKPOINT_INDEX];
  const present = await Promise.all(names.map((name) => io.exists(io.joinPath(folder, name))));
  return [...names.filter((_, at) => present[at]), ...(await shardsIn(folder))];
}

/** The new model may have assets of the same names, so those are copied too. */
async function copyAside({ path, aside }: Site): Promise<void> {
  await discard(aside);
  const names = await filesOfModel(path);
  if ((await io.namesIn(path)).includes("assets")) {
    for await (const { name } of new ModelFolder(path).filesAt("assets")) names.push(name);
  }
  for (const name of names.toReversed()) {
    const target = io.joinPath(aside, name);
    await io.createDirectories(io.dirname(target));
    await io.copyFile(io.joinPath(path, name), target);
  }
}

async function commitOnObjectStore(site: Site, write: ModelWriter): Promise<void> {
  const { path, aside } = site;
  const mark = io.joinPath(path, UNFINISHED_MARK);
  const hasModel = (await inspect(site)) === "model";
  const fill = await write(hasModel ? path : undefined);
  if (hasModel) await copyAside(site);
  await io.createDirectories(path);
  await io.writeFile(mark, "A model is being saved here.\n");
  for (const name of await filesOfModel(path)) await io.deleteFile(io.joinPath(path, name));
  await fill(path);
  // The save has succeeded, and the next one clears away whatever stays now.
  await tidyUp(() => io.deleteFile(mark));
  await tidyUp(() => discard(aside));
}

/** Saves to one path take effect in the order of the calls. */
export function commitFolder(given: string, overwrite: boolean, write: ModelWriter): Promise<void> {
  return afterEarlierSaves(given, async () => {
    const { write: isWritable, atomicRename } = io.capabilities(given);
    if (!isWritable) throw unimplemented(`${io.displayPath(given)}: this filesystem is read-only.`);
    const site = { path: await io.withoutLinks(given), aside: await asideOf(given), overwrite };
    await (atomicRename ? commitOnDisk : commitOnObjectStore)(site, write);
  });
}
