// What a loaded SavedModel keeps so that it can be saved again after its folder is gone.

import type { LoadedModel } from "../model.ts";
import type { KeptFiles } from "./kept-files.ts";
import type { CheckpointValue } from "./restore.ts";
import type { UnstoredVariable } from "./unstored.ts";

export interface SavedModelContents {
  /** As it was read, with every meta graph and with the fields that Millrace does not know. */
  readonly graphFile: { readonly name: string; readonly bytes: Uint8Array };
  readonly files: KeptFiles;
  /** Every key of its checkpoint. A twin shares the value of its original. */
  readonly checkpoint: ReadonlyMap<string, CheckpointValue>;
  readonly unstored: readonly UnstoredVariable[];
}

export const savedModelContents = new WeakMap<LoadedModel, SavedModelContents>();

/** What a checkpoint holds of a loaded SavedModel, by its keys in Python. With chosen outputs, that is what they use. */
export const checkpointValues = new WeakMap<LoadedModel, ReadonlyMap<string, CheckpointValue>>();
