// Loads a SavedModel: read its assets, restore its checkpoint, run its init op, and wrap its signatures.

import { isDifferentiable } from "../../core/dtype.ts";
import { dataLoss, hasCode, locate } from "../../core/errors.ts";
import { fromLiteral } from "../../core/literal.ts";
import type { MetaGraphDef } from "../../core/proto/saved_model_pb.ts";
import type { Tensor } from "../../core/tensor.ts";
import { CONSTRUCTS } from "../../functional/control/constructs.ts";
import { GraphImporter, VARIABLE_OPS } from "../../graph/import/importer.ts";
import * as io from "../../io/index.ts";
import { variableOf } from "../../runtime/resource.ts";
import { BundleReader } from "../bundle/reader.ts";
import { makeModel, nodesOfSignatures } from "../graph-model.ts";
import { Loading } from "../loading.ts";
import type { LoadBounds, LoadedModel, LoadSavedModelOptions } from "../model.ts";
import type { SignatureSource } from "../signature.ts";
import { savedModelContents } from "./contents.ts";
import { findSavedModel } from "./find.ts";
import { CHECKPOINT_PREFIX, KERAS_METADATA } from "./layout.ts";
import { assetsOf, chooseMetaGraph, initNodesOf, signaturesOf, trainableNodesOf } from "./meta-graph.ts";
import {
  boundNodes,
  readCheckpointGraph,
  savedGradients,
  type VariableObject,
  variableObjects,
} from "./object-graph.ts";
import { type CheckpointValue, restore } from "./restore.ts";
import { checkGraphVersion, checkSchemaVersion } from "./versions.ts";

function describeVariable(handle: Tensor, name: string, trainable: boolean): void {
  const variable = variableOf(handle);
  variable.name = name.replace(/:0$/, "") || variable.name;
  variable.trainable = trainable && isDifferentiable(variable.dtype);
}

class Loader {
  readonly importer: GraphImporter;
  readonly signatures: readonly SignatureSource[];
  /** The tensors that hold the paths of assets. The file has its author's paths in them. */
  private readonly feeds = new Map<string, Tensor>();
  /** The handles of a TensorFlow 2 model's variables, by their ids in its object graph. */
  private readonly handles = new Map<number, Tensor>();

  constructor(
    private readonly folder: string,
    private readonly metaGraph: MetaGraphDef,
    private readonly options: LoadSavedModelOptions,
    private readonly loading: Loading,
  ) {
    if (!metaGraph.graphDef) throw dataLoss("the meta graph has no graph.");
    const findGradient = savedGradients(metaGraph, {
      variable: (id) => this.handles.get(id),
      constant: (node) => this.importer.run({ fetches: [node] })[0],
    });
    this.importer = new GraphImporter(metaGraph.graphDef, { constructs: CONSTRUCTS, findGradient });
    this.signatures = signaturesOf(metaGraph, this.feeds);
  }

  async readAssets(): Promise<void> {
    const { assets, missingAssets } = this.importer.namespace;
    const options = { signal: this.loading.signal };
    for (const { filename, tensorInfo } of assetsOf(this.metaGraph)) {
      const name = `assets/${filename}`;
      if (tensorInfo?.encoding.case === "name") this.feeds.set(tensorInfo.encoding.value, fromLiteral(name));
      if (assets.has(name)) continue;
      // Joined to "assets/", an absolute name would pass for a relative one.
      await io.resolveInside(this.folder, filename, options);
      try {
        assets.set(name, await this.loading.readFile(await io.resolveInside(this.folder, name, options)));
      } catch (error) {
        if (!hasCode(error, "NOT_FOUND")) throw error;
        missingAssets.add(name);
      }
    }
  }

  /** The assets, with the files that only saving the model again needs. Being without one must not stop a load. */
  async readFilesToKeep(metaGraphs: readonly MetaGraphDef[]): Promise<Map<string, Uint8Array>> {
    const files = new Map(this.importer.namespace.assets);
    const options = { signal: this.loading.signal };
    const names = metaGraphs.flatMap(assetsOf).map(({ filename }) => `assets/${filename}`);
    const objects = this.metaGraph.objectGraphDef?.nodes ?? [];
    if (objects.some(({ kind }) => kind.case === "userObject" && kind.value.identifier.startsWith("_tf_keras"))) {
      names.push(KERAS_METADATA);
    }
    for (const name of names.filter((one) => !files.has(one))) {
      const reading = io.resolveInside(this.folder, name, options).then((path) => this.loading.readFile(path));
      const bytes = await io.tolerate(reading, "NOT_FOUND", "PERMISSION_DENIED");
      if (bytes) files.set(name, bytes);
    }
    return files;
  }

