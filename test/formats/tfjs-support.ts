// Writes small TensorFlow.js graph models, in the form that the converter gives them.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../io/support.ts";

export const text = (value) => ({ s: btoa(value) });
export const texts = (...values) => ({ list: { s: values.map((value) => btoa(value)) } });
export const ints = (...values) => ({ list: { i: values.map(String) } });
export const type = (name) => ({ type: `DT_${name}` });
export const shapeOf = (sizes) => ({ dim: sizes.map((size) => ({ size: String(size) })) });
export const node = (name, op, input = [], attr = {}) => ({ name, op, input, attr });

export const placeholder = (name, dtype, shape) =>
  node(name, "Placeholder", [], { dtype: type(dtype), shape: { shape: shapeOf(shape) } });

/** A Const without its value, which `writeModel` moves into the shards. */
export function constant(name, dtype, shape, data, entry = {}) {
  const value = { tensor: { dtype: `DT_${dtype}`, tensorShape: shapeOf(shape) } };
  const stored = { FLOAT: "float32", DOUBLE: "float32", BOOL: "bool", STRING: "string" }[dtype] ?? "int32";
  const weight = { entry: { name, shape, dtype: stored, ...entry }, bytes: Buffer.from(data.buffer) };
  return Object.defineProperty(node(name, "Const", [], { dtype: type(dtype), value }), "weight", { value: weight });
}

export const floats = (name, shape, values) => constant(name, "FLOAT", shape, Float32Array.from(values));
export const integers = (name, dtype, shape, values) => constant(name, dtype, shape, Int32Array.from(values));

export function strings(name, values) {
  const parts = values.flatMap((value) => [
    Buffer.from(Uint32Array.of(Buffer.byteLength(value)).buffer),
    Buffer.from(value),
  ]);
  return constant(name, "STRING", [values.length], new Uint8Array(Buffer.concat(parts)));
}

/** Gives the model's folder. Other options become fields of model.json. */
export const writeModel = (t, nodes, options = {}) => writeModelInto(scratchFolder(t), nodes, options);

export function writeModelInto(folder, nodes, { shardSize = 1024, functions = [], ...fields } = {}) {
  const all = [...nodes, ...functions.flatMap((one) => one.nodeDef), ...(fields.modelInitializer?.node ?? [])];
  const weights = all.flatMap((one) => one.weight ?? []);
  const bytes = Buffer.concat(weights.map((weight) => weight.bytes));
  const paths = Array.from({ length: Math.ceil(bytes.length / shardSize) }, (_, at) => `shard${at + 1}.bin`);
  for (const [at, path] of paths.entries()) {
    writeFileSync(join(folder, path), bytes.subarray(at * shardSize, (at + 1) * shardSize));
  }
  const json = {
    format: "graph-model",
    modelTopology: { node: nodes, library: { function: functions }, versions: { producer: 808 } },
    weightsManifest: [{ paths, weights: weights.map((weight) => weight.entry) }],
    ...fields,
  };
  writeFileSync(join(folder, "model.json"), JSON.stringify(json));
  return folder;
}
