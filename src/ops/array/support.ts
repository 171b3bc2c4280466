// What the array ops share: reading sizes that tracing may not know, making small constants, and cutting along an axis.

import { concat } from "../../compiler/ir/assemble.ts";
import { fill, rearrange, slice } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { type DType, integerRange } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, isFullyKnown, isKnown, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import { isBelow, minus, plus } from "../../core/size.ts";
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
  if (isBelow(Number(integerRange(dtype).max), value))
    throw invalidArgument(`${value} does not fit in ${dtype}. Ask for int64.`);
  return fill(shape, value, dtype);
}

export function integerVector(values: readonly number[], dtype: DType): Value {
  return concat([fill([0], 0, dtype), ...values.map((value) => integerConstant([1], value, dtype))], 0);
}

export const startAlong = (x: Value, axis: number, start: number): number[] => x.shape.map(() => 0).with(axis, start);

export function partAlong(x: Value, axis: number, start: number, length: number): Value {
  return slice(x, startAlong(x, axis, start), x.shape.with(axis, length));
}

/** A part along an axis, by default the whole, in reverse order. */
export function mirrored(x: Value, axis: number, start = 0, length = x.shape[axis]): Value {
  const last = minus(plus(start, length), 1);
  return rearrange(x, x.shape.with(axis, length), (index) => index.with(axis, index[axis].mul(-1).add(last)));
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

/** Indices in a dtype that every op takes. */
export const widened = (indices: Tensor): Tensor => (indices.dtype === "int64" ? indices : indices.cast("int32"));