  async restoreCheckpoint(): Promise<Map<string, CheckpointValue>> {
    const { saverDef } = this.metaGraph;
    const reader = saverDef && (await this.openCheckpoint());
    if (!reader) return new Map();
    try {
      this.loading.reserve(reader.storedBytes());
      const objects = await this.readVariableObjects(reader);
      const nodes = boundNodes(this.metaGraph);
      reader.readAhead(objects.filter(({ id }) => nodes.has(id)).map(({ key }) => key));
      const bound = this.boundVariables(objects, nodes);
      const feeds = new Map(this.feeds).set(saverDef.filenameTensorName, fromLiteral(CHECKPOINT_PREFIX));
      const targets = [saverDef.restoreOpName.replace(/:\d+$/, "")];
      const request = { feeds, targets, skipsUnsupported: true };
      const values = await restore(
        this.importer,
        request,
        { reader, bound, onProgress: this.options.onProgress },
        this.loading,
      );
      const boundHandles = new Set(bound.values());
      for (const { id, key, saved } of objects) {
        const value = values.get(key);
        if (value?.kind !== "variable" || (!bound.has(key) && boundHandles.has(value.handle))) continue;
        describeVariable(value.handle, saved.name, saved.trainable);
        this.handles.set(id, value.handle);
      }
      return values;
    } finally {
      await reader.close();
    }
  }

  async initialize(): Promise<void> {
    const { importer, metaGraph, feeds } = this;
    const { graph } = importer.library;
    for (const name of trainableNodesOf(metaGraph).filter((one) => graph.has(one))) {
      const handle = importer.variableAt(graph.node(name));
      if (handle) describeVariable(handle, metaGraph.objectGraphDef ? "" : name, true);
    }
    await this.loading.run(importer, { feeds, targets: initNodesOf(metaGraph), skipsUnsupported: true });
  }

  /** A model without state often has a saver but no checkpoint. */
  private async openCheckpoint(): Promise<BundleReader | undefined> {
    try {
      return await BundleReader.open(this.folder, CHECKPOINT_PREFIX, { signal: this.loading.signal });
    } catch (error) {
      const nodes = nodesOfSignatures(this.importer, this.signatures);
      const isNeeded = nodes.some(({ op }) => VARIABLE_OPS.includes(op) || op.startsWith("Mutable"));
      if (isNeeded || !hasCode(error, "NOT_FOUND")) throw error;
      return undefined;
    }
  }

  private boundVariables(objects: readonly VariableObject[], nodes: ReadonlyMap<number, string>): Map<string, Tensor> {
    const bound = new Map<string, Tensor>();
    for (const { id, key } of objects) {
      const name = nodes.get(id);
      const handle = name && this.importer.variableAt(this.importer.library.graph.node(name));
      if (handle) bound.set(key, handle);
    }
    return bound;
  }

  private async readVariableObjects(reader: BundleReader): Promise<VariableObject[]> {
    const bytes = this.metaGraph.objectGraphDef && (await readCheckpointGraph(reader));
    return bytes ? variableObjects(this.metaGraph, bytes, reader.path) : [];
  }
}

export async function readSavedModel(
  given: io.PathLike,
  options: LoadSavedModelOptions,
  bounds: LoadBounds,
): Promise<LoadedModel> {
  const loading = new Loading(bounds);
  const { folder, path, savedModel, graphFile } = await findSavedModel(given, loading);
  try {
    checkSchemaVersion(savedModel);
    const metaGraph = chooseMetaGraph(savedModel.metaGraphs, options.tags);
    checkGraphVersion(metaGraph);
    const loader = new Loader(folder, metaGraph, options, loading);
    await loader.readAssets();
    const files = await loader.readFilesToKeep(savedModel.metaGraphs);
    const checkpoint = await loader.restoreCheckpoint();
    await loader.initialize();
    const model = makeModel(loader.importer, loader.signatures);
    savedModelContents.set(model, { savedModel, metaGraph, graphFile, files, checkpoint });
    return model;
  } catch (error) {
    const namesFile = error instanceof Error && error.message.startsWith(io.displayPath(folder));
    throw namesFile ? error : locate(error, path);
  }
}
