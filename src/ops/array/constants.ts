// Ops that make tensors from little or nothing.

import { broadcastTo, fill, map } from "../../compiler/ir/map.ts";
import { cast, equal, select } from "../../compiler/ir/math.ts";
import { INDICES, NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { showShape, sizesAgree } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { reshapeLike } from "../gradient-support.ts";
import { zeroed } from "../lists/variant.ts";
import { countValue, requireRank, vectorValues } from "../shape-support.ts";
import { countOf } from "./support.ts";

defineOp("Const", {
  inputs: {},
  outputs: { output: "dtype" },
  attrs: { value: attr.tensor(), dtype: attr.type() },
  shape: (_, { value, dtype }) => {
    if (value.dtype !== dtype) throw invalidArgument(`value is ${value.dtype}, but dtype is ${dtype}.`);
    return value.sizes;
  },
  constant: ({ value }) => value,
  host: (_, { value }) => value,
  grad: null,
});

defineOp("ZerosLike", {
  inputs: { x: "T" },
  outputs: { y: "T" },
  attrs: { T: attr.type([...NUMBERS, "bool", "string", "variant"]) },
  shapeInputs: ["x"],
  takesOpenSizes: true,
  shape: ({ x }) => ({ shape: x.shape, contents: x.contents }),
  lower: ({ x }) => fill(x.shape, 0, x.dtype),
  avoidsLowering: ({ T }) => T === "variant",
  host: ({ x }) => zeroed(x.tensor),
  grad: null,
});

defineOp("OnesLike", {
  inputs: { x: "T" },
  outputs: { y: "T" },
  attrs: { T: attr.type([...NUMBERS, "bool"]) },
  shapeInputs: ["x"],
  takesOpenSizes: true,
  shape: ({ x }) => x.shape,
  lower: ({ x }) => fill(x.shape, 1, x.dtype),
  grad: null,
});

defineOp("Fill", {
  inputs: { dims: "index_type", value: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), index_type: attr.type(INDICES, "int32") },
  hostInputs: ["dims"],
  takesOpenSizes: true,
  shape: ({ dims, value }) => {
    // Old graphs pass a scalar for a vector of one element, and the other way round.
    requireRank("dims", dims, 0, 1);
    if (value.rank > 1 || !sizesAgree(countOf(value), 1)) {
      throw invalidArgument(`value must be a scalar, but has shape ${showShape(value.shape)}.`);
    }
    return dims.partialValues;
  },
  lower: ({ value }, _, { shapes }) => broadcastTo(value.reshape([]), shapes[0]),
  grad: (dy, { value }) => ({ value: () => (value.rank === 0 ? dy.sum() : reshapeLike(dy.sum(), value)) }),
});

// The result is zeroed whatever `init` says, so that no old memory shows.
defineOp("Empty", {
  inputs: { shape: "int32" },
  outputs: { output: "dtype" },
  attrs: { dtype: attr.type([...NUMBERS, "bool", "string"]), init: attr.bool(false) },
  hostInputs: ["shape"],
  takesOpenSizes: true,
  shape: ({ shape }) => vectorValues("shape", shape),
  lower: (_, { dtype }, { shapes }) => fill(shapes[0], 0, dtype),
});

defineOp("OneHot", {
  inputs: { indices: "TI", depth: "int32", on_value: "T", off_value: "T" },
  outputs: { output: "T" },
  attrs: { axis: attr.int(-1), T: attr.type(), TI: attr.type(["uint8", "int8", ...INDICES], "int64") },
  hostInputs: ["depth"],
  takesOpenSizes: true,
  shape: ({ indices, depth, on_value, off_value }, { axis }) => {
    const rank = indices.shape.length;
    if (axis < -1 || axis > rank) throw invalidArgument(`axis must be -1 or in [0, ${rank}], but is ${axis}.`);
    requireRank("on_value", on_value, 0);
    requireRank("off_value", off_value, 0);
    return indices.shape.toSpliced(axis < 0 ? rank : axis, 0, countValue("depth", depth));
  },
  lower: ({ indices, on_value, off_value }, attrs, { shapes }) => {
    const axis = attrs.axis < 0 ? indices.rank : attrs.axis;
    const wide = indices.dtype === "int64" ? "int64" : "int32";
    return map(
      shapes[0],
      (index) => {
        const isHot = equal(indices.at(index.toSpliced(axis, 1)), cast(index[axis], wide));
        return select(isHot, on_value.at([]), off_value.at([]));
      },
      attrs.T,
    );
  },
  grad: null,
});
