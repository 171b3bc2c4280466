// The names in and around a SavedModel's folder.

import * as io from "../../io/index.ts";

/** In the order in which loaders look for them. */
export const GRAPH_FILES = ["saved_model.pb", "saved_model.pbtxt"];
export const CHECKPOINT_FOLDER = "variables";
export const CHECKPOINT_PREFIX = `${CHECKPOINT_FOLDER}/variables`;
export const CHECKPOINT_INDEX = `${CHECKPOINT_PREFIX}.index`;
/** The checkpoints that Millrace writes have one. */
export const ONLY_SHARD = `${CHECKPOINT_PREFIX}.data-00000-of-00001`;
/** It describes one graph and one checkpoint, so it goes when they do. */
export const FINGERPRINT = "fingerprint.pb";

/** A model is written in a numbered folder within the one of this name, or of a name that ends with it. */
export const STAGING_HOLDER = ".millrace-new";
/** An old model may wait in a folder whose name ends with this. */
export const ASIDE_SUFFIX = ".millrace-old";

export async function hasGraphFile(folder: string): Promise<boolean> {
  const names = await io.namesIn(folder);
  return GRAPH_FILES.some((name) => names.includes(name));
}

/** The shards of the checkpoint, by their paths within the model's folder. */
export async function shardsIn(folder: string): Promise<string[]> {
  const names = await io.namesIn(io.joinPath(folder, CHECKPOINT_FOLDER));
  return names
    .filter((name) => /^variables\.data-\d+-of-\d+$/.test(name))
    .map((name) => `${CHECKPOINT_FOLDER}/${name}`);
}

export async function stagingNamesIn(holder: string, options?: io.OperationOptions): Promise<string[]> {
  return (await io.namesIn(holder, options)).filter((name) => /^\d+$/.test(name));
}

/** The staging folders in a model's folder, by their paths within it. */
export async function stagedIn(folder: string, options?: io.OperationOptions): Promise<string[]> {
  const names = await stagingNamesIn(io.joinPath(folder, STAGING_HOLDER), options);
  return names.map((name) => `${STAGING_HOLDER}/${name}`);
}

/** Beside a folder on a disk. Otherwise inside it, since what lies beside a bucket is another bucket. */
export async function asideOf(folder: string): Promise<string> {
  if (!io.capabilities(folder).atomicRename) return io.joinPath(folder, ASIDE_SUFFIX);
  return io.addSuffix(await io.withoutLinks(folder), ASIDE_SUFFIX);
}
