// Ops that move or repeat elements along axes: transposing, reversing, rolling and tiling.

import { concat } from "../../compiler/ir/assemble.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { broadcastTo, fill, map, rearrange, toIndex, transpose } from "../../compiler/ir/map.ts";
import { and, cast, conjugate, equal, isWithin, less, select, sub } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { range, times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES, NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, mergeShapes, normalizeAxis, type Shape, showShape, UNKNOWN } from "../../core/shape.ts";
import { isBelow, minus, plus, scaled } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { dimsOf, shapeOf, valuesOf } from "../gradient-support.ts";
import { requireRank, requireShape, vectorValues } from "../shape-support.ts";
import { scatterRows } from "./scatter-lowering.ts";
import { partAlong, withShapeOf } from "./support.ts";

/** Turns axes that may count from the end into ones that do not. Unknown ones stay NaN. */
function distinctAxes(name: string, given: readonly number[], rank: number): number[] {
  const axes = given.map((axis) => (isKnown(axis) ? normalizeAxis(axis, rank, name) : axis));
  const repeated = axes.find((axis, at) => isKnown(axis) && axes.indexOf(axis) !== at);
  if (repeated !== undefined) throw invalidArgument(`${name} ${showShape(given)} names axis ${repeated} twice.`);
  return axes;
}

function permutationOf(x: Operand, perm: Operand): number[] {
  requireShape("perm", perm, [x.rank]);
  return distinctAxes("perm", perm.partialValues, perm.shape[0]);
}

export function invertPermutation(perm: readonly number[]): number[] {
  return perm.map((_, axis) => perm.indexOf(axis));
}

function inverseOf(perm: Tensor): Tensor {
  if (perm.isSymbolic) return call("InvertPermutation", [perm]);
  const axes = valuesOf(perm);
  return toIntegers(invertPermutation(distinctAxes("perm", axes, axes.length)));
}

for (const name of ["Transpose", "ConjugateTranspose"]) {
  defineOp(name, {
    inputs: { x: "T", perm: "Tperm" },
    outputs: { y: "T" },
    attrs: { T: attr.type(), Tperm: attr.type(INDICES, "int32") },
    hostInputs: ["perm"],
    linear: name === "Transpose",
    takesOpenSizes: true,
    shape: ({ x, perm }) => permutationOf(x, perm).map((axis) => (isKnown(x.rank + axis) ? x.shape[axis] : UNKNOWN)),
    lower: ({ x, perm }) => {
      const moved = transpose(x, permutationOf(x, perm));
      return name === "Transpose" ? moved : map(moved.shape, (index) => conjugate(moved.at(index)), x.dtype);
    },
    grad: (dy, { perm }) => ({ x: call(name, [dy, inverseOf(perm)]) }),
  });
}

defineOp("InvertPermutation", {
  inputs: { x: "T" },
  outputs: { y: "T" },
  attrs: { T: attr.type(INDICES, "int32") },
  shape: ({ x }) => requireRank("x", x, 1),
  lower: ({ x }, _, lowerer) => {
    const positions = map(x.shape, ([at]) => cast(at, "int32"));
    const targetOf = (at: Index) => ({ row: toIndex(x.at([at]), x.size) });
    const inverse = scatterRows(fill(x.shape, 0, "int32"), x.size, targetOf, positions, (_, position) => position);
    // Of two equal elements, only the later finds its own position in the inverse.
    lowerer.require(
      x,
      (element, [at]) => and(isWithin(element, x.size), equal(inverse.at([toIndex(element, x.size)]), at)),
      saying`x[${AT}] = ${ELEMENT} is repeated or not in [0, ${x.size}).`,
    );
    return inverse;
  },
  grad: null,
});

function reverse(x: Value, isReversed: (axis: number) => boolean): Value {
  return rearrange(x, x.shape, (index) =>
    index.map((coordinate, axis) => (isReversed(axis) ? coordinate.mul(-1).add(minus(x.shape[axis], 1)) : coordinate)),
  );
}

const REVERSIBLE = attr.type([...NUMBERS, "bool", "string"]);

defineOp("ReverseV2", {
  inputs: { tensor: "T", axis: "Tidx" },
  outputs: { output: "T" },
  attrs: { Tidx: attr.type(INDICES, "int32"), T: REVERSIBLE },
  hostInputs: ["axis"],
  takesOpenSizes: true,
  shape: ({ tensor: { shape }, axis }) => {
    // TensorFlow returns a scalar without looking at the axes.
    if (shape.length > 0) distinctAxes("axis", vectorValues("axis", axis), shape.length);
    return shape;
  },
  lower: ({ tensor, axis }) =>
    reverse(tensor, (at) => axis.values.includes(at) || axis.values.includes(at - tensor.rank)),
  grad: (dy, { axis }) => ({ tensor: call("ReverseV2", [dy, axis]) }),
});

