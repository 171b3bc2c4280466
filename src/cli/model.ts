// Loads whichever kind of model a path names, and picks its signature.

import "../runtime/context.ts";
import "../ops/all.ts";
import { showShape } from "../core/shape.ts";
import { loadFrozenGraph, loadSavedModel } from "../formats/load.ts";
import type { LoadedModel, ModelSignature } from "../formats/model.ts";
import type { TensorSpec } from "../functional/input-signature.ts";
import * as io from "../io/index.ts";
import { quoteAll, UsageError } from "./text.ts";

export interface ModelOptions {
  readonly tags?: string[];
  readonly feed?: string[];
  readonly fetch?: string[];
  readonly json?: boolean;
}

export interface CallOptions extends ModelOptions {
  readonly signature?: string;
  readonly input?: string[];
}

export type Specs = Readonly<Record<string, TensorSpec>>;

export const showSpec = ({ dtype, shape }: TensorSpec): string => `${dtype} ${showShape(shape ?? null)}`;

async function isFrozenGraph(path: string): Promise<boolean> {
  const name = io.basename(path);
  if (!/\.pb(txt)?$/.test(name) || /^saved_model\.pb(txt)?$/.test(name)) return false;
  return /^https?:/i.test(path) || !(await io.isDirectory(path));
}

export async function openModel(path: string, { tags, feed, fetch }: ModelOptions): Promise<LoadedModel> {
  if (await isFrozenGraph(path)) {
    if (tags) throw new UsageError("--tags is only for a SavedModel.");
    return loadFrozenGraph(path, { inputs: feed, outputs: fetch });
  }
  if (feed || fetch) throw new UsageError("--feed and --fetch are only for a frozen graph.");
  return loadSavedModel(path, { tags });
}

export function chooseSignature({ signatures }: LoadedModel, wanted: string | undefined): ModelSignature {
  const names = Object.keys(signatures);
  const name = wanted ?? (names.length === 1 ? names[0] : "serving_default");
  if (names.includes(name)) return signatures[name];
  if (names.length === 0) throw new UsageError("the model has no signatures. Save it with the argument signatures.");
  throw new UsageError(`the model has no signature "${name}". Give --signature as one of ${quoteAll(names)}.`);
}
