// Models that never end, written as TensorFlow 1 writes loops.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create, toBinary } from "@bufbuild/protobuf";
import { SavedModelSchema } from "../../../src/proto/saved_model_pb.ts";
import { DataType } from "../../../src/proto/tensor_pb.ts";

const attrOf = (kind, value) => ({ value: { case: kind, value } });
const typeAttr = (type) => attrOf("type", type);

export const node = (name, op, input = [], attr = {}) => ({ name, op, input, attr });

export function constant(name, dtype, fields, input = []) {
  return node(name, "Const", input, { dtype: typeAttr(dtype), value: attrOf("tensor", { dtype, ...fields }) });
}

/** The node "end" waits for a loop that counts in int32 from a constant, and whose test is always true. */
export const ENDLESS_NODES = [
  constant("zero", DataType.DT_INT32, { intVal: [0] }),
  node("enter", "Enter", ["zero"], { frame_name: attrOf("s", new TextEncoder().encode("loop")) }),
  node("merge", "Merge", ["enter", "next"]),
  constant("yes", DataType.DT_BOOL, { boolVal: [true] }, ["^merge"]),
  node("test", "LoopCond", ["yes"]),
  node("switch", "Switch", ["merge", "test"]),
  node("negated", "Neg", ["switch:1"]),
  node("next", "NextIteration", ["negated"]),
  node("exit", "Exit", ["switch"]),
  node("counter", "VarHandleOp", [], {
    dtype: typeAttr(DataType.DT_INT32),
    shape: attrOf("shape", {}),
    shared_name: attrOf("s", new TextEncoder().encode("counter")),
  }),
  node("end", "AssignVariableOp", ["counter", "exit"]),
];

export function writeSavedModel(folder, metaGraph) {
  const model = create(SavedModelSchema, { metaGraphs: [{ metaInfoDef: { tags: ["serve"] }, ...metaGraph }] });
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "saved_model.pb"), toBinary(SavedModelSchema, model));
  return folder;
}
