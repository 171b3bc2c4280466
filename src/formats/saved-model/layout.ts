// The names in and around a SavedModel's folder.

import * as io from "../../io/index.ts";
import { splitUri } from "../../io/names.ts";

/** In the order in which loaders look for them. */
export const GRAPH_FILES = ["saved_model.pb", "saved_model.pbtxt"];
export const CHECKPOINT_PREFIX = "variables/variables";
/** With it, Keras 2 rebuilds its layers. */
export const KERAS_METADATA = "keras_metadata.pb";

/** While a model is being replaced, the old one waits in a folder whose name ends with this. */
export const ASIDE_SUFFIX = ".millrace-old";

/** A local folder under its own name, so that replacing it leaves the links that lead to it alone. */
export async function realFolder(folder: string): Promise<string> {
  return splitUri(folder).scheme === "" ? io.realPath(folder) : folder;
}

/** Beside the folder where it can be renamed. Otherwise inside it, since what lies beside a bucket is another bucket. */
export async function asideOf(folder: string): Promise<string> {
  if (!io.capabilities(folder).atomicRename) return io.joinPath(folder, ASIDE_SUFFIX);
  return io.addSuffix(await realFolder(folder), ASIDE_SUFFIX);
}
