// The ways in to the loaders. Their code, and protobuf's, is imported on first use, so other programs start without it.

import { checkOptions } from "../core/options.ts";
import type { LoadedModel, LoadFrozenGraphOptions, LoadSavedModelOptions } from "./model.ts";

/**
 * Loads a SavedModel of TensorFlow 1 or 2, from its folder, its `saved_model.pb`, or a folder of numbered versions.
 * Everything is read now, so the files are not needed afterwards.
 */
export async function loadSavedModel(path: string | URL, options: LoadSavedModelOptions = {}): Promise<LoadedModel> {
  checkOptions("loadSavedModel", options, ["tags", "signal", "onProgress"]);
  return (await import("./saved-model/read.ts")).readSavedModel(path, options);
}

/**
 * Loads a GraphDef whose weights are constants, as a model with the one signature `serving_default`.
 * The file is text if its name ends in `.pbtxt`.
 */
export async function loadFrozenGraph(path: string | URL, options: LoadFrozenGraphOptions = {}): Promise<LoadedModel> {
  checkOptions("loadFrozenGraph", options, ["inputs", "outputs", "signal", "onProgress"]);
  return (await import("./frozen-graph.ts")).readFrozenGraph(path, options);
}

/**
 * Loads a TensorFlow.js graph model, from its `model.json` or the folder that holds it, as a model with the one
 * signature `serving_default`. The options `inputs` and `outputs` replace those of the file's signature.
 */
export async function loadGraphModel(path: string | URL, options: LoadFrozenGraphOptions = {}): Promise<LoadedModel> {
  checkOptions("loadGraphModel", options, ["inputs", "outputs", "signal", "onProgress"]);
  return (await import("./tfjs/read.ts")).readGraphModel(path, options);
}
