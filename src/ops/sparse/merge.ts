// Elementwise ops on two sparse tensors whose entries are in row-major order.

import { mapItems } from "../../core/arrays.ts";
import { dispatch } from "../../core/dispatch.ts";
import { isComplex, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { mergeShapes, type Shape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, type Named } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { rowAdder, type Slots, takeRows, vector, zeros } from "../host-elements.ts";
import { shapeOfRank } from "../shape-support.ts";
import {
  ABSENT,
  mergePoints,
  type Pairing,
  positionsAmong,
  readPoints,
  readShape,
  sparseResultShapes,
  sparseSizes,
  writePoints,
} from "./coordinates.ts";

const OPERANDS = {
  a_indices: "int64",
  a_values: "T",
  a_shape: "int64",
  b_indices: "int64",
  b_values: "T",
  b_shape: "int64",
};

function mergedShapes(inputs: Named<typeof OPERANDS, Operand>): Shape[] {
  const a = sparseSizes(inputs.a_indices, inputs.a_values, inputs.a_shape);
  const b = sparseSizes(inputs.b_indices, inputs.b_values, inputs.b_shape);
  const [rank] = mergeShapes([a.rank], [b.rank], "a_shape and b_shape");
  if (rank === 0) throw invalidArgument("the sparse tensors must have rank 1 or more.");
  return sparseResultShapes(rank);
}

/** TensorFlow holds indices to the shape in a maximum or a minimum, but not in a sum. */
function pairEntries(inputs: Named<typeof OPERANDS, HostTensor>, { checksBounds = false } = {}): Pairing[] {
  const { a_indices, a_shape, b_indices, b_shape } = inputs;
  const shape = mergeShapes(readShape(a_shape), readShape(b_shape), "the sparse tensors");
  const bounds = checksBounds ? shape : undefined;
  return mergePoints(readPoints(a_indices, bounds), readPoints(b_indices, bounds));
}

const pointsOf = (pairs: readonly Pairing[]) => mapItems(pairs, ({ point }) => point);

defineOp("SparseAdd", {
  inputs: { ...OPERANDS, thresh: "Treal" },
  outputs: { sum_indices: "int64", sum_values: "T", sum_shape: "int64" },
  attrs: { T: attr.type(NUMBERS), Treal: attr.type(REALS) },
  shape: (inputs) => {
    shapeOfRank("thresh", inputs.thresh, 0);
    return mergedShapes(inputs);
  },
  host: (inputs, { T }) => {
    const pairs = pairEntries(inputs);
    const addPairs = (chosen: readonly Pairing[]) => {
      const sums = zeros(T, [chosen.length]);
      const [addLeft, addRight] = [rowAdder(sums, inputs.a_values), rowAdder(sums, inputs.b_values)];
      chosen.forEach(({ left, right }, to) => {
        if (left !== ABSENT) addLeft(to, left);
        if (right !== ABSENT) addRight(to, right);
      });
      return sums;
    };
    const sums = addPairs(pairs).data as Slots<number>;
    const magnitudeAt = (at: number): number =>
      isComplex(T) ? Math.hypot(sums[2 * at], sums[2 * at + 1]) : Math.abs(Number(sums[at]));
    // Only a sum of two entries is held against the threshold.
    const [threshold] = inputs.thresh.values;
    const kept = pairs.filter(
      ({ left, right }, at) => left === ABSENT || right === ABSENT || magnitudeAt(at) >= threshold,
    );
    return [writePoints(pointsOf(kept), inputs.a_shape.size), addPairs(kept), inputs.a_shape];
  },
  grad: ([, dy], { a_indices, b_indices }, { outputs }) => {
    const [a_values, b_values] = dy ? dispatch("SparseAddGrad", [dy, a_indices, b_indices, outputs.sum_indices]) : [];
    return { a_values, b_values };
  },
});

defineOp("SparseAddGrad", {
  inputs: { backprop_val_grad: "T", a_indices: "int64", b_indices: "int64", sum_indices: "int64" },
  outputs: { a_val_grad: "T", b_val_grad: "T" },
  attrs: { T: attr.type(NUMBERS) },
  shape: ({ backprop_val_grad, a_indices, b_indices, sum_indices }) => {
    const { rank } = sparseSizes(sum_indices, backprop_val_grad);
    return [a_indices, b_indices].map((indices) => {
      const own = sparseSizes(indices);
      mergeShapes([own.rank], [rank], "the indices of a term and of the sum");
      return [own.count];
    });
  },
  host: ({ backprop_val_grad, a_indices, b_indices, sum_indices }) => {
    const pairs = mergePoints(readPoints(a_indices), readPoints(b_indices));
    const positions = positionsAmong(pointsOf(pairs), readPoints(sum_indices));
    return (["left", "right"] as const).map((side) => {
      const own = positions.filter((_, at) => pairs[at][side] !== ABSENT);
      return takeRows(backprop_val_grad, own);
    });
  },
});

type Real = number | bigint;

function defineExtremum(name: string, prefersSecond: (first: Real, second: Real) => boolean): void {
  defineOp(name, {
    inputs: OPERANDS,
    outputs: { output_indices: "int64", output_values: "T" },
    attrs: { T: attr.type(REALS) },
    shape: (inputs) => mergedShapes(inputs).slice(0, 2),
    host: (inputs) => {
      const pairs = pairEntries(inputs, { checksBounds: true });
      const values = mapItems(pairs, ({ left, right }) => {
        const [first, second] = [inputs.a_values.data[left] ?? 0, inputs.b_values.data[right] ?? 0];
        return prefersSecond(first, second) || Number.isNaN(second) ? second : first;
      });
      return [writePoints(pointsOf(pairs), inputs.a_shape.size), vector(values)];
    },
    grad: null,
  });
}

defineExtremum("SparseSparseMaximum", (first, second) => second > first);
defineExtremum("SparseSparseMinimum", (first, second) => second < first);
