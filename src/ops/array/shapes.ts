// Ops that give, or only change, a tensor's shape.

import { broadcastTo } from "../../compiler/ir/map.ts";
import { product, range } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import {
  broadcastShapes,
  checkSizes,
  elementCount,
  isFullyKnown,
  isKnown,
  normalizeAxis,
  type Shape,
  shapesAgree,
  showShape,
  sizesAgree,
  UNKNOWN,
  unknownShape,
} from "../../core/shape.ts";
import { areEqual, floorDiv, isBelow } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { reshapeLike, sumToShapeOf } from "../gradient-support.ts";
import { requireRank, soleValue, vectorValues } from "../shape-support.ts";
import { countOf, integerConstant, integerVector } from "./support.ts";

defineOp("Shape", {
  inputs: { input: "T" },
  outputs: { output: "out_type" },
  attrs: { T: attr.type(), out_type: attr.type(INDICES, "int32") },
  shapeInputs: ["input"],
  takesOpenSizes: true,
  shape: ({ input }) => [input.rank],
  foldSizes: ({ input }) => input.shape,
  lower: ({ input }, { out_type }) => integerVector(input.shape, out_type),
  grad: null,
});

defineOp("ShapeN", {
  inputs: { input: listOf("T", "N") },
  outputs: { output: listOf("out_type", "N") },
  attrs: { N: attr.intAtLeast(1), T: attr.type(), out_type: attr.type(INDICES, "int32") },
  shapeInputs: ["input"],
  takesOpenSizes: true,
  shape: ({ input }) => input.map((x) => [x.rank]),
  lower: ({ input }, { out_type }) => input.map((x) => integerVector(x.shape, out_type)),
  grad: null,
});

defineOp("Rank", {
  inputs: { input: "T" },
  outputs: { output: "int32" },
  attrs: { T: attr.type() },
  shapeInputs: ["input"],
  takesOpenSizes: true,
  shape: () => [],
  foldSizes: ({ input }) => [input.rank],
  lower: ({ input }) => integerConstant([], input.rank, "int32"),
  grad: null,
});

defineOp("Size", {
  inputs: { input: "T" },
  outputs: { output: "out_type" },
  attrs: { T: attr.type(), out_type: attr.type(INDICES, "int32") },
  shapeInputs: ["input"],
  takesOpenSizes: true,
  shape: () => [],
  foldSizes: ({ input }) => [countOf(input)],
  lower: ({ input }, { out_type }) => integerConstant([], input.size, out_type),
  grad: null,
});

/** The size that -1 stands for. If the new shape has a zero, the zeros of both are set aside. */
function remainingSize(from: Shape, to: readonly number[]): number {
  const count = to.includes(0) ? product(from.filter((size) => size !== 0)) : elementCount(from);
  return floorDiv(count, product(to.filter((size) => size !== 0 && size !== -1)));
}

