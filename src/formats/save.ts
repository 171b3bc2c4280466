// The way in to the SavedModel writer. Values are taken at once; the code that writes them is imported on first use.

import { locatingAsync } from "../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Variable } from "../core/variable.ts";
import type { LoadedModel } from "./model.ts";
import { boundsOf } from "./options.ts";
import { takeSnapshot } from "./saved-model/snapshot.ts";

/** Functions to save as a SavedModel. */
export interface ModelToSave {
  /** By name: functions from `tf.function` that have an `inputSignature`, or signatures of loaded models. */
  readonly signatures: Readonly<Record<string, (...args: never[]) => unknown>>;
  /** Variables to list first, in this order. Those that the signatures use are saved in any case. */
  readonly variables?: readonly Variable[];
}

/** For `saveSavedModel`. */
export interface SaveSavedModelOptions {
  /** Whether to replace a model at the path. Without it, a path that exists is ALREADY_EXISTS. */
  overwrite?: boolean;
}

/**
 * Saves a loaded model, or traced functions, as a SavedModel that TensorFlow loads. It holds the values that the
 * variables have when the call is made. If the process dies, the path gives either the old model or the new.
 *
 * ```ts
 * await tf.saveSavedModel("models/mine", { signatures: { serving_default: predict } });
 * ```
 */
export async function saveSavedModel(
  path: string | URL,
  model: LoadedModel | ModelToSave,
  options: SaveSavedModelOptions = {},
  ...surplus: []
): Promise<void> {
  checkNoSurplus("saveSavedModel", surplus);
  const { overwrite = false } = checkOptions("saveSavedModel", options, { overwrite: is.flag });
  const { signal } = boundsOf({});
  const held = new Set<Tensor>();
  try {
    await locatingAsync("saveSavedModel", async () => {
      const snapshot = takeSnapshot(model, held);
      await (await import("./saved-model/write.ts")).writeSavedModel(path, snapshot, { overwrite, signal });
    });
  } finally {
    for (const tensor of held) tensor.dispose();
  }
}
