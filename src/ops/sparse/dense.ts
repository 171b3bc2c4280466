// Ops between sparse and dense tensors. Their output shapes do not depend on the entries, so they are lowered.

import { update } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { broadcastTo, fill, map, slice, toIndex } from "../../compiler/ir/map.ts";
import { add, conjugate, constant, div, equal, isWithin, less, mul, notEqual, select } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES, isInteger, NUMBERS, widenedHalf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import {
  broadcastShapes,
  checkSizes,
  mergeShapes,
  type Shape,
  shapesAgree,
  showShape,
  sizesAgree,
} from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { conj, sumToShapeOf } from "../gradient-support.ts";
import { requireRank, shapeOfRank } from "../shape-support.ts";
import { sparseSizes } from "./coordinates.ts";
import { denseAtEntries, numberedLike, sumByNumber } from "./routing.ts";

function requireWithin(lowerer: Lowerer, indices: Value, shape: Shape): void {
  shape.forEach((size, axis) => {
    lowerer.require(
      slice(indices, [0, axis], [indices.shape[0], 1]).reshape([indices.shape[0]]),
      (at) => isWithin(at, size),
      saying`indices[${AT}, ${axis}] is ${ELEMENT}, which is outside shape ${showShape(shape)}.`,
    );
  });
}

/** The coordinates of an entry on its last axes, which have the sizes in `shape`. */
function pointAt(indices: Value, entry: Index, shape: Shape): Index[] {
  const skipped = indices.shape[1] - shape.length;
  return shape.map((size, axis) => toIndex(indices.at([entry, skipped + axis]), size));
}

function requireRowMajorOrder(lowerer: Lowerer, indices: Value, shape: Shape): void {
  const risesAfter = ([entry]: Index[]): Expr =>
    shape.reduceRight(
      (risesLater, _, axis) => {
        const [own, next] = [indices.at([entry, axis]), indices.at([entry.add(1), axis])];
        return select(equal(own, next), risesLater, less(own, next));
      },
      constant(false, "bool"),
    );
  lowerer.require(
    map([Math.max(indices.shape[0] - 1, 0)], risesAfter),
    (rises) => rises,
    saying`the entry after indices[${AT}] is repeated or out of order. SparseReorder sorts the entries.`,
  );
}

defineOp("SparseToDense", {
  inputs: { sparse_indices: "Tindices", output_shape: "Tindices", sparse_values: "T", default_value: "T" },
  outputs: { dense: "T" },
  attrs: { validate_indices: attr.bool(true), T: attr.type(), Tindices: attr.type(INDICES) },
  hostInputs: ["output_shape"],
  shape: ({ sparse_indices, output_shape, sparse_values, default_value }) => {
    shapeOfRank("default_value", default_value, 0);
    const [count = 1, rank = 1] = requireRank("sparse_indices", sparse_indices, 0, 2);
    if (!shapesAgree(shapeOfRank("output_shape", output_shape, 1), [rank])) {
      throw invalidArgument(`the indices are of rank ${rank}, but output_shape has ${output_shape.shape[0]} sizes.`);
    }
    if (sparse_values.rank > 0 && !shapesAgree(sparse_values.shape, [count])) {
      throw invalidArgument(
        `there are ${count} indices, but sparse_values has shape ${showShape(sparse_values.shape)}.`,
      );
    }
    return output_shape.partialValues;
  },
  lower: ({ sparse_indices, sparse_values, default_value }, { validate_indices }, lowerer) => {
    const [[shape], [count = 1]] = [lowerer.shapes, sparse_indices.shape];
    const indices = sparse_indices.reshape([count, shape.length]);
    requireWithin(lowerer, indices, shape);
    if (validate_indices) requireRowMajorOrder(lowerer, indices, shape);
    return update(broadcastTo(default_value, shape), [count], [0], ([entry]) => ({
      at: pointAt(indices, entry, shape),
      value: sparse_values.broadcastAt([entry]),
    }));
  },
  grad: (dy, { sparse_indices, sparse_values }) => {
    const indices = sparse_indices.rank === 2 ? sparse_indices : sparse_indices.reshape([-1, 1]);
    const atEntries = call("GatherNd", [dy, indices]);
    return {
      sparse_values: () => sumToShapeOf(atEntries, sparse_values),
      default_value: () => dy.sum().sub(atEntries.sum()),
    };
  },
});

defineOp("SparseTensorDenseAdd", {
  inputs: { a_indices: "Tindices", a_values: "T", a_shape: "Tindices", b: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(NUMBERS), Tindices: attr.type(INDICES) },
  hostInputs: ["a_shape"],
  shape: ({ a_indices, a_values, a_shape, b }) => {
    const { rank } = sparseSizes(a_indices, a_values, a_shape);
    if (rank === 0) throw invalidArgument("the sparse tensor must have rank 1 or more.");
    return Number.isNaN(rank) ? b.shape : mergeShapes(a_shape.partialValues, b.shape, "a and b");
  },
  lower: ({ a_indices, a_values, b }, _, lowerer) => {
    requireWithin(lowerer, a_indices, b.shape);
    return update(b, a_values.shape, [0], ([entry], sum) => {
      const at = pointAt(a_indices, entry, b.shape);
      return { at, value: add(sum.at(at), a_values.at([entry])) };
    });
  },
  grad: (dy, { a_indices }) => ({ a_values: () => call("GatherNd", [dy, a_indices]), b: dy }),
});

