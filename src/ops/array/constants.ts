// Ops that make tensors from little or nothing, or pass them on unchanged.

import { fill } from "../../compiler/ir/map.ts";
import { NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";

defineOp("Const", {
  inputs: {},
  outputs: { output: "dtype" },
  attrs: { value: attr.tensor(), dtype: attr.type() },
  shape: (_, { value, dtype }) => {
    if (value.dtype !== dtype) throw invalidArgument(`value is ${value.dtype}, but dtype is ${dtype}.`);
    return value.sizes;
  },
  host: (_, { value }) => value,
  grad: null,
});

defineOp("Identity", {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type() },
  shape: ({ input }) => ({ shape: input.shape, contents: input.contents }),
  foldSizes: ({ input }) => input.partialValues,
  lower: ({ input }) => input,
  grad: (dy) => ({ input: dy }),
});

for (const [name, value] of [
  ["ZerosLike", 0],
  ["OnesLike", 1],
] as const) {
  defineOp(name, {
    inputs: { x: "T" },
    outputs: { y: "T" },
    attrs: { T: attr.type(value ? [...NUMBERS, "bool"] : [...NUMBERS, "bool", "string"]) },
    shapeInputs: ["x"],
    shape: ({ x }) => x.shape,
    lower: ({ x }) => fill(x.shape, value, x.dtype),
    grad: null,
  });
}
