// Joining tensors along an axis, and taking them apart again. Each is the other's gradient.

import { concat } from "../../compiler/ir/assemble.ts";
import { slice } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { times, total } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import {
  checkSizes,
  isKnown,
  mergeShapes,
  normalizeAxis,
  type Shape,
  shapesAgree,
  showShape,
  sizesAgree,
  UNKNOWN,
  unknownShape,
} from "../../core/shape.ts";
import { floorDiv, isBelow, minus, plus, scaled } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { sizeOf, valuesOf } from "../gradient-support.ts";
import { requireRank, scalarValue, soleValue, vectorValues } from "../shape-support.ts";
import { withZeros } from "./support.ts";

/** The shapes of tensors that have one rank. It is enough that tracing knows the rank of one. */
function shapesOfOneRank(values: readonly Operand[]): Shape[] {
  const rank = (values.find((x) => isKnown(x.rank)) ?? values[0]).shape.length;
  return values.map((x) => (isKnown(x.rank) ? x.shape : unknownShape(rank)));
}

function joinedShape(shapes: readonly Shape[], given: number): Shape {
  const rank = shapes[0].length;
  if (rank === 0) throw invalidArgument("scalars cannot be concatenated. Stack them instead.");
  if (!isKnown(given)) return unknownShape(rank);
  const axis = normalizeAxis(given, rank);
  return shapes.reduce((joined, shape, at) => {
    if (shape.length !== rank || !shapesAgree(joined.with(axis, UNKNOWN), shape)) {
      throw invalidArgument(
        `the shapes must match except along axis ${axis}, but the first is ${showShape(shapes[0])} ` +
          `and the one at ${at} is ${showShape(shape)}.`,
      );
    }
    return joined.map((size, other) => {
      if (other === axis) return plus(size, shape[axis]);
      return isKnown(size) ? size : shape[other];
    });
  });
}

function concatShape(values: readonly Operand[], axis: Operand): Shape {
  requireRank("axis", axis, 0, 1);
  return joinedShape(shapesOfOneRank(values), soleValue("axis", axis));
}

const axisIn = (axis: Operand, x: Operand): number => normalizeAxis(soleValue("axis", axis), x.shape.length);

function concatGradient(dy: Tensor, values: readonly Tensor[], axisInput: Tensor): Tensor[] {
  const [axis] = valuesOf(axisInput);
  const sizes = toIntegers(values.map((x) => sizeOf(x, axis)));
  return dispatch("SplitV", [dy, sizes, toIntegers(axis)], { num_split: values.length });
}

function concatenated(values: readonly Operand[]): number[] | undefined {
  return values.every((x) => x.rank === 1) ? values.flatMap((x) => x.partialValues) : undefined;
}

defineOp("ConcatV2", {
  inputs: { values: listOf("T", "N"), axis: "Tidx" },
  outputs: { output: "T" },
  attrs: { N: attr.intAtLeast(2), T: attr.type(), Tidx: attr.type(INDICES, "int32") },
  hostInputs: ["axis"],
  takesOpenSizes: true,
  shape: ({ values, axis }) => concatShape(values, axis),
  foldSizes: ({ values }) => concatenated(values),
  lower: ({ values, axis }) => concat(values, axisIn(axis, values[0])),
  grad: (dy, { values, axis }) => ({ values: concatGradient(dy, values, axis) }),
});

defineOp("Concat", {
  inputs: { concat_dim: "int32", values: listOf("T", "N") },
  outputs: { output: "T" },
  attrs: { N: attr.intAtLeast(2), T: attr.type() },
  hostInputs: ["concat_dim"],
  takesOpenSizes: true,
  shape: ({ values, concat_dim }) => concatShape(values, concat_dim),
  foldSizes: ({ values }) => concatenated(values),
  lower: ({ values, concat_dim }) => concat(values, axisIn(concat_dim, values[0])),
  grad: (dy, { values, concat_dim }) => ({ values: concatGradient(dy, values, concat_dim) }),
});

/** Where each of some shapes starts when they are laid one after another along an axis. */
function offsetsOf(shapes: readonly Shape[], axis: number): Shape[] {
  let end = 0;
  return shapes.map((shape) => {
    const start = shape.map((_, at) => (at === axis ? end : 0));
    end = plus(end, shape[axis]);
    return start;
  });
}

defineOp("ConcatOffset", {
  inputs: { concat_dim: "int32", shape: listOf("shape_type", "N") },
  outputs: { offset: listOf("shape_type", "N") },
  attrs: { N: attr.intAtLeast(2), shape_type: attr.type(INDICES, "int32") },
  shape: ({ shape }) => shape.map((sizes) => requireRank("shape", sizes, 1)),
  host: ({ concat_dim, shape }) => {
    const shapes = shape.map((sizes) => checkSizes(sizes.values));
    const axis = scalarValue("concat_dim", concat_dim);
    const rank = joinedShape(shapes, axis).length;
    return offsetsOf(shapes, normalizeAxis(axis, rank)).map((data) => ({ shape: [rank], data }));
  },
  grad: null,
});

