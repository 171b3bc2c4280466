// The files that a loaded model takes along when it is saved again. Its own assets are in memory anyway. The others
// are of no use to a load, so it reads only a modest amount of them, and never fails for one.

import { hasCode, locate } from "../../core/errors.ts";
import { throwIfAborted } from "../../core/task.ts";
import * as io from "../../io/index.ts";
import type { MetaGraphDef } from "../../proto/saved_model_pb.ts";
import type { Loading } from "../loading.ts";
import type { FoundModel } from "./find.ts";
import { assetsOf } from "./meta-graph.ts";
import { ModelFolder } from "./model-folder.ts";

/** With it, Keras 2 rebuilds its layers. */
const KERAS_METADATA = "keras_metadata.pb";
/** What belongs to a model besides its graph and checkpoint. */
const COMPANIONS = ["assets", "assets.extra", "debug", KERAS_METADATA, "tfhub_module.pb"];
const MOST_EXTRA_BYTES = 64 * 2 ** 20;
const MOST_EXTRA_FILES = 1000;

/** Files are named by their paths within the folder, such as "assets/words.txt". */
export interface KeptFiles {
  /** The folder that the model came from. */
  readonly source: string;
  /** Those that the loaded meta graph lists. */
  readonly assets: ReadonlyMap<string, Uint8Array>;
  readonly extras: ReadonlyMap<string, Uint8Array>;
  /** The files and folders of which the load did not read all. */
  readonly unread: readonly string[];
}

/** The bytes of each file, or the path from which to copy it. */
export type FilesToWrite = ReadonlyMap<string, Uint8Array | string>;

const isFromKeras = ({ objectGraphDef }: MetaGraphDef): boolean =>
  !!objectGraphDef?.nodes.some(({ kind }) => kind.case === "userObject" && /^_tf_keras/.test(kind.value.identifier));

class ExtrasReader {
  readonly extras = new Map<string, Uint8Array>();
  readonly unread: string[] = [];
  private bytesLeft = MOST_EXTRA_BYTES;

  constructor(
    private readonly folder: ModelFolder,
    private readonly assets: KeptFiles["assets"],
    private readonly loading: Loading,
  ) {}

  async readPresent(names: readonly string[]): Promise<void> {
    for (const name of names) {
      const isWhole = await this.readBelow(name).catch(() => false);
      throwIfAborted(this.loading.signal);
      if (!isWhole) this.unread.push(name);
    }
  }

  /** For a folder that cannot be listed. A web server may deny a file that it lacks. */
  async readGuessed(names: readonly string[]): Promise<void> {
    for (const name of names.filter((one) => !this.assets.has(one))) {
      try {
        this.extras.set(name, await this.loading.readFile(await this.folder.pathOf(name)));
      } catch (error) {
        if (!hasCode(error, "NOT_FOUND", "PERMISSION_DENIED")) throw error;
      }
    }
  }

  private async readBelow(root: string): Promise<boolean> {
    for await (const { name, path, size } of this.folder.filesAt(root)) {
      if (this.assets.has(name)) continue;
      if (size > this.bytesLeft || this.extras.size === MOST_EXTRA_FILES) return false;
      this.bytesLeft -= size;
      this.extras.set(name, await this.loading.readFile(path));
    }
    return true;
  }
}

export async function readFilesToKeep(
  { folder, savedModel: { metaGraphs } }: FoundModel,
  assets: KeptFiles["assets"],
  loading: Loading,
): Promise<KeptFiles> {
  const reader = new ExtrasReader(folder, assets, loading);
  const present = await io.tolerate(folder.namesIn(""), "UNIMPLEMENTED", "PERMISSION_DENIED");
  if (present) {
    await reader.readPresent(COMPANIONS.filter((name) => present.includes(name)));
  } else {
    const listed = metaGraphs.flatMap(assetsOf).map(({ filename }) => `assets/${filename}`);
    await reader.readGuessed([...new Set(listed), ...(metaGraphs.some(isFromKeras) ? [KERAS_METADATA] : [])]);
  }
  return { source: await io.withoutLinks(folder.path), assets, extras: reader.extras, unread: reader.unread };
}

/** @param replaced The folder whose model the save replaces, if any. */
export async function filesToWrite(kept: KeptFiles, replaced: string | undefined): Promise<FilesToWrite> {
  // The extras are there already, and their owner may have edited them since the load.
  if (replaced === kept.source) return kept.assets;
  const files = new Map<string, Uint8Array | string>([...kept.extras, ...kept.assets]);
  for (const root of kept.unread) {
    try {
      for await (const { name, path } of new ModelFolder(kept.source).filesAt(root)) {
        if (!files.has(name)) files.set(name, path);
      }
    } catch (error) {
      throw locate(error, `the load did not read all of "${root}", which must be copied from the model's folder`);
    }
  }
  return files;
}