defineOp("Reshape", {
  inputs: { tensor: "T", shape: "Tshape" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tshape: attr.type(INDICES, "int32") },
  hostInputs: ["shape"],
  linear: true,
  takesOpenSizes: true,
  shape: ({ tensor, shape }) => {
    requireRank("shape", shape, 0, 1);
    const sizes = shape.partialValues;
    if (sizes.some((size) => isBelow(size, -1)) || sizes.indexOf(-1) !== sizes.lastIndexOf(-1)) {
      throw invalidArgument(`no size may be negative, except for one -1, but the shape is ${showShape(sizes)}.`);
    }
    const from = isKnown(tensor.rank) ? tensor.shape : [UNKNOWN];
    const result = sizes.map((size) => (size === -1 ? remainingSize(from, sizes) : size));
    if (!sizesAgree(elementCount(result), elementCount(from))) {
      throw invalidArgument(`cannot reshape ${showShape(from)} to ${showShape(sizes)}.`);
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
  takesOpenSizes: true,
  shape: ({ input, dim }) => {
    const [axis, rank] = [soleValue("dim", dim), input.shape.length + 1];
    return isKnown(axis) ? input.shape.toSpliced(normalizeAxis(axis, rank), 0, 1) : unknownShape(rank);
  },
  foldSizes: ({ input }) => input.partialValues,
  lower: ({ input }) => input,
  grad: (dy, { input }) => ({ input: reshapeLike(dy, input) }),
});

defineOp("Squeeze", {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), squeeze_dims: attr.ints([], 0) },
  takesOpenSizes: true,
  shape: ({ input: { shape } }, { squeeze_dims }) => {
    if (squeeze_dims.length === 0) return isFullyKnown(shape) ? shape.filter((size) => size !== 1) : null;
    const axes = squeeze_dims.map((axis) => normalizeAxis(axis, shape.length));
    const wide = axes.find((axis) => !sizesAgree(shape[axis], 1));
    if (wide !== undefined) throw invalidArgument(`cannot remove axis ${wide} of ${showShape(shape)}: it is not 1.`);
    return shape.filter((_, axis) => !axes.includes(axis));
  },
  foldSizes: ({ input }) => input.partialValues,
  lower: ({ input }) => input,
  grad: (dy, { input }) => ({ input: reshapeLike(dy, input) }),
});

defineOp("BroadcastTo", {
  inputs: { input: "T", shape: "Tidx" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tidx: attr.type(INDICES, "int32") },
  hostInputs: ["shape"],
  takesOpenSizes: true,
  shape: ({ input, shape }) => {
    const target = checkSizes(vectorValues("shape", shape));
    if (!isKnown(input.rank)) return target;
    const added = target.length - input.rank;
    if (added < 0 || !input.shape.every((size, axis) => size === 1 || sizesAgree(size, target[added + axis]))) {
      throw invalidArgument(`cannot broadcast ${showShape(input.shape)} to ${showShape(target)}.`);
    }
    return target.map((size, axis) => (isBelow(1, input.shape[axis - added] ?? 1) ? input.shape[axis - added] : size));
  },
  lower: ({ input }, _, { shapes }) => broadcastTo(input, shapes[0]),
  grad: (dy, { input }) => ({ input: sumToShapeOf(dy, input) }),
});

type ShapePair = { readonly s0: Operand; readonly s1: Operand };

function shapesIn({ s0, s1 }: ShapePair): Shape[] {
  return [checkSizes(vectorValues("s0", s0)), checkSizes(vectorValues("s1", s1))];
}

defineOp("BroadcastArgs", {
  inputs: { s0: "T", s1: "T" },
  outputs: { r0: "T" },
  attrs: { T: attr.type(INDICES, "int32") },
  hostInputs: ["s0", "s1"],
  takesOpenSizes: true,
  shape: (pair) => [broadcastShapes(...shapesIn(pair)).length],
  foldSizes: (pair) => broadcastShapes(...shapesIn(pair)),
  lower: (pair, { T }) => integerVector(broadcastShapes(...shapesIn(pair)), T),
});

/** For each shape, the axes of the broadcast result along which it has size 1. Equal shapes have none. */
function axesToSum(shapes: readonly Shape[]): number[][] {
  const rank = broadcastShapes(...shapes).length;
  if (shapesAgree(shapes[0], shapes[1])) return [[], []];
  return shapes.map((shape) => range(0, rank).filter((axis) => areEqual(shape[axis - rank + shape.length] ?? 1, 1)));
}

defineOp("BroadcastGradientArgs", {
  inputs: { s0: "T", s1: "T" },
  outputs: { r0: "T", r1: "T" },
  attrs: { T: attr.type(INDICES, "int32") },
  hostInputs: ["s0", "s1"],
  takesOpenSizes: true,
  shape: (pair) => {
    const shapes = shapesIn(pair);
    return axesToSum(shapes).map((axes) => [shapes.every(isFullyKnown) ? axes.length : UNKNOWN]);
  },
  lower: (pair, { T }) => axesToSum(shapesIn(pair)).map((axes) => integerVector(axes, T)),
  grad: null,
});