defineOp("Pack", {
  inputs: { values: listOf("T", "N") },
  outputs: { output: "T" },
  attrs: { N: attr.intAtLeast(1), T: attr.type(), axis: attr.int(0) },
  takesOpenSizes: true,
  shape: ({ values }, { axis }) => {
    const shape = shapesOfOneRank(values).reduce((a, b) => mergeShapes(a, b, "all values"));
    return shape.toSpliced(normalizeAxis(axis, shape.length + 1), 0, values.length);
  },
  foldSizes: ({ values }, { axis }) =>
    axis === 0 || values[0].rank === 0 ? values.flatMap((x) => x.partialValues) : undefined,
  lower: ({ values }, attrs) => {
    const axis = normalizeAxis(attrs.axis, values[0].rank + 1);
    const expanded = values.map((x) => x.reshape(x.shape.toSpliced(axis, 0, 1)));
    return concat(expanded, axis);
  },
  grad: (dy, _, { attrs }) => ({ values: dispatch("Unpack", [dy], { num: attrs.N, axis: attrs.axis }) }),
});

function split(x: Value, shapes: readonly Shape[], axis: number): Value[] {
  return offsetsOf(shapes, axis).map((start, at) => slice(x, start, shapes[at]));
}

defineOp("Unpack", {
  inputs: { value: "T" },
  outputs: { output: listOf("T", "num") },
  attrs: { num: attr.intAtLeast(0), T: attr.type(), axis: attr.int(0) },
  takesOpenSizes: true,
  shape: ({ value: { shape } }, { num, axis: given }) => {
    const axis = normalizeAxis(given, shape.length);
    if (!sizesAgree(shape[axis], num)) {
      throw invalidArgument(`axis ${axis} of ${showShape(shape)} does not have size ${num}.`);
    }
    return times(num, () => shape.toSpliced(axis, 1));
  },
  foldSizes: ({ value }, { num }) => (num === 1 ? value.partialValues : undefined),
  lower: ({ value }, attrs) => {
    const axis = normalizeAxis(attrs.axis, value.rank);
    const shapes = times(attrs.num, () => value.shape.with(axis, 1));
    return split(value, shapes, axis);
  },
  grad: (dy, _, { attrs, outputs }) => ({ value: call("Pack", withZeros(dy, outputs.output), { axis: attrs.axis }) }),
});

/** `sizesFor` is given the size of the axis, and gives those of the parts. */
function splitShapes(x: Operand, dim: Operand, count: number, sizesFor: (whole: number) => Shape): Shape[] {
  if (!isKnown(soleValue("split_dim", dim))) return times(count, () => unknownShape(x.shape.length));
  const axis = axisIn(dim, x);
  return sizesFor(x.shape[axis]).map((size) => x.shape.with(axis, size));
}

function splitGradient(dy: readonly (Tensor | null)[], outputs: readonly Tensor[], axis: Tensor): Tensor {
  const parts = withZeros(dy, outputs);
  return parts.length === 1 ? parts[0] : call("ConcatV2", [...parts, axis]);
}

defineOp("Split", {
  inputs: { split_dim: "int32", value: "T" },
  outputs: { output: listOf("T", "num_split") },
  attrs: { num_split: attr.intAtLeast(1), T: attr.type() },
  hostInputs: ["split_dim"],
  takesOpenSizes: true,
  shape: ({ split_dim, value }, { num_split }) => {
    requireRank("split_dim", split_dim, 0);
    return splitShapes(value, split_dim, num_split, (whole) => {
      const part = floorDiv(whole, num_split);
      if (sizesAgree(scaled(part, num_split), whole)) return times(num_split, () => part);
      throw invalidArgument(`a size of ${whole} does not split evenly in ${num_split}.`);
    });
  },
  lower: ({ split_dim, value }, _, { shapes }) => split(value, shapes, axisIn(split_dim, value)),
  grad: (dy, { split_dim }, { outputs }) => ({ value: splitGradient(dy, outputs.output, split_dim) }),
});

defineOp("SplitV", {
  inputs: { value: "T", size_splits: "Tlen", split_dim: "int32" },
  outputs: { output: listOf("T", "num_split") },
  attrs: { num_split: attr.intAtLeast(1), T: attr.type(), Tlen: attr.type(["int8", ...INDICES], "int64") },
  hostInputs: ["size_splits", "split_dim"],
  takesOpenSizes: true,
  shape: ({ value, size_splits, split_dim }, { num_split }) =>
    splitShapes(value, split_dim, num_split, (whole) => {
      const given = vectorValues("size_splits", size_splits);
      if (given.length !== num_split) {
        throw invalidArgument(`size_splits has ${given.length} sizes, but num_split is ${num_split}.`);
      }
      const open = given.indexOf(-1);
      const sizes = open < 0 ? given : given.with(open, minus(whole, total(given.toSpliced(open, 1))));
      if (sizes.some((size) => isBelow(size, 0)) || !sizesAgree(total(sizes), whole)) {
        throw invalidArgument(`cannot split a size of ${whole} into ${showShape(given)}. One size may be -1.`);
      }
      return sizes;
    }),
  lower: ({ split_dim, value }, _, { shapes }) => split(value, shapes, axisIn(split_dim, value)),
  grad: (dy, { split_dim }, { outputs }) => ({ value: splitGradient(dy, outputs.output, split_dim) }),
});
