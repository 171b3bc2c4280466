// Writes a SavedModel's files. A loaded model gets back the very bytes of its graph, with a new checkpoint.
// No fingerprint.pb is written: it is optional, and the loaded one describes the old checkpoint.

import { invalidArgument } from "../../core/errors.ts";
import * as io from "../../io/index.ts";
import { type BundleValue, writeBundle } from "../bundle/writer.ts";
import { buildSavedModel } from "./build.ts";
import { commitFolder } from "./commit.ts";
import type { SavedModelContents } from "./contents.ts";
import { CHECKPOINT_PREFIX, GRAPH_FILES } from "./layout.ts";
import type { Snapshot } from "./snapshot.ts";

interface ModelFiles extends Pick<SavedModelContents, "graphFile" | "files"> {
  readonly values: ReadonlyMap<string, BundleValue>;
}

function filesOf(snapshot: Snapshot): ModelFiles {
  if ("contents" in snapshot) return { ...snapshot.contents, values: snapshot.values };
  const { bytes, values } = buildSavedModel(snapshot);
  return { graphFile: { name: GRAPH_FILES[0], bytes }, files: new Map(), values };
}

async function writeFiles(folder: string, { graphFile, files, values }: ModelFiles): Promise<void> {
  const names = [...(values.size > 0 ? [CHECKPOINT_PREFIX] : []), ...files.keys()];
  const subfolders = new Set(names.map((name) => io.dirname(io.joinPath(folder, name))));
  // All come before any file. Should another save discard the folder, a later one would make it anew with files missing.
  for (const subfolder of subfolders) await io.createDirectories(subfolder);
  if (values.size > 0) await writeBundle(io.joinPath(folder, CHECKPOINT_PREFIX), values);
  for (const [name, bytes] of files) await io.writeFile(io.joinPath(folder, name), bytes, { sync: true });
  for (const subfolder of subfolders) await io.syncDirectory(subfolder);
  await io.replaceFile(io.joinPath(folder, graphFile.name), graphFile.bytes);
}

export async function writeSavedModel(path: io.PathLike, snapshot: Snapshot, overwrite: boolean): Promise<void> {
  if (GRAPH_FILES.includes(io.basename(path))) {
    throw invalidArgument(`${io.displayPath(path)}: a SavedModel is a folder. Give the path without the file's name.`);
  }
  const files = filesOf(snapshot);
  await commitFolder(path, overwrite, (folder) => writeFiles(folder, files));
}