const transposedIf = <T>(isTransposed: boolean, pair: readonly T[]): readonly T[] =>
  isTransposed ? pair.toReversed() : pair;

const gather = (x: Tensor, indices: Tensor, axis: number): Tensor => call("GatherV2", [x, indices, toIntegers(axis)]);

defineOp("SparseTensorDenseMatMul", {
  inputs: { a_indices: "Tindices", a_values: "T", a_shape: "int64", b: "T" },
  outputs: { product: "T" },
  attrs: {
    T: attr.type(NUMBERS),
    Tindices: attr.type(INDICES, "int64"),
    adjoint_a: attr.bool(false),
    adjoint_b: attr.bool(false),
  },
  hostInputs: ["a_shape"],
  costly: true,
  shape: ({ a_indices, a_values, a_shape, b }, { adjoint_a, adjoint_b }) => {
    const { rank } = sparseSizes(a_indices, a_values, a_shape);
    if (!sizesAgree(rank, 2)) throw invalidArgument(`a must be a matrix, but has rank ${rank}.`);
    const [rows, inner] = transposedIf(adjoint_a, checkSizes(a_shape.partialValues));
    const [depth, columns] = transposedIf(adjoint_b, shapeOfRank("b", b, 2));
    if (!sizesAgree(inner, depth)) {
      throw invalidArgument(`cannot multiply ${showShape([rows, inner])} by ${showShape([depth, columns])}.`);
    }
    return [rows, columns];
  },
  lower: ({ a_indices, a_values, a_shape, b }, { T, adjoint_a, adjoint_b }, lowerer) => {
    const [shape] = lowerer.shapes;
    requireWithin(lowerer, a_indices, a_shape.values);
    const start = fill(shape, 0, widenedHalf(T));
    return update(start, [a_values.size, shape[1]], [0], ([entry, column], sum) => {
      const [row, inner] = transposedIf(adjoint_a, pointAt(a_indices, entry, a_shape.values));
      const [left, right] = [a_values.at([entry]), b.at(transposedIf(adjoint_b, [inner, column]))];
      const term = mul(adjoint_a ? conjugate(left) : left, adjoint_b ? conjugate(right) : right);
      return { at: [row, column], value: add(sum.at([row, column]), term) };
    });
  },
  grad: (dy, { a_indices, a_values, a_shape, b }, { attrs: { adjoint_a, adjoint_b } }) => ({
    a_values: () => {
      const coordinates = [0, 1].map((axis) => gather(a_indices, toIntegers(axis), 1));
      const [rows, inner] = transposedIf(adjoint_a, coordinates);
      const rowsOfB = adjoint_b ? gather(b, inner, 1).transpose([1, 0]) : conj(gather(b, inner, 0));
      const dots = gather(dy, rows, 0).mul(rowsOfB).sum({ axis: 1 });
      return adjoint_a ? conj(dots) : dots;
    },
    b: () => {
      const product = call("SparseTensorDenseMatMul", [a_indices, a_values, a_shape, dy], { adjoint_a: !adjoint_a });
      return adjoint_b ? conj(product.transpose([1, 0])) : product;
    },
  }),
});

/** The gradients for the sparse values and for the dense elements that they met. */
type CwiseGradient = (dy: Tensor, values: Tensor, met: Tensor) => readonly [Tensor, Tensor];

function defineCwise(name: string, combine: (value: Expr, met: Expr) => Expr, gradient: CwiseGradient): void {
  defineOp(name, {
    inputs: { sp_indices: "int64", sp_values: "T", sp_shape: "int64", dense: "T" },
    outputs: { output: "T" },
    attrs: { T: attr.type(NUMBERS) },
    hostInputs: ["sp_shape"],
    shape: ({ sp_indices, sp_values, sp_shape }) => [sparseSizes(sp_indices, sp_values, sp_shape).count],
    lower: ({ sp_indices, sp_values, sp_shape, dense }, { T }, lowerer) => {
      const shape = checkSizes(sp_shape.values);
      if (!shapesAgree(broadcastShapes(shape, dense.shape), shape)) {
        throw invalidArgument(`cannot broadcast dense ${showShape(dense.shape)} to the sparse ${showShape(shape)}.`);
      }
      requireWithin(lowerer, sp_indices, shape);
      // An index is clamped to its axis, which is all that broadcasting asks of an axis of size 1.
      const met = map(sp_values.shape, ([entry]) => dense.at(pointAt(sp_indices, entry, dense.shape)), T);
      if (combine === div && isInteger(T)) {
        lowerer.require(met, (divisor) => notEqual(divisor, 0), saying`integer division by zero.`);
      }
      return map(sp_values.shape, (entry) => combine(sp_values.at(entry), met.at(entry)));
    },
    grad: (dy, { sp_indices, sp_values, sp_shape, dense }) => {
      const atEntries = (x: Tensor): Tensor => denseAtEntries(sp_indices, sp_values, sp_shape, x);
      const [ofValues, ofMet] = gradient(dy, sp_values, atEntries(dense));
      return { sp_values: ofValues, dense: () => sumByNumber(ofMet, atEntries(numberedLike(dense)), dense) };
    },
  });
}

defineCwise("SparseDenseCwiseAdd", add, (dy) => [dy, dy]);
defineCwise("SparseDenseCwiseMul", mul, (dy, values, met) => [dy.mul(met), dy.mul(values)]);
defineCwise("SparseDenseCwiseDiv", div, (dy, values, met) => [dy.div(met), dy.mul(values.neg().div(met.square()))]);
