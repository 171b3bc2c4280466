// Writes a SavedModel's files. A loaded model gets back the very bytes of its graph, with a new checkpoint.
// No fingerprint.pb is written: it is optional, and the loaded one describes the old checkpoint.

import { invalidArgument } from "../../core/errors.ts";
import { throwIfAborted } from "../../core/task.ts";
import * as io from "../../io/index.ts";
import { type BundleValue, writeBundle } from "../bundle/writer.ts";
import { buildSavedModel } from "./build.ts";
import { commitFolder } from "./commit.ts";
import type { SavedModelContents } from "./contents.ts";
import { type FilesToWrite, filesToWrite } from "./kept-files.ts";
import { CHECKPOINT_INDEX, CHECKPOINT_PREFIX, GRAPH_FILES } from "./layout.ts";
import type { ModelSnapshot } from "./snapshot.ts";

interface ModelFiles extends Pick<SavedModelContents, "graphFile"> {
  readonly values: ReadonlyMap<string, BundleValue>;
  readonly files: FilesToWrite;
  /** The folder whose model it replaces. */
  readonly replaced: string | undefined;
}

function graphAndValuesOf(snapshot: ModelSnapshot): Pick<ModelFiles, "graphFile" | "values"> {
  if ("contents" in snapshot) return { graphFile: snapshot.contents.graphFile, values: snapshot.values };
  const { bytes, values } = buildSavedModel(snapshot);
  return { graphFile: { name: GRAPH_FILES[0], bytes }, values };
}

async function writeFiles(
  folder: string,
  { graphFile, files, values, replaced }: ModelFiles,
  signal?: AbortSignal,
): Promise<void> {
  const optionsFor = (name: string) => ({ signal, sync: true, inPlaceOf: replaced && io.joinPath(replaced, name) });
  const names = [...(values.size > 0 ? [CHECKPOINT_PREFIX] : []), ...files.keys()];
  const subfolders = new Set(names.map((name) => io.dirname(io.joinPath(folder, name))));
  // All come before any file. Should another save claim the folder, a later one would make it anew with files missing.
  for (const subfolder of subfolders) await io.createDirectories(subfolder);
  if (values.size > 0) await writeBundle(io.joinPath(folder, CHECKPOINT_PREFIX), values, optionsFor(CHECKPOINT_INDEX));
  for (const [name, content] of files) {
    const path = io.joinPath(folder, name);
    if (typeof content === "string") await io.copyFile(content, path, optionsFor(name));
    else await io.writeFile(path, content, optionsFor(name));
  }
  for (const subfolder of subfolders) await io.syncDirectory(subfolder);
  await io.replaceFile(io.joinPath(folder, graphFile.name), graphFile.bytes, optionsFor(graphFile.name));
}

export async function writeSavedModel(
  path: io.PathLike,
  snapshot: ModelSnapshot,
  { overwrite, signal }: { overwrite: boolean; signal?: AbortSignal },
): Promise<void> {
  if (GRAPH_FILES.includes(io.basename(path))) {
    throw invalidArgument(`${io.displayPath(path)}: a SavedModel is a folder. Give the path without the file's name.`);
  }
  const model = graphAndValuesOf(snapshot);
  await commitFolder(io.toPath(path), overwrite, async (replaced) => {
    throwIfAborted(signal);
    const files = "contents" in snapshot ? await filesToWrite(snapshot.contents.files, replaced) : new Map();
    return (folder) => writeFiles(folder, { ...model, files, replaced }, signal);
  });
}
