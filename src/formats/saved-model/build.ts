// Builds the meta graph of a traced model. Each signature is one function of the library, which Python's loader finds
// through the object graph. Everyone else uses the graph around it: placeholders, state, calls, a saver and an init op.

import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { gradientOf } from "../../autodiff/registry.ts";
import { type DType, dtypeCode } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { locating, resourceExhausted } from "../../core/errors.ts";
import type { Edge } from "../../core/graph.ts";
import { fromElements } from "../../core/literal.ts";
import { type Attrs, findOp, getOp } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { GRAPH_VERSIONS } from "../../graphdef/export/library.ts";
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
import { ModelLibrary } from "./build-library.ts";
import { keyOfVariable, ObjectGraphBuilder } from "./build-objects.ts";
import { exportAttrs, layOutTables, type SavedTable } from "./build-tables.ts";
import { INIT_SIGNATURE } from "./meta-graph.ts";
import { OBJECT_GRAPH_KEY } from "./object-graph.ts";
import type { SignatureSnapshot, StatePlace, TracedModel, VariableSnapshot } from "./snapshot.ts";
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
  private readonly handles: Record<StatePlace["list"], readonly string[]>;

  constructor(
    variables: readonly VariableSnapshot[],
    private readonly tables: readonly SavedTable[],
  ) {
    this.handles = {
      variables: variables.map(({ name: wanted, shape, value: { dtype } }) => {
        const name = this.names.take(wanted);
        this.nodes.push(nodeToProto(name, getOp("VarHandleOp"), [], { shared_name: name, dtype, shape }));
        return name;
      }),
      tables: tables.map(({ recipe, attrs }) => {
        const markers = recipe.markers.map((marker) => this.addConstant("marker", marker));
        return this.add(recipe.op, markers, attrs, "table");
      }),
    };
  }

  /** @param functions For each table, the one that fills it. */
  addInitOp(functions: readonly string[]): MessageInitShape<typeof SignatureDefSchema> {
    const calls = functions.map((f, at) =>
      this.add("StatefulPartitionedCall", [this.handles.tables[at]], { f, Tin: ["resource"], Tout: ["int32"] }, "fill"),
    );
    const name = this.add(
      "NoOp",
      calls.map((call) => `^${call}`),
      {},
      "init_all",
    );
    return {
      outputs: { [INIT_SIGNATURE]: { encoding: { case: "name", value: name }, tensorShape: shapeToProto(null) } },
    };
  }

  addSignature(signature: SignatureSnapshot, f: string): MessageInitShape<typeof SignatureDefSchema> {
    const { name, inputs, outputs, state } = signature;
    const { parameters, results } = signature.graph;
    const feeds = inputs.map((key, at) => this.add("Placeholder", [], { ...parameters[at].type }, `${name}_${key}`));
    const args = [...feeds, ...state.map(({ list, position }) => this.handles[list][position])];
    const attrs = { f, Tin: dtypesOf(parameters), Tout: dtypesOf(results) };
    const call = this.add("StatefulPartitionedCall", args, attrs, name);
    return {
      inputs: infosOf(inputs, parameters, (at) => `${feeds[at]}:0`),
      outputs: infosOf(outputs, results, (at) => `${call}:${at}`),
      methodName: "tensorflow/serving/predict",
    };
  }

  /**
   * What it saves includes `checkpointGraph`, so that Python's loader can read those checkpoints too.
   * @param values Those of the variables and then of the mutable tables, in order.
   */
  addSaver(values: ReadonlyMap<string, Tensor>, checkpointGraph: Tensor): MessageInitShape<typeof SaverDefSchema> {
    const filename = this.add("Placeholder", [], { dtype: "string", shape: [] }, "saver_filename");
    const keys = [...values.keys(), OBJECT_GRAPH_KEY];
    const dtypes = [...values.values(), checkpointGraph].map(({ dtype }) => dtype);
    const noSlices = keys.map(() => "");
    const where = [filename, this.addStrings("saver_keys", keys), this.addStrings("saver_slices", noSlices)];
    const restore = this.add("RestoreV2", where, { dtypes });

    const reads = this.handles.variables.map((handle, at) =>
      this.add("ReadVariableOp", [handle], { dtype: dtypes[at] }),
    );
    const writes = this.handles.variables.map((handle, at) =>
      this.add("AssignVariableOp", [handle, `${restore}:${at}`], { dtype: dtypes[at] }),
    );
    for (const [at, table] of this.tables.entries()) {
      if (!table.isMutable) continue;
      const [handle, first] = [this.handles.tables[at], reads.length];
      const exported = this.add("LookupTableExportV2", [handle], exportAttrs(table));
      reads.push(`${exported}:0`, `${exported}:1`);
      const columns = [`${restore}:${first}`, `${restore}:${first + 1}`];
      writes.push(
        this.add("LookupTableImportV2", [handle, ...columns], { Tin: dtypes[first], Tout: dtypes[first + 1] }),
      );
    }
    const save = this.add("SaveV2", [...where, ...reads, this.addConstant("object_graph", checkpointGraph)], {
      dtypes,
    });
    const saved = this.add("Identity", [filename, `^${save}`], { T: "string" }, "save_all");
    const assignments = writes.map((write) => `^${write}`);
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

function storedValues(variables: readonly VariableSnapshot[], tables: readonly SavedTable[]): Map<string, Tensor> {
  return new Map([
    ...variables.map(({ value }, position) => [keyOfVariable(position), value] as const),
    ...tables.flatMap(({ storedAs, entries }) => storedAs.map((key, at) => [key, entries[at]] as const)),
  ]);
}

/** The bytes of saved_model.pb, and the checkpoint's values by their keys. */
export function buildSavedModel(model: TracedModel): { bytes: Uint8Array; values: Map<string, Tensor> } {
  const { signatures, variables, placeOf } = model;
  const tables = layOutTables(model.tables);
  const library = new ModelLibrary((handle) => placeOf(handle)?.list === "variables");
  const objectGraph = new ObjectGraphBuilder(library);
  const main = new MainGraph(variables, tables);
  for (const variable of variables) objectGraph.addVariable(variable);
  const fillers = tables.map((table) => locating(`table "${table.name}"`, () => objectGraph.addTable(table)));
  const signatureDefs = signatures.map((signature) => {
    const functionName = locating(`signature "${signature.name}"`, () => library.add(signature.graph));
    objectGraph.addSignature(signature, functionName);
    return [signature.name, main.addSignature(signature, functionName)];
  });
  if (tables.length > 0) signatureDefs.push([INIT_SIGNATURE, main.addInitOp(fillers)]);
  const registeredGradients = library.gradients.map((gradient) => {
    objectGraph.addGradient(gradient, (handle) => placeOf(handle) as StatePlace);
    return { gradientFunc: gradient.functionName, registeredOpType: gradient.registeredName };
  });
  markRegisteredGradients(library.functions);

  const { objects, keys } = objectGraph.finish();
  const checkpointGraph = fromElements("string", [], [toBinary(TrackableObjectGraphSchema, keys)]);
  const values = storedValues(variables, tables);
  const saverDef = main.addSaver(values, checkpointGraph);
  const metaGraph = {
    metaInfoDef: { tags: ["serve"] },
    graphDef: {
      node: main.nodes,
      library: { function: library.functions, registeredGradients },
      versions: GRAPH_VERSIONS,
    },
    saverDef,
    signatureDef: Object.fromEntries(signatureDefs),
    objectGraphDef: objects,
  };
  const savedModel = create(SavedModelSchema, { savedModelSchemaVersion: SCHEMA_VERSION, metaGraphs: [metaGraph] });
  const bytes = toBinary(SavedModelSchema, savedModel);
  if (bytes.length > MOST_PROTOBUF_BYTES) {
    throw resourceExhausted(
      `the graph takes ${bytes.length} bytes, over the limit of 2 GiB. Keep weights in variables.`,
    );
  }
  return { bytes, values: values.set(OBJECT_GRAPH_KEY, checkpointGraph) };
}
