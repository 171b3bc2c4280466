// The valid inputs that mutations start from, where Millrace writes them: small programs, and recorded calls of ops.

import { fromBinary, toJson } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { GraphDefSchema } from "../../../src/proto/graph_pb.ts";
import {
  constant,
  floats,
  node,
  placeholder,
  strings,
  texts,
  type,
  writeModelInto,
} from "../../formats/tfjs-support.ts";
import { fixtureFiles, readCases, unpack, unpackAttrs } from "../../ops/suite/cases.ts";
import type { Dice } from "../../ops/suite/dice.ts";
import { type Files, filesWrittenBy } from "./files.ts";

export interface Program {
  readonly name: string;
  readonly specs: readonly tf.TensorSpec[];
  readonly body: (...inputs: tf.Tensor[]) => tf.Tensor[];
}

const ROWS: tf.TensorSpec = { dtype: "float32", shape: [null, 2] };

const square = tf.function((x: tf.Tensor) => x.mul(x));

function branches(x: tf.Tensor): tf.Tensor[] {
  const chosen = tf.cond(
    x.sum().greater(0),
    () => square(x),
    () => x.neg(),
  );
  return [tf.switchCase(tf.size(x), [() => chosen.add(1), () => square(chosen)])];
}

function loops(x: tf.Tensor): tf.Tensor[] {
  const [, grown] = tf.whileLoop(
    (count) => count.less(3),
    (count, y) => [count.add(1), square(y)],
    [tf.tensor(0, { dtype: "int32" }), x],
  );
  return [tf.mapFn((row: tf.Tensor) => row.softmax(), grown)];
}

function layers(x: tf.Tensor): tf.Tensor[] {
  const hidden = x
    .matMul([
      [1, 2],
      [3, 4],
    ])
    .relu();
  return [tf.concat([hidden, x.transpose().reshape([-1, 2])]).argMax(), tf.tensor(["a", "é"]), hidden.cast("float16")];
}

export const PROGRAMS: readonly Program[] = [branches, loops, layers].map((body) => ({
  name: body.name,
  specs: [ROWS],
  body,
}));

const cases = fixtureFiles()
  .flatMap(readCases)
  .filter(({ error, steps, variables }) => !error && !steps && !variables);

/** A recorded call. Its float inputs are parameters, and the rest are constants, since their values tend to matter. */
export function recordedProgram(dice: Dice): Program {
  const { op, inputs, attrs } = dice.pick(cases);
  const open = inputs.filter(({ dtype }) => dtype === "float32");
  const body = (...given: tf.Tensor[]) =>
    tf.executeOp(
      op,
      inputs.map((input) => given[open.indexOf(input)] ?? unpack(input)),
      unpackAttrs(attrs),
    );
  return { name: `call_${op}`, specs: open.map(({ dtype, shape }) => ({ dtype, shape })), body };
}

function functionOf({ name, specs, body }: Program): tf.GraphFunction {
  const context = new tf.TracingContext(name);
  const parameters = specs.map((spec) => context.addParameter(spec));
  return context.finalize(context.run(() => body(...parameters)));
}

export const asLibrary = (program: Program): Files => ({ "library.pb": functionOf(program).toFunctionDefLibrary() });

export const asMlir = (program: Program): Files => ({ "module.mlir": Buffer.from(functionOf(program).toMlir()) });

export function asGraphDef({ specs, body }: Program): Files {
  const graph = new tf.Graph();
  const inputs = specs.map(({ dtype, shape }) => graph.placeholder(dtype, { shape }));
  for (const output of graph.build(() => body(...inputs))) graph.addNode("Identity", [output]);
  return { "graph.pb": graph.toGraphDef() };
}

export function asModelJson(program: Program): Files {
  const modelTopology = toJson(GraphDefSchema, fromBinary(GraphDefSchema, asGraphDef(program)["graph.pb"]));
  return { "model.json": Buffer.from(JSON.stringify({ format: "graph-model", modelTopology, weightsManifest: [] })) };
}

export function asSavedModel({ body }: Program): Promise<Files> {
  const scale = tf.variable([1, 2], { name: "scale" });
  const serve = tf.function((x: tf.Tensor) => ({ y: body(x.mul(scale))[0] }), { inputSignature: [ROWS] });
  return filesWrittenBy((folder) => tf.saveSavedModel(folder, { signatures: { serve } }, { overwrite: true }));
}

/** It has what only the converter writes: shards, quantised weights, a fused op and a signature. */
export function convertedModel(): Promise<Files> {
  const quantization = { dtype: "uint8", scale: 0.5, min: -1 };
  const nodes = [
    placeholder("x", "FLOAT", [-1, 2]),
    constant("kernel", "FLOAT", [2, 2], Uint8Array.of(1, 2, 3, 4), { quantization }),
    floats("bias", [2], [1, 2]),
    strings("labels", ["a", "é"]),
    node("y", "_FusedMatMul", ["x", "kernel", "bias"], {
      T: type("FLOAT"),
      num_args: { i: "1" },
      fused_ops: texts("BiasAdd", "Relu"),
    }),
  ];
  const port = (name: string, dtype: string) => ({ [name]: { name: `${name}:0`, dtype } });
  const signature = {
    inputs: port("x", "DT_FLOAT"),
    outputs: { ...port("y", "DT_FLOAT"), ...port("labels", "DT_STRING") },
  };
  return filesWrittenBy((folder) => writeModelInto(folder, nodes, { shardSize: 16, signature }));
}

/** Its initializer makes a table, which the model takes as an input. */
export function modelWithTable(): Promise<Files> {
  const table = node("table", "HashTableV2", [], { key_dtype: type("STRING"), value_dtype: type("FLOAT") });
  const fill = node("fill", "LookupTableImportV2", ["table", "keys", "values"]);
  const nodes = [
    placeholder("handle", "RESOURCE", []),
    strings("words", ["a"]),
    floats("absent", [], [0]),
    node("y", "LookupTableFindV2", ["handle", "words", "absent"], { Tout: type("FLOAT") }),
  ];
  const resource = (name: string) => ({ [name]: { name: `${name}:0`, dtype: "DT_RESOURCE", resourceId: 1 } });
  const fields = {
    modelInitializer: { node: [table, strings("keys", ["a"]), floats("values", [1], [2]), fill] },
    initializerSignature: { outputs: resource("table") },
    signature: { inputs: resource("handle") },
  };
  return filesWrittenBy((folder) => writeModelInto(folder, nodes, fields));
}

export function trainingState(): object {
  const steps = tf.variable(tf.tensor(3, { dtype: "int64" }), { name: "steps" });
  return { layers: [{ kernel: tf.variable([[1, 2]], { name: "kernel" }) }], steps };
}

export async function writtenCheckpoint(): Promise<Files> {
  // It is saved too, and must not depend on which trial comes first.
  tf.random.setSeed(1);
  const files = await filesWrittenBy((folder) =>
    tf.saveCheckpoint(folder, trainingState(), { metadata: { epoch: 1 } }),
  );
  // The times would make each run's mutations different.
  return { ...files, checkpoint: Buffer.from(String(files.checkpoint).replace(/\d{9,}(\.\d+)?/g, "1000.5")) };
}
