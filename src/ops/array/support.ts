// What the array ops share: reading sizes that tracing may not know, and making small constants.

import { concat } from "../../compiler/ir/assemble.ts";
import { fill } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { times } from "../../core/arrays.ts";
import { type TensorLike, toIntegers, toTensors } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, integerRange } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, isFullyKnown, isKnown, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { dimsOf, reshapeLike, sizeOf, zerosLike } from "../gradient-support.ts";

/** The shape of the part of `data` that each element of `ids` stands for. */
export function shapeAfterPrefix(dataName: string, data: Operand, idsName: string, ids: Operand): Shape {
  if (shapesAgree(data.shape.slice(0, ids.shape.length), ids.shape)) return data.shape.slice(ids.shape.length);
  throw invalidArgument(
    `the shape of ${dataName}, ${showShape(data.shape)}, must start with that of ${idsName}, ${showShape(ids.shape)}.`,
  );
}

/** NaN if any size, or the rank, is unknown. */
export const countOf = (x: Operand): number => (isKnown(x.rank) ? elementCount(x.shape) : Number.NaN);

export function integerConstant(shape: Shape, value: number, dtype: DType): Value {
  if (value > integerRange(dtype).max) throw invalidArgument(`${value} does not fit in ${dtype}. Ask for int64.`);
  return fill(shape, value, dtype);
}

export function integerVector(values: readonly number[], dtype: DType): Value {
  return concat([fill([0], 0, dtype), ...values.map((value) => integerConstant([1], value, dtype))], 0);
}

/** A size in a gradient rule: a number if it is known, and otherwise an int32 scalar. */
export type Size = number | Tensor;

export const sizesOf = (x: Tensor): Size[] => times(dimsOf(x).length, (axis) => sizeOf(x, axis));

export function productOf(sizes: readonly Size[]): Size {
  const multiply = (a: Size, b: Size): Size =>
    typeof a === "number" && typeof b === "number" ? a * b : toIntegers(a).mul(b);
  return sizes.reduce(multiply, 1);
}

/** Gives a gradient all that is known of its input's shape, which computed sizes lose while tracing. */
export function withShapeOf(gradient: Tensor, input: Tensor): Tensor {
  return isFullyKnown(gradient.dims) ? gradient : reshapeLike(gradient, input);
}

/** The gradients of several outputs, with zeros for those that were not used. */
export function withZeros(gradients: readonly (Tensor | null)[], outputs: readonly Tensor[]): Tensor[] {
  return gradients.map((gradient, at) => gradient ?? zerosLike(outputs[at]));
}

/** Picks from the two by a condition, and broadcasts all three. */
export function choose(condition: Tensor, ifTrue: TensorLike, ifFalse: TensorLike): Tensor {
  return call("SelectV2", [condition, ...toTensors([ifTrue, ifFalse])]);
}

/** Indices in a dtype that every op takes. */
export const widened = (indices: Tensor): Tensor => (indices.dtype === "int64" ? indices : indices.cast("int32"));
