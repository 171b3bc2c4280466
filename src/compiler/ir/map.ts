// The map primitive, and the common movements built on it.

import { range, sameItems } from "../../core/arrays.ts";
import { type DType, isComplex, realPartOf } from "../../core/dtype.ts";
import { broadcastShapes, type Shape } from "../../core/shape.ts";
import { larger, minus, smaller } from "../../core/size.ts";
import { indexFromData } from "./build.ts";
import { type Expr, isFloatType, isUnsignedType } from "./expr.ts";
import { Index, newCounter, positionOfLoops } from "./indexing.ts";
import { cast, constant, encode, equal, imagPart, less, max, min, realPart, select } from "./math.ts";
import { resultFor, Value } from "./value.ts";

function naturalDType(expr: Expr): DType {
  if (expr.kind === "complex") return expr.type === "float32" ? "complex64" : "complex128";
  return expr.type === "object" ? "string" : expr.type;
}

/** Computes each element from its coordinates. The dtype is by default the expression's own; another casts it. */
export function map(shape: Shape, element: (index: Index[]) => Expr, requestedDType?: DType): Value {
  const loops = shape.map(newCounter);
  const expr = element(loops.map(Index.of));
  const dtype = requestedDType ?? naturalDType(expr);
  let body = encode(realPart(expr), realPartOf(dtype));
  if (isComplex(dtype)) {
    const part = newCounter(2);
    loops.push(part);
    body = select(equal(Index.of(part), 0), body, encode(imagPart(expr), realPartOf(dtype)));
  }
  const result = resultFor(dtype, shape);
  if (body.kind === "read" && body.position.key === positionOfLoops(loops).key) {
    const { source } = body;
    if (source.size === result.size && source.type === result.type) return new Value(dtype, shape, source);
  }
  return new Value(dtype, shape, { kind: "map", ...result, loops, body, stored: false });
}

/** Broadcasts the operands together and combines their elements. */
export function elementwise(operands: readonly Value[], combine: (...elements: Expr[]) => Expr, dtype?: DType): Value {
  const shape = broadcastShapes(...operands.map((operand) => operand.shape));
  return map(shape, (index) => combine(...operands.map((operand) => operand.broadcastAt(index))), dtype);
}

/** Takes each element from the coordinates in `x` that `source` gives. */
export function rearrange(x: Value, shape: Shape, source: (index: Index[]) => readonly (Index | number)[]): Value {
  return map(shape, (index) => x.at(source(index)), x.dtype);
}

export function transpose(x: Value, permutation: readonly number[]): Value {
  if (permutation.length === x.rank && permutation.every((axis, at) => axis === at)) return x;
  const shape = permutation.map((axis) => x.shape[axis]);
  return rearrange(x, shape, (index) => range(0, x.rank).map((axis) => index[permutation.indexOf(axis)]));
}

export function slice(x: Value, start: readonly number[], shape: Shape): Value {
  if (sameItems(shape, x.shape) && start.every((first) => first === 0)) return x;
  return rearrange(x, shape, (index) => index.map((coordinate, axis) => coordinate.add(start[axis])));
}

export function broadcastTo(x: Value, shape: Shape): Value {
  return map(shape, (index) => x.broadcastAt(index), x.dtype);
}

/** A string tensor is filled with empty strings. */
export function fill(shape: Shape, value: number | bigint | boolean, dtype: DType): Value {
  return map(shape, () => constant(value, dtype), dtype);
}

/** Integers that are known while compiling, as a literal's are, but of which some are open sizes. */
export function ofSizes(dtype: DType, shape: Shape, sizes: readonly number[]): Value {
  const loop = newCounter(sizes.length);
  const body = sizes
    .map((size) => constant(size, dtype))
    .reduce((earlier, size, at) => select(less(Index.of(loop), at), earlier, size));
  return new Value(dtype, shape, {
    kind: "map",
    ...resultFor(dtype, shape),
    loops: [loop],
    body,
    stored: false,
    sizes,
  });
}

export function castTo(x: Value, dtype: DType): Value {
  return x.dtype === dtype ? x : elementwise([x], (element) => element, dtype);
}

/** Makes sure that the value is computed once and stored, however it is read. */
export function stored(x: Value): Value {
  if (x.primitive.kind !== "map") return x;
  return new Value(x.dtype, x.shape, { ...x.primitive, ...resultFor(x.dtype, x.shape), stored: true });
}

/** Turns a number from tensor data into an index, clamped to [0, size). Floats are truncated. */
export function toIndex(x: Expr, size: number): Index {
  const highest = larger(minus(size, 1), 0);
  // A float is clamped again as an integer, since NaN passes through min and max.
  const integer = isFloatType(x.type) ? cast(min(x, smaller(size, 2 ** 31 - 128)), "int32") : x;
  const clamped = min(isUnsignedType(integer.type) ? integer : max(integer, 0), highest);
  return indexFromData(cast(clamped, "int32"), 0, highest);
}
