// `file://` for TensorFlow.js's own loading and saving, as tfjs-node has it: a model.json beside its weights.

import { concatenate } from "../core/bytes.ts";
import { dataLoss } from "../core/errors.ts";
import * as io from "../io/index.ts";
import type { ModelArtifacts, Tfjs, TfjsWeightGroup } from "./peer.ts";

const SCHEME = "file://";
const MODEL_FILE = "model.json";
const WEIGHTS_FILE = "weights.bin";
const SPARE_WEIGHTS = /^weights\.millrace-\d+\.bin$/;

const isGroup = (group: Partial<TfjsWeightGroup> | null): boolean =>
  Array.isArray(group?.paths) && Array.isArray(group.weights);

async function readModelJson(path: string): Promise<object> {
  const text = await io.readText(path);
  let json: { modelTopology?: unknown; weightsManifest?: unknown } | null;
  try {
    json = JSON.parse(text);
  } catch (cause) {
    throw dataLoss(`${io.displayPath(path)}: this is not JSON (${cause}).`, { cause });
  }
  if (!json?.modelTopology)
    throw dataLoss(`${io.displayPath(path)}: this is not a model, for it has no modelTopology.`);
  const groups = json.weightsManifest ?? [];
  if (!Array.isArray(groups) || !groups.every(isGroup)) {
    throw dataLoss(`${io.displayPath(path)}: weightsManifest must be a list of groups that have paths and weights.`);
  }
  return json;
}

async function load(tf: Tfjs, given: string): Promise<ModelArtifacts> {
  const path = (await io.isDirectory(given)) ? io.joinPath(given, MODEL_FILE) : given;
  const readShard = async (name: string): Promise<Uint8Array> =>
    io.readFile(await io.resolveInside(io.dirname(path), name));
  return tf.io.getModelArtifactsForJSON(await readModelJson(path), async (groups) => {
    const shards = await Promise.all(groups.flatMap((group) => group.paths).map(readShard));
    return [groups.flatMap((group) => group.weights), concatenate(shards).buffer];
  });
}

async function save(tf: Tfjs, folder: string, artifacts: ModelArtifacts): Promise<object> {
  const modelArtifactsInfo = tf.io.getModelArtifactsInfoForJSON(artifacts);
  const { weightSpecs = [], weightData = [], ...description } = artifacts;
  const weights = concatenate([weightData].flat().map((part) => new Uint8Array(part)));
  const writeModel = async (weightsFile: string): Promise<void> => {
    await io.replaceFile(io.joinPath(folder, weightsFile), weights);
    const weightsManifest = [{ paths: [weightsFile], weights: weightSpecs }];
    await io.replaceFile(io.joinPath(folder, MODEL_FILE), JSON.stringify({ ...description, weightsManifest }));
  };
  await io.createDirectories(folder);
  // Two files cannot be replaced in one step. So that an old model.json never describes new weights, it first gives way
  // to one that reads them under another name. An interrupted save may have left the model reading such a name.
  const spares = (await io.listDirectory(folder)).filter((name) => SPARE_WEIGHTS.test(name));
  if (await io.exists(io.joinPath(folder, MODEL_FILE))) {
    spares.push(`weights.millrace-${Date.now()}.bin`);
    await writeModel(spares[spares.length - 1]);
  }
  await writeModel(WEIGHTS_FILE);
  for (const name of spares) await io.deleteFile(io.joinPath(folder, name));
  return { modelArtifactsInfo };
}

/** Copies of TensorFlow.js share their kernels, but each has its own routers, and refuses a URL that two accept. */
const routed = new WeakSet<Tfjs["io"]["registerLoadRouter"]>();

export function routeFiles(tf: Tfjs): void {
  if (routed.has(tf.io.registerLoadRouter)) return;
  routed.add(tf.io.registerLoadRouter);
  const router = (url: unknown): object | null => {
    if (typeof url !== "string" || !url.startsWith(SCHEME)) return null;
    // What follows is a plain path, which may be relative and has no escapes.
    const path = url.slice(SCHEME.length);
    return { load: () => load(tf, path), save: (artifacts: ModelArtifacts) => save(tf, path, artifacts) };
  };
  tf.io.registerLoadRouter(router);
  tf.io.registerSaveRouter(router);
}
