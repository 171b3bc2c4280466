// Builds the meta graph of a traced model. Each signature is one function of the library, which Python's loader finds
// through the object graph. Everyone else uses the graph around it: placeholders, variables, calls and a saver.

import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { gradientOf } from "../../autodiff/registry.ts";
import { type DType, dtypeCode } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { locating, resourceExhausted } from "../../core/errors.ts";
import type { Edge } from "../../core/graph.ts";
import { fromElements } from "../../core/literal.ts";
import { type Attrs, findOp, getOp } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { GRAPH_VERSIONS, LibraryWriter } from "../../graphdef/export/library.ts";
import { SavedNames } from "../../graphdef/export/names.ts";
import { attrToProto, constantToProto, nodeToProto } from "../../graphdef/export/nodes.ts";
import { TrackableObjectGraphSchema } from "../../proto/bundle_pb.ts";
import type { FunctionDef, NodeProto } from "../../proto/graph_pb.ts";
import {
  SavedModelSchema,
  SaverDef_CheckpointFormatVersion,
  type SaverDefSchema,
  type SignatureDefSchema,
  type TensorInfoSchema,
} from "../../proto/saved_model_pb.ts";
import { MOST_PROTOBUF_BYTES, shapeToProto } from "../../proto/tensors.ts";
import { attr } from "../../runtime/attr.ts";
import { buildCheckpointGraph, buildObjectGraph, keyOfVariable } from "./build-objects.ts";
import { OBJECT_GRAPH_KEY } from "./object-graph.ts";
import type { SignatureSnapshot, TracedModel, VariableSnapshot } from "./snapshot.ts";
import { SCHEMA_VERSION } from "./versions.ts";

/** The attributes of the ops that only files have. */
const FILE_OPS: Readonly<Record<string, Parameters<typeof nodeToProto>[1]["attrs"]>> = {
  NoOp: {},
  Placeholder: { dtype: attr.type(), shape: attr.shape() },
  RestoreV2: { dtypes: attr.types() },
  SaveV2: { dtypes: attr.types() },
};

const dtypesOf = (edges: readonly Edge[]): DType[] => edges.map(({ type }) => type.dtype);

function infosOf(
  keys: readonly string[],
  edges: readonly Edge[],
  tensorAt: (at: number) => string,
): Record<string, MessageInitShape<typeof TensorInfoSchema>> {
  return Object.fromEntries(
    keys.map((key, at) => {
      const { dtype, shape } = edges[at].type;
      const encoding = { case: "name", value: tensorAt(at) } as const;
      return [key, { encoding, dtype: dtypeCode(dtype), tensorShape: shapeToProto(shape) }];
    }),
  );
}

class MainGraph {
  readonly nodes: NodeProto[] = [];
  private readonly names = new SavedNames();
  private readonly handles: readonly string[];

  constructor(private readonly variables: readonly VariableSnapshot[]) {
    this.handles = variables.map(({ name: wanted, shape, value: { dtype } }) => {
      const name = this.names.take(wanted);
      this.nodes.push(nodeToProto(name, getOp("VarHandleOp"), [], { shared_name: name, dtype, shape }));
      return name;
    });
  }

  addSignature(signature: SignatureSnapshot, f: string): MessageInitShape<typeof SignatureDefSchema> {
    const { name, inputs, outputs, variables } = signature;
    const { parameters, results } = signature.graph;
    const feeds = inputs.map((key, at) => this.add("Placeholder", [], { ...parameters[at].type }, `${name}_${key}`));
    const args = [...feeds, ...variables.map((position) => this.handles[position])];
    const attrs = { f, Tin: dtypesOf(parameters), Tout: dtypesOf(results) };
    const call = this.add("StatefulPartitionedCall", args, attrs, name);
    return {
      inputs: infosOf(inputs, parameters, (at) => `${feeds[at]}:0`),
      outputs: infosOf(outputs, results, (at) => `${call}:${at}`),
      methodName: "tensorflow/serving/predict",
    };
  }

