// The Python objects that `tf.saved_model.load` makes of a traced model: a root with `signatures`, `variables`,
// `trainable_variables` and any `tables`. The checkpoint holds a second graph, with the same ids, that gives their keys.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { dtypeCode } from "../../core/dtype.ts";
import type { Edge, OpGraph } from "../../core/graph.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  type TrackableObjectGraph,
  type TrackableObjectGraph_TrackableObject_SerializedTensorSchema,
  TrackableObjectGraphSchema,
} from "../../proto/bundle_pb.ts";
import {
  type SavedConcreteFunctionSchema,
  type SavedObjectGraph,
  SavedObjectGraphSchema,
  type SavedObjectSchema,
  type StructuredValueSchema,
} from "../../proto/object_graph_pb.ts";
import { shapeToProto } from "../../proto/tensors.ts";
import { VARIABLE_VALUE, variableKey } from "../bundle/keys.ts";
import type { LibraryGradient, ModelLibrary } from "./build-library.ts";
import {
  type SavedTable,
  TABLE_ATTRIBUTE,
  traceCreation,
  traceInitialization,
  traceRestoring,
  traceSaving,
} from "./build-tables.ts";
import type { SignatureSnapshot, StatePlace, VariableSnapshot } from "./snapshot.ts";

type SavedObject = MessageInitShape<typeof SavedObjectSchema>;
type Structure = MessageInitShape<typeof StructuredValueSchema>;
type ConcreteFunction = MessageInitShape<typeof SavedConcreteFunctionSchema>;
type StoredValue = MessageInitShape<typeof TrackableObjectGraph_TrackableObject_SerializedTensorSchema>;
type Children = readonly (readonly [name: string, id: number])[];

export const keyOfVariable = (position: number): string => variableKey(["variables", String(position)]);

const referencesTo = (children: Children): SavedObject["children"] =>
  children.map(([localName, nodeId]) => ({ localName, nodeId }));

function container(identifier: string, children: Children): SavedObject {
  return {
    children: referencesTo(children),
    kind: { case: "userObject", value: { identifier, version: { producer: 1, minConsumer: 1 } } },
  };
}

function listOf(ids: readonly number[]): SavedObject {
  const items = ids.map((id, at) => [String(at), id] as const);
  return container("trackable_list_wrapper", items);
}

const NONE: Structure = { kind: { case: "noneValue", value: {} } };
const tupleOf = (...values: Structure[]): Structure => ({ kind: { case: "tupleValue", value: { values } } });
const sequenceOf = (values: Structure[]): Structure => ({ kind: { case: "listValue", value: { values } } });

function specOf(name: string, { type: { dtype, shape } }: Edge): Structure {
  return { kind: { case: "tensorSpecValue", value: { name, dtype: dtypeCode(dtype), shape: shapeToProto(shape) } } };
}

function specsOf(names: readonly string[], edges: readonly Edge[]): Structure {
  const fields = Object.fromEntries(names.map((name, at) => [name, specOf(name, edges[at])]));
  return { kind: { case: "dictValue", value: { fields } } };
}

/** The arguments of a function that takes its first `count` parameters by position. */
function positional({ parameters }: OpGraph, count: number): Structure {
  const specs = parameters.slice(0, count).map((parameter) => specOf(parameter.name, parameter));
  return tupleOf(tupleOf(...specs), specsOf([], []));
}

export class ObjectGraphBuilder {
  /** The root is filled in last. */
  private readonly nodes: SavedObject[] = [{}];
  private readonly stored = new Map<number, StoredValue>();
  private readonly functions: Record<string, ConcreteFunction> = {};
  private readonly ids: Record<StatePlace["list"], number[]> = { variables: [], tables: [] };
  private readonly trainableIds: number[] = [];
  private readonly signatures: [string, number][] = [];

  constructor(private readonly library: ModelLibrary) {}

  addVariable({ name, trainable, shape, value }: VariableSnapshot): void {
    const saved = { name, trainable, dtype: dtypeCode(value.dtype), shape: shapeToProto(shape) };
    const id = this.add({ kind: { case: "variable", value: saved } });
    const checkpointKey = keyOfVariable(this.ids.variables.length);
    this.stored.set(id, { name: VARIABLE_VALUE, fullName: name, checkpointKey });
    this.ids.variables.push(id);
    if (trainable) this.trainableIds.push(id);
  }

