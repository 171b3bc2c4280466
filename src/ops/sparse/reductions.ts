// Reductions and the softmax of a sparse tensor. They see only its entries: the zeros between them take no part.

import { flatMapItems, mapItems, total } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, normalizeAxis, type Shape, unknownShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, type Named } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { rowAdder, rowCopier, vector, type WritableResult, zeroSums } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import {
  flatPosition,
  type Group,
  groupEqualPoints,
  type Point,
  readPoints,
  readShape,
  sortedOrder,
  sparseResultShapes,
  sparseSizes,
  writePoints,
} from "./coordinates.ts";
import { countOf, denseAtEntries, numberedLike } from "./routing.ts";

const INPUTS = { input_indices: "int64", input_values: "T", input_shape: "int64", reduction_axes: "int32" };

/** Drops the reduced axes from a point or a shape, or with `keepDims` puts `filler` in their place. */
function reducer(axesInput: Operand, rank: number, keepDims: boolean): (point: Point, filler: number) => Point {
  requireRank("reduction_axes", axesInput, 0, 1);
  const axes = axesInput.values.map((axis) => normalizeAxis(axis, rank));
  return (point, filler) =>
    keepDims
      ? point.map((at, axis) => (axes.includes(axis) ? filler : at))
      : point.filter((_, axis) => !axes.includes(axis));
}

function reducedRank(inputs: Named<typeof INPUTS, Operand>, keepDims: boolean): number {
  const { rank } = sparseSizes(inputs.input_indices, inputs.input_values, inputs.input_shape);
  if (keepDims || !isKnown(rank)) return rank;
  return reducer(inputs.reduction_axes, rank, false)(unknownShape(rank), 1).length;
}

function groupEntries(inputs: Named<typeof INPUTS, HostTensor>, keepDims: boolean): { groups: Group[]; shape: Shape } {
  const shape = readShape(inputs.input_shape);
  const reduce = reducer(inputs.reduction_axes, shape.length, keepDims);
  const points = mapItems(readPoints(inputs.input_indices, shape), (point) => reduce(point, 0));
  return { groups: groupEqualPoints(points), shape: reduce(shape, 1) };
}

/** Gives a function that writes the combination of some entries to a position of `result`. */
type Combiner = (result: WritableResult, values: HostTensor) => (to: number, entries: readonly number[]) => void;

const sumOfEntries: Combiner = (result, values) => {
  const add = rowAdder(result, values);
  return (to, entries) => {
    for (const entry of entries) add(to, entry);
  };
};

const largestEntry: Combiner = (result, values) => {
  const [copy, { data }] = [rowCopier(result, values), values];
  const larger = (best: number, entry: number) =>
    data[entry] > data[best] || Number.isNaN(data[entry]) ? entry : best;
  return (to, entries) => copy(to, entries.reduce(larger));
};

function sumGradient(dy: Tensor, inputs: Named<typeof INPUTS, Tensor>): { input_values: Tensor } {
  const { input_indices, input_values, input_shape, reduction_axes } = inputs;
  const axes = call("FloorMod", [reduction_axes.reshape([-1, 1]), countOf(input_shape)]);
  const isReduced = axes.equal(numberedLike(input_shape)).any({ axis: 0 });
  const keptShape = call("SelectV2", [isReduced, toIntegers(1).cast("int64"), input_shape]);
  return { input_values: denseAtEntries(input_indices, input_values, input_shape, dy.reshape(keptShape)) };
}

function defineReduction(name: string, dtypes: readonly DType[], combiner: Combiner, grad?: typeof sumGradient): void {
  const attrs = { keep_dims: attr.bool(false), T: attr.type(dtypes) };
  defineOp(name, {
    inputs: INPUTS,
    outputs: { output: "T" },
    attrs,
    hostInputs: ["input_shape", "reduction_axes"],
    shape: (inputs, { keep_dims }) => {
      const { rank } = sparseSizes(inputs.input_indices, inputs.input_values, inputs.input_shape);
      return isKnown(rank)
        ? reducer(inputs.reduction_axes, rank, keep_dims)(inputs.input_shape.partialValues, 1)
        : null;
    },
    host: (inputs, { keep_dims, T }) => {
      const { groups, shape } = groupEntries(inputs, keep_dims);
      const result = zeroSums(T, shape);
      const combine = combiner(result, inputs.input_values);
      for (const { point, entries } of groups) combine(flatPosition(point, shape), entries);
      return result;
    },
    grad,
  });
  defineOp(`${name}Sparse`, {
    inputs: INPUTS,
    outputs: { output_indices: "int64", output_values: "T", output_shape: "int64" },
    attrs,
    hostInputs: ["reduction_axes"],
    shape: (inputs, { keep_dims }) => sparseResultShapes(reducedRank(inputs, keep_dims)),
    host: (inputs, { keep_dims, T }) => {
      const { groups, shape } = groupEntries(inputs, keep_dims);
      const values = zeroSums(T, [groups.length]);
      const combine = combiner(values, inputs.input_values);
      for (const [to, { entries }] of groups.entries()) combine(to, entries);
      const points = groups.map(({ point }) => point);
      return [writePoints(points, shape.length), values, vector(shape)];
    },
  });
}

defineReduction("SparseReduceSum", NUMBERS, sumOfEntries, sumGradient);
defineReduction("SparseReduceMax", REALS, largestEntry);

// The results are in row-major order, whatever the order of the entries.
defineOp("SparseSoftmax", {
  inputs: { sp_indices: "int64", sp_values: "T", sp_shape: "int64" },
  outputs: { output: "T" },
  attrs: { T: attr.type(["float16", "float32", "float64"]) },
  shape: ({ sp_indices, sp_values, sp_shape }) => {
    const { count, rank } = sparseSizes(sp_indices, sp_values, sp_shape);
    if (rank < 2) throw invalidArgument(`the sparse tensor must have rank 2 or more, but has rank ${rank}.`);
    return [count];
  },
  host: ({ sp_indices, sp_values }) => {
    const points = readPoints(sp_indices);
    const order = sortedOrder(points);
    const rows = groupEqualPoints(mapItems(order, (entry) => points[entry].slice(0, -1)));
    const probabilities = flatMapItems(rows, ({ entries }) => {
      const logits = entries.map((at) => sp_values.numbers[order[at]]);
      const largest = logits.reduce((a, b) => Math.max(a, b));
      const weights = logits.map((logit) => Math.exp(logit - largest));
      const sum = total(weights);
      return weights.map((weight) => weight / sum);
    });
    return vector(probabilities);
  },
  grad: (dy, { sp_indices, sp_shape }, { outputs: { output } }) => {
    const sums = call("SparseReduceSum", [sp_indices, output.mul(dy), sp_shape, toIntegers([-1])], { keep_dims: true });
    return { sp_values: call("SparseDenseCwiseAdd", [sp_indices, dy, sp_shape, sums.neg()]).mul(output) };
  },
});
