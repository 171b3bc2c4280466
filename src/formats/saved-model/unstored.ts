// A loaded model is saved with the graph that it came with, and that graph may give a variable its value from the init
// op rather than from the checkpoint. A new value would then be gone at the next load, so the save is refused.

import { unimplemented } from "../../core/errors.ts";
import { resourceOf, type VariableResource, variableOf } from "../../runtime/resource.ts";
import type { LoadedModel } from "../model.ts";
import { type CheckpointValue, handlesIn } from "./restore.ts";

export interface UnstoredVariable {
  readonly variable: VariableResource;
  /** While this shares its storage, any write moves the variable to another. */
  readonly asLoaded: VariableResource;
}

/** @param local The names of TensorFlow 1's local variables, such as the totals of metrics, which are meant to start anew. */
export function unstoredVariables(
  { variables }: LoadedModel,
  checkpoint: ReadonlyMap<string, CheckpointValue>,
  local: readonly string[],
): UnstoredVariable[] {
  const stored = new Set([...checkpoint.values()].flatMap(handlesIn).map(resourceOf));
  const transient = new Set(local);
  return variables
    .map(({ handle }) => variableOf(handle))
    .filter((variable) => !stored.has(variable) && (variable.trainable || !transient.has(variable.name)))
    .map((variable) => ({ variable, asLoaded: variable.snapshot() }));
}

export function requireUnchanged(unstored: readonly UnstoredVariable[]): void {
  const changed = unstored.find(({ variable, asLoaded }) => variable.storage !== asLoaded.storage);
  if (!changed) return;
  throw unimplemented(
    `the variable "${changed.variable.name}" has changed, but the model does not restore it from its checkpoint, so ` +
      "the change would be lost. Save { signatures: model.signatures }, which stores every variable.",
  );
}
