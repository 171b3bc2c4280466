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
  const subfolders = new Set<string>();
  const prepare = async (name: string): Promise<string> => {
    const path = io.joinPath(folder, name);
    subfolders.add(io.dirname(path));
    await io.createDirectories(io.dirname(path));
    return path;
  };
  if (values.size > 0) await writeBundle(await prepare(CHECKPOINT_PREFIX), values);
  for (const [name, bytes] of files) await io.writeFile(await prepare(name), bytes, { sync: true });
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
