// What a loaded SavedModel keeps so that it can be saved again after its folder is gone.

import type { MetaGraphDef, SavedModel } from "../../proto/saved_model_pb.ts";
import type { LoadedModel } from "../model.ts";
import type { KeptFiles } from "./kept-files.ts";
import type { CheckpointValue } from "./restore.ts";
import type { UnstoredVariable } from "./unstored.ts";

export interface SavedModelContents {
  /** The whole file, with its unknown fields. */
  readonly savedModel: SavedModel;
  /** The one that was loaded. */
  readonly metaGraph: MetaGraphDef;
  /** The file that `savedModel` was parsed from. */
  readonly graphFile: { readonly name: string; readonly bytes: Uint8Array };
  readonly files: KeptFiles;
  /** Every key of its checkpoint. A twin shares the value of its original. */
  readonly checkpoint: ReadonlyMap<string, CheckpointValue>;
  readonly unstored: readonly UnstoredVariable[];
}

export const savedModelContents = new WeakMap<LoadedModel, SavedModelContents>();