  /** What it saves includes `checkpointGraph`, so that Python's loader can read those checkpoints too. */
  addSaver(checkpointGraph: Tensor): MessageInitShape<typeof SaverDefSchema> {
    const filename = this.add("Placeholder", [], { dtype: "string", shape: [] }, "saver_filename");
    const keys = [...this.variables.map((_, position) => keyOfVariable(position)), OBJECT_GRAPH_KEY];
    const dtypes = [...this.variables.map(({ value }) => value.dtype), checkpointGraph.dtype];
    const noSlices = keys.map(() => "");
    const where = [filename, this.addStrings("saver_keys", keys), this.addStrings("saver_slices", noSlices)];

    const reads = this.handles.map((handle, at) => this.add("ReadVariableOp", [handle], { dtype: dtypes[at] }));
    const save = this.add("SaveV2", [...where, ...reads, this.addConstant("object_graph", checkpointGraph)], {
      dtypes,
    });
    const saved = this.add("Identity", [filename, `^${save}`], { T: "string" }, "save_all");

    const restore = this.add("RestoreV2", where, { dtypes });
    const assignments = this.handles.map(
      (handle, at) => `^${this.add("AssignVariableOp", [handle, `${restore}:${at}`], { dtype: dtypes[at] })}`,
    );
    return {
      filenameTensorName: `${filename}:0`,
      saveTensorName: `${saved}:0`,
      restoreOpName: this.add("NoOp", assignments, {}, "restore_all"),
      version: SaverDef_CheckpointFormatVersion.V2,
    };
  }

  private add(op: string, inputs: readonly string[], attrs: Attrs, wanted = op): string {
    const name = this.names.take(wanted);
    this.nodes.push(nodeToProto(name, { name: op, attrs: FILE_OPS[op] ?? getOp(op).attrs }, inputs, attrs));
    return name;
  }

  private addConstant(wanted: string, value: Tensor): string {
    const name = this.names.take(wanted);
    this.nodes.push(constantToProto(name, value));
    return name;
  }

  private addStrings(wanted: string, texts: readonly string[]): string {
    return this.addConstant(wanted, fromElements("string", [texts.length], texts.map(encodeText)));
  }
}

/** A reader that lacks what `registerGradient` put in place of an op's own gradient must fail, not use the op's own. */
function markRegisteredGradients(functions: readonly FunctionDef[]): void {
  for (const node of functions.flatMap(({ nodeDef }) => nodeDef)) {
    const op = findOp(node.op);
    if (op?.gradient === undefined || gradientOf(op, {}) === op.gradient) continue;
    node.attr._gradient_op_type ??= attrToProto("UnsavedRegisteredGradient", attr.string());
  }
}

/** The bytes of saved_model.pb, and the checkpoint's values by their keys. */
export function buildSavedModel(model: TracedModel): { bytes: Uint8Array; values: Map<string, Tensor> } {
  const { signatures, variables } = model;
  const library = new LibraryWriter();
  const functionNames = signatures.map(({ name, graph }) => {
    return locating(`signature "${name}"`, () => library.add(graph));
  });
  markRegisteredGradients(library.functions);
  const objectGraphDef = buildObjectGraph(model, functionNames);
  const keys = toBinary(TrackableObjectGraphSchema, buildCheckpointGraph(objectGraphDef));
  const checkpointGraph = fromElements("string", [], [keys]);

  const main = new MainGraph(variables);
  const signatureDefs = signatures.map((one, at) => [one.name, main.addSignature(one, functionNames[at])]);
  const saverDef = main.addSaver(checkpointGraph);
  const metaGraph = {
    metaInfoDef: { tags: ["serve"] },
    graphDef: { node: main.nodes, library: { function: library.functions }, versions: GRAPH_VERSIONS },
    saverDef,
    signatureDef: Object.fromEntries(signatureDefs),
    objectGraphDef,
  };
  const savedModel = create(SavedModelSchema, { savedModelSchemaVersion: SCHEMA_VERSION, metaGraphs: [metaGraph] });
  const bytes = toBinary(SavedModelSchema, savedModel);
  if (bytes.length > MOST_PROTOBUF_BYTES) {
    throw resourceExhausted(
      `the graph takes ${bytes.length} bytes, over the limit of 2 GiB. Keep weights in variables.`,
    );
  }
  const values = new Map(variables.map(({ value }, position) => [keyOfVariable(position), value]));
  return { bytes, values: values.set(OBJECT_GRAPH_KEY, checkpointGraph) };
}
