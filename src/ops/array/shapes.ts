// Ops that give, or only change, a tensor's shape.

import { concat } from "../../compiler/ir/assemble.ts";
import { broadcastTo, fill } from "../../compiler/ir/map.ts";
import { product } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import {
  broadcastShapes,
  elementCount,
  isKnown,
  normalizeAxis,
  shapesAgree,
  showShape,
  sizesAgree,
} from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { reshapeLike, sumToShapeOf } from "../gradient-support.ts";
import { requireRank } from "../shape-support.ts";

defineOp("Shape", {
  inputs: { input: "T" },
  outputs: { output: "out_type" },
  attrs: { T: attr.type(), out_type: attr.type(INDICES, "int32") },
  shapeInputs: ["input"],
  shape: ({ input }) => [input.rank],
  foldSizes: ({ input }) => input.shape,
  lower: ({ input }, { out_type }) =>
    concat([fill([0], 0, out_type), ...input.shape.map((size) => fill([1], size, out_type))], 0),
  grad: null,
});

defineOp("Reshape", {
  inputs: { tensor: "T", shape: "Tshape" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tshape: attr.type(INDICES, "int32") },
  hostInputs: ["shape"],
  shape: ({ tensor, shape }) => {
    requireRank("shape", shape, 0, 1);
    const sizes = shape.partialValues;
    const count = isKnown(tensor.rank) ? elementCount(tensor.shape) : Number.NaN;
    const result = sizes.map((size) =>
      size === -1 ? count / product(sizes.filter((other) => other > 0 || !isKnown(other))) : size,
    );
    if (!sizesAgree(elementCount(result), count) || result.some((size) => size % 1 > 0)) {
      throw invalidArgument(`cannot reshape ${showShape(tensor.shape)} to ${showShape(sizes)}.`);
    }
    return result;
  },
  foldSizes: ({ tensor }) => tensor.partialValues,
  lower: ({ tensor }) => tensor,
  grad: (dy, { tensor }) => ({ tensor: reshapeLike(dy, tensor) }),
});

defineOp("ExpandDims", {
  inputs: { input: "T", dim: "Tdim" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tdim: attr.type(INDICES, "int32") },
  hostInputs: ["dim"],
  shape: ({ input, dim }) => input.shape.toSpliced(normalizeAxis(dim.values[0], input.shape.length + 1), 0, 1),
  lower: ({ input }) => input,
  grad: (dy, { input }) => ({ input: reshapeLike(dy, input) }),
});

defineOp("BroadcastTo", {
  inputs: { input: "T", shape: "Tidx" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tidx: attr.type(INDICES, "int32") },
  hostInputs: ["shape"],
  shape: ({ input, shape }) => {
    const target = shape.partialValues;
    if (isKnown(input.rank) && !shapesAgree(broadcastShapes(input.shape, target), target)) {
      throw invalidArgument(`cannot broadcast ${showShape(input.shape)} to ${showShape(target)}.`);
    }
    return target;
  },
  lower: ({ input }, _, { shapes }) => broadcastTo(input, shapes[0]),
  grad: (dy, { input }) => ({ input: sumToShapeOf(dy, input) }),
});
