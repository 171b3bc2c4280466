// Loads whichever kind of model a path names, and picks its signature.

import "../devices/immediate.ts";
import "../ops/all.ts";
import { showShape } from "../core/shape.ts";
import { loadFrozenGraph, loadGraphModel, loadSavedModel } from "../formats/load.ts";
import type { LoadedModel, ModelSignature } from "../formats/model.ts";
import { GRAPH_FILES } from "../formats/saved-model/layout.ts";
import * as io from "../io/index.ts";
import type { TensorSpec } from "../trace/input-signature.ts";
import { quoteAll, UsageError } from "./text.ts";

export interface ModelOptions {
  readonly tags?: string[];
  readonly feed?: string[];
  readonly fetch?: string[];
  readonly signature?: string;
  readonly json?: boolean;
}

export interface SignatureOptions extends ModelOptions {
  readonly input?: string[];
}

export type Specs = Readonly<Record<string, TensorSpec>>;

export const showSpec = ({ dtype, shape }: TensorSpec): string => `${dtype} ${showShape(shape ?? null)}`;

/** The loader of a model that is a bare graph. For anything else, that of SavedModels explains best what is there. */
async function graphLoaderFor(path: string): Promise<typeof loadFrozenGraph | undefined> {
  const name = io.basename(path);
  if (GRAPH_FILES.includes(name)) return undefined;
  if (/\.json$/i.test(name)) return loadGraphModel;
  // People give folders such names too, but a web server has no folders to ask about.
  if (/\.pb(txt)?$/i.test(name) && (/^https?:/i.test(path) || !(await io.isDirectory(path)))) return loadFrozenGraph;
  const holds = (child: string): Promise<boolean> => io.exists(io.joinPath(path, child));
  for (const child of GRAPH_FILES) if (await holds(child)) return undefined;
  return (await holds("model.json")) ? loadGraphModel : undefined;
}

export async function openModel(path: string, { tags, feed, fetch, signature }: ModelOptions): Promise<LoadedModel> {
  const loadGraph = await graphLoaderFor(path);
  if (loadGraph && tags) throw new UsageError("--tags is only for a SavedModel.");
  if (loadGraph) return loadGraph(path, { inputs: feed, outputs: fetch });
  if (feed) throw new UsageError("--feed is only for a frozen graph or a model.json.");
  return loadSavedModel(path, fetch ? { tags, signature, outputs: fetch } : { tags });
}

export function chooseSignature({ signatures }: LoadedModel, wanted: string | undefined): ModelSignature {
  const names = Object.keys(signatures);
  const name = wanted ?? (names.length === 1 ? names[0] : "serving_default");
  if (names.includes(name)) return signatures[name];
  if (names.length === 0) throw new UsageError("the model has no signatures. Save it with the argument signatures.");
  throw new UsageError(`the model has no signature "${name}". Give --signature as one of ${quoteAll(names)}.`);
}
