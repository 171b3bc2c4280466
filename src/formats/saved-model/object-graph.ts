// The graph alone can run a TensorFlow 2 model. Its graph of Python objects adds the variables' names, which of them
// are trainable, which of them the signatures capture, and what custom gradients captured.

import { dataLoss, notFound } from "../../core/errors.ts";
import { isCallOp } from "../../core/graph.ts";
import type { Tensor } from "../../core/tensor.ts";
import { functionsIn } from "../../graphdef/import/attrs.ts";
import { parseTensorRef } from "../../graphdef/import/body.ts";
import type { GradientLookup } from "../../graphdef/import/library.ts";
import {
  TrackableObjectGraph_TrackableObject_SerializedTensorSchema,
  TrackableObjectGraph_TrackableObjectSchema,
  TrackableObjectGraphSchema,
} from "../../proto/bundle_pb.ts";
import type { SavedObject, SavedVariable, StructuredValue } from "../../proto/object_graph_pb.ts";
import type { MetaGraphDef } from "../../proto/saved_model_pb.ts";
import { VARIABLE_VALUE } from "../bundle/keys.ts";
import type { BundleReader } from "../bundle/reader.ts";
import { whileParsing } from "../read-message.ts";
import { Encoded, tagOf } from "./encoded.ts";

/** The checkpoint key of a second graph, with the same ids, that gives each object's own keys. */
export const OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH";

/** The encoded graph, if the checkpoint has one. */
export async function readCheckpointGraph(reader: BundleReader): Promise<Uint8Array | undefined> {
  const entry = reader.entries.get(OBJECT_GRAPH_KEY);
  if (!entry) return undefined;
  if (entry.dtype !== "string" || entry.shape.length > 0) {
    throw dataLoss(`${reader.path}: "${OBJECT_GRAPH_KEY}" is not a scalar string.`);
  }
  const stored = await reader.read([OBJECT_GRAPH_KEY]);
  return stored.get(OBJECT_GRAPH_KEY)?.storage.objects?.[0] as Uint8Array;
}

export interface VariableObject {
  readonly id: number;
  readonly key: string;
  readonly saved: SavedVariable;
}

/** By id, the key under which the checkpoint's graph has the value of each object that is a variable. */
function valueKeysIn(checkpointGraph: Encoded): (string | undefined)[] {
  const attributes = tagOf(TrackableObjectGraph_TrackableObjectSchema.field.attributes);
  const { name, checkpointKey } = TrackableObjectGraph_TrackableObject_SerializedTensorSchema.field;
  const isValue = (attribute: Encoded): boolean => attribute.string(tagOf(name)) === VARIABLE_VALUE;
  return checkpointGraph
    .all(tagOf(TrackableObjectGraphSchema.field.nodes))
    .map((object) => object.all(attributes).find(isValue)?.string(tagOf(checkpointKey)));
}

/** @param checkpointGraph What the checkpoint at `path` has under `OBJECT_GRAPH_KEY`. */
export function variableObjects(metaGraph: MetaGraphDef, checkpointGraph: Uint8Array, path: string): VariableObject[] {
  const keys = whileParsing(TrackableObjectGraphSchema, path, () => valueKeysIn(new Encoded(checkpointGraph)));
  const objects: VariableObject[] = [];
  metaGraph.objectGraphDef?.nodes.forEach(({ kind }, id) => {
    const key = keys[id];
    if (kind.case === "variable" && key) objects.push({ id, key, saved: kind.value });
  });
  return objects;
}

/**
 * The node of the graph that stands for each object that a signature captures. A signature is one call, whose last
 * inputs are the function's bound objects.
 */
export function boundNodes({ graphDef, objectGraphDef }: MetaGraphDef): Map<number, string> {
  const concreteFunctions = new Map(Object.entries(objectGraphDef?.concreteFunctions ?? {}));
  const nodes = new Map<number, string>();
  for (const { attr, input } of graphDef?.node.filter(({ op }) => isCallOp(op)) ?? []) {
    const ids = concreteFunctions.get(functionsIn(attr.f)[0]?.name)?.boundInputs ?? [];
    const args = input.filter((text) => !text.startsWith("^"));
    if (ids.length > args.length) continue;
    for (const [at, id] of ids.entries()) nodes.set(id, parseTensorRef(args[args.length - ids.length + at]).node);
  }
  return nodes;
}

/** A gradient function has no result where Python's gave None. */
function presentResults(returned: StructuredValue | undefined): boolean[] | undefined {
  const kind = returned?.kind;
  if (kind?.case !== "listValue" && kind?.case !== "tupleValue") return undefined;
  return kind.value.values.map((value) => value.kind.case !== "noneValue");
}

/** Ways to get what a gradient captured from outside its function. */
export interface ObjectTensors {
  variable(id: number): Tensor | undefined;
  constant(node: string): Tensor;
}

export function savedGradients({ graphDef, objectGraphDef }: MetaGraphDef, tensors: ObjectTensors): GradientLookup {
  const registered = graphDef?.library?.registeredGradients ?? [];
  const functionNames = new Map(registered.map((one) => [one.registeredOpType, one.gradientFunc]));
  const concreteFunctions = new Map(Object.entries(objectGraphDef?.concreteFunctions ?? {}));
  const captureOf = (id: number): string | (() => Tensor) => {
    const kind: SavedObject["kind"] | undefined = objectGraphDef?.nodes[id]?.kind;
    if (kind?.case === "capturedTensor") return kind.value.name;
    return () => {
      const tensor = kind?.case === "constant" ? tensors.constant(kind.value.operation) : tensors.variable(id);
      if (!tensor) throw notFound(`a custom gradient captured object ${id}, which is not a variable or a constant.`);
      return tensor;
    };
  };
  return (name) => {
    const functionName = functionNames.get(name);
    if (functionName === undefined) return undefined;
    const concrete = concreteFunctions.get(functionName);
    const captures = concrete?.boundInputs.map(captureOf) ?? [];
    return { functionName, captures, gives: presentResults(concrete?.outputSignature) };
  };
}