defineOp("Reverse", {
  inputs: { tensor: "T", dims: "bool" },
  outputs: { output: "T" },
  attrs: { T: REVERSIBLE },
  hostInputs: ["dims"],
  takesOpenSizes: true,
  shape: ({ tensor, dims }) => {
    requireShape("dims", dims, [tensor.rank]);
    return tensor.shape;
  },
  lower: ({ tensor, dims }) => reverse(tensor, (axis) => dims.values[axis] !== 0),
  grad: (dy, { dims }) => ({ tensor: call("Reverse", [dy, dims]) }),
});

defineOp("ReverseSequence", {
  inputs: { input: "T", seq_lengths: "Tlen" },
  outputs: { output: "T" },
  attrs: { seq_dim: attr.int(), batch_dim: attr.int(0), T: attr.type(), Tlen: attr.type(INDICES, "int64") },
  takesOpenSizes: true,
  shape: ({ input: { shape }, seq_lengths }, { seq_dim, batch_dim }) => {
    if (seq_dim === batch_dim || [seq_dim, batch_dim].some((axis) => axis < 0 || axis >= shape.length)) {
      throw invalidArgument(`seq_dim ${seq_dim} and batch_dim ${batch_dim} must be two axes of ${showShape(shape)}.`);
    }
    requireShape("seq_lengths", seq_lengths, [shape[batch_dim]]);
    return shape;
  },
  lower: ({ input, seq_lengths }, { seq_dim, batch_dim }, lowerer) => {
    const longest = input.shape[seq_dim];
    lowerer.require(
      seq_lengths,
      (length) => isWithin(length, plus(longest, 1)),
      saying`seq_lengths[${AT}] = ${ELEMENT} is not in [0, ${longest}].`,
    );
    return rearrange(input, input.shape, (index) => {
      const [step, length] = [index[seq_dim], cast(seq_lengths.at([index[batch_dim]]), "int32")];
      return index.with(seq_dim, toIndex(select(less(step, length), sub(length, step.add(1)), step), longest));
    });
  },
  grad: (dy, { seq_lengths }, { attrs: { seq_dim, batch_dim } }) => ({
    input: call("ReverseSequence", [dy, seq_lengths], { seq_dim, batch_dim }),
  }),
});

/** Two contiguous copies, which are faster than a remainder in every index. */
function roll(x: Value, axis: number, shift: number): Value {
  const size = x.shape[axis];
  const wrapped = ((shift % size) + size) % size;
  if (x.size === 0 || wrapped === 0) return x;
  return concat([partAlong(x, axis, size - wrapped, wrapped), partAlong(x, axis, 0, size - wrapped)], axis);
}

defineOp("Roll", {
  inputs: { input: "T", shift: "Tshift", axis: "Taxis" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tshift: attr.type(INDICES), Taxis: attr.type(INDICES) },
  hostInputs: ["shift", "axis"],
  shape: ({ input, shift, axis }) => {
    const shape = requireRank("input", input, 1, Infinity);
    mergeShapes(requireRank("shift", shift, 0, 1), axis.shape, "shift and axis");
    for (const one of axis.partialValues.filter(isKnown)) normalizeAxis(one, shape.length);
    return shape;
  },
  lower: ({ input, shift, axis }) => {
    const [shifts, totals] = [shift.values, input.shape.map(() => 0)];
    axis.values.forEach((one, at) => {
      totals[normalizeAxis(one, input.rank)] += shifts[at];
    });
    return totals.reduce((x, total, along) => roll(x, along, total), input);
  },
  grad: (dy, { shift, axis }) => ({ input: call("Roll", [dy, shift.neg(), axis]) }),
});

const interleave = (outer: Shape, inner: Shape): Shape => outer.flatMap((size, axis) => [size, inner[axis]]);

defineOp("Tile", {
  inputs: { input: "T", multiples: "Tmultiples" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Tmultiples: attr.type(INDICES, "int32") },
  hostInputs: ["multiples"],
  takesOpenSizes: true,
  shape: ({ input, multiples }) => {
    requireShape("multiples", multiples, [input.rank]);
    const counts = multiples.partialValues;
    if (counts.some((count) => isBelow(count, 0)))
      throw invalidArgument(`multiples ${showShape(counts)} has a negative one.`);
    return counts.map((count, axis) => (isKnown(input.rank) ? scaled(count, input.shape[axis]) : UNKNOWN));
  },
  lower: ({ input, multiples }) => {
    const ones = times(input.rank, () => 1);
    return broadcastTo(input.reshape(interleave(ones, input.shape)), interleave(multiples.values, input.shape));
  },
  grad: (dy, { input, multiples }) => {
    const interleaved = call("Pack", [multiples.cast("int32"), shapeOf(input)], { axis: 1 }).reshape([-1]);
    const axis = range(0, dimsOf(input).length).map((at) => 2 * at);
    return { input: withShapeOf(dy.reshape(interleaved).sum({ axis }), input) };
  },
});
