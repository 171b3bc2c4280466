// Matrix products. Transposes and broadcasting only change the coordinates that the contraction reads.

import type { Index } from "../../compiler/ir/indexing.ts";
import { castTo } from "../../compiler/ir/map.ts";
import { conjugate } from "../../compiler/ir/math.ts";
import { contract } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, INDICES, INEXACT, UNSIGNED_INTEGERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { broadcastShapes, mergeShapes, type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrSpecs, type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { conj, sizeOf, sumToShapeOf } from "../gradient-support.ts";
import { requireRank, shapeOfRank } from "../shape-support.ts";
import { widened } from "./support.ts";

/** The rows and columns of the product of the last two axes. */
function productSizes(a: Shape, b: Shape, transposeA: boolean, transposeB: boolean): Shape {
  const [rows, depthOfA] = transposeA ? a.slice(-2).reverse() : a.slice(-2);
  const [depthOfB, columns] = transposeB ? b.slice(-2).reverse() : b.slice(-2);
  if (sizesAgree(depthOfA, depthOfB)) return [rows, columns];
  const show = (shape: Shape, transposed: boolean): string => showShape(shape) + (transposed ? " transposed" : "");
  throw invalidArgument(
    `${show(a, transposeA)} has ${depthOfA} columns, but ${show(b, transposeB)} has ${depthOfB} rows.`,
  );
}

function multiply(
  shape: Shape,
  operands: readonly [Value, Value],
  transposed: readonly [boolean, boolean],
  conjugatesTransposed: boolean,
): Value {
  const [a, b] = operands.map(widened);
  const depth = a.shape[a.rank - (transposed[0] ? 2 : 1)];
  return contract(shape, [depth], (index, [step]) => {
    const [row, column] = index.slice(-2);
    const element = (x: Value, isTransposed: boolean, i: Index, j: Index) => {
      const value = x.broadcastAt([...index.slice(0, -2), ...(isTransposed ? [j, i] : [i, j])]);
      return isTransposed && conjugatesTransposed ? conjugate(value) : value;
    };
    return [element(a, transposed[0], row, step), element(b, transposed[1], step, column)];
  });
}

type Product = (a: Tensor, b: Tensor, transposeA: boolean, transposeB: boolean) => Tensor;

const matMul: Product = (a, b, transpose_a, transpose_b) => call("MatMul", [a, b], { transpose_a, transpose_b });
const batchMatMul: Product = (x, y, adj_x, adj_y) => call("BatchMatMulV2", [x, y], { adj_x, adj_y });

function leftGradient(product: Product, dy: Tensor, b: Tensor, transposeA: boolean, transposeB: boolean): Tensor {
  return transposeA ? product(b, dy, transposeB, true) : product(dy, b, false, !transposeB);
}

function rightGradient(product: Product, dy: Tensor, a: Tensor, transposeA: boolean, transposeB: boolean): Tensor {
  return transposeB ? product(dy, a, true, transposeA) : product(a, dy, !transposeA, false);
}

defineOp("MatMul", {
  inputs: { a: "T", b: "T" },
  outputs: { product: "T" },
  attrs: {
    transpose_a: attr.bool(false),
    transpose_b: attr.bool(false),
    T: attr.type([...INEXACT, ...INDICES, ...UNSIGNED_INTEGERS]),
    grad_a: attr.bool(false),
    grad_b: attr.bool(false),
  },
  costly: true,
  takesOpenSizes: true,
  shape: ({ a, b }, { transpose_a, transpose_b }) =>
    productSizes(shapeOfRank("a", a, 2), shapeOfRank("b", b, 2), transpose_a, transpose_b),
  lower: ({ a, b }, { transpose_a, transpose_b }, { shapes }) =>
    multiply(shapes[0], [a, b], [transpose_a, transpose_b], false),
  grad: (dy, { a, b }, { attrs: { transpose_a, transpose_b } }) => ({
    a: () => leftGradient(matMul, dy, conj(b), transpose_a, transpose_b),
    b: () => rightGradient(matMul, dy, conj(a), transpose_a, transpose_b),
  }),
});

const ADJOINTS = {
  adj_x: attr.bool(false),
  adj_y: attr.bool(false),
  grad_x: attr.bool(false),
  grad_y: attr.bool(false),
};

type Adjoints = AttrValues<typeof ADJOINTS>;
type Pair<T> = { readonly x: T; readonly y: T };

function batchedGradients(dy: Tensor, { x, y }: Pair<Tensor>, { adj_x, adj_y }: Adjoints): Pair<() => Tensor> {
  const [a, b] = [x.cast(dy.dtype), y.cast(dy.dtype)];
  const ofY = (): Tensor => {
    const sharesOneMatrix = b.rank === 2 && a.rank !== null && !adj_x && !a.dims?.includes(0) && !b.dims?.includes(0);
    if (!sharesOneMatrix) return sumToShapeOf(rightGradient(batchMatMul, dy, a, adj_x, adj_y), y);
    // One product over the rows of the whole batch saves storing a gradient for each item.
    const asRows = (stack: Tensor): Tensor => stack.reshape([-1, sizeOf(stack, -1)]);
    return rightGradient(batchMatMul, asRows(dy), asRows(a), false, adj_y);
  };
  return {
    x: () => sumToShapeOf(leftGradient(batchMatMul, dy, b, adj_x, adj_y), x).cast(x.dtype),
    y: () => ofY().cast(y.dtype),
  };
}

/** @param dtypeAttrs T, or a dtype for each operand and one for the result, to which the operands are cast. */
function defineBatched(name: string, dtypeAttrs: AttrSpecs, joinBatches = broadcastShapes): void {
  const [ofX, ofY = ofX, ofOutput = ofX] = Object.keys(dtypeAttrs);
  defineOp(name, {
    inputs: { x: ofX, y: ofY },
    outputs: { output: ofOutput },
    attrs: { ...dtypeAttrs, ...ADJOINTS },
    costly: true,
    takesOpenSizes: true,
    shape: ({ x, y }, { adj_x, adj_y }) => {
      const [a, b] = [requireRank("x", x, 2, Infinity), requireRank("y", y, 2, Infinity)];
      return [...joinBatches(a.slice(0, -2), b.slice(0, -2)), ...productSizes(a, b, adj_x, adj_y)];
    },
    lower: ({ x, y }, { adj_x, adj_y }, { shapes: [shape], dtypes: [dtype] }) =>
      multiply(shape, [castTo(x, dtype), castTo(y, dtype)], [adj_x, adj_y], true),
    grad: (dy, inputs, { attrs }) => batchedGradients(dy, inputs, attrs),
  });
}

const WIDE_DTYPES: readonly DType[] = [...INEXACT, "int16", ...INDICES];
const MIXED_TYPE = attr.type([...WIDE_DTYPES, "uint8", "int8"]);
const matchBatches = (a: Shape, b: Shape): Shape => mergeShapes(a, b, "the batch axes of x and y");

defineBatched("BatchMatMul", { T: attr.type([...INEXACT, ...INDICES]) }, matchBatches);
defineBatched("BatchMatMulV2", { T: attr.type([...WIDE_DTYPES, ...UNSIGNED_INTEGERS]) });
defineBatched("BatchMatMulV3", { Ta: MIXED_TYPE, Tb: MIXED_TYPE, Tout: attr.type(WIDE_DTYPES) });