  /** Gives the library's name for the function that fills it. */
  addTable(table: SavedTable): string {
    const object: SavedObject = { kind: { case: "resource", value: {} } };
    const id = this.add(object);
    this.ids.tables.push(id);
    const initialization = traceInitialization(table);
    object.children = referencesTo([
      ["_create_resource", this.addMethod(traceCreation(table), [])],
      ["_initialize", this.addMethod(initialization, [id])],
    ]);
    if (table.isMutable) {
      const saving = traceSaving(table);
      const columns = [0, 3].map((first) => specsOf(["name", "slice_spec", "tensor"], saving.results.slice(first)));
      const saveFunction = this.addMethod(saving, [id], sequenceOf(columns));
      const restoreFunction = this.addMethod(traceRestoring(table), [id]);
      object.saveableObjects = { [TABLE_ATTRIBUTE]: { saveFunction, restoreFunction } };
      this.stored.set(id, { name: TABLE_ATTRIBUTE, checkpointKey: table.key });
    }
    return this.library.add(initialization);
  }

  /** As in TensorFlow, a lone input may be passed without its name. */
  addSignature({ name, graph, inputs, outputs, state }: SignatureSnapshot, functionName: string): void {
    this.functions[functionName] = {
      boundInputs: state.map((place) => this.idAt(place)),
      canonicalizedInputSignature: tupleOf(tupleOf(), specsOf(inputs, graph.parameters)),
      outputSignature: specsOf(outputs, graph.results),
    };
    this.signatures.push([name, this.addFunction(functionName, inputs, inputs.length === 1 ? 1 : 0)]);
  }

  addGradient(gradient: LibraryGradient, placeOf: (handle: Tensor) => StatePlace): void {
    const { functionName, graph, passed, given, captured, handles } = gradient;
    const capturedIds = captured.map((value) => this.add({ kind: { case: "capturedTensor", value } }));
    const results = passed.map((at) => graph.results[given.indexOf(at)]);
    this.functions[functionName] = {
      boundInputs: [...capturedIds, ...handles.map((handle) => this.idAt(placeOf(handle)))],
      canonicalizedInputSignature: positional(graph, passed.length),
      outputSignature: sequenceOf(results.map((result, at) => (result ? specOf(`gradient_${at}`, result) : NONE))),
    };
  }

  finish(): { objects: SavedObjectGraph; keys: TrackableObjectGraph } {
    const { nodes, ids } = this;
    const members: [string, SavedObject][] = [
      ["variables", listOf(ids.variables)],
      ["trainable_variables", listOf(this.trainableIds)],
      ["signatures", container("signature_map", this.signatures)],
    ];
    if (ids.tables.length > 0) members.push(["tables", listOf(ids.tables)]);
    const rootChildren = members.map(([name, member]) => [name, this.add(member)] as const);
    nodes[0] = container("_generic_user_object", rootChildren);
    const stored = nodes.map(({ children }, id) => ({ children, attributes: [this.stored.get(id) ?? []].flat() }));
    return {
      objects: create(SavedObjectGraphSchema, { nodes, concreteFunctions: this.functions }),
      keys: create(TrackableObjectGraphSchema, { nodes: stored }),
    };
  }

  private add(object: SavedObject): number {
    return this.nodes.push(object) - 1;
  }

  private idAt({ list, position }: StatePlace): number {
    return this.ids[list][position];
  }

  private addFunction(concreteFunctionName: string, keywords: readonly string[], byPosition: number): number {
    const value = {
      concreteFunctionName,
      argumentKeywords: [...keywords],
      allowedPositionalArguments: BigInt(byPosition),
    };
    return this.add({ kind: { case: "bareConcreteFunction", value } });
  }

  private addMethod(
    graph: OpGraph,
    boundInputs: number[],
    outputSignature = specOf("result", graph.results[0]),
  ): number {
    const name = this.library.add(graph);
    const keywords = graph.parameters.slice(0, graph.parameters.length - boundInputs.length).map((one) => one.name);
    this.functions[name] = {
      boundInputs,
      canonicalizedInputSignature: positional(graph, keywords.length),
      outputSignature,
    };
    return this.addFunction(name, keywords, keywords.length);
  }
}
