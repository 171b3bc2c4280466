// What gradient rules share. They also run while tracing, where a size such as the batch may be unknown, so they take
// shapes as tensors. Those are constants wherever the sizes are known.

import { type TensorLike, toIntegers, toTensor, toTensors } from "../core/convert.ts";
import { call, dispatch } from "../core/dispatch.ts";
import { isComplex } from "../core/dtype.ts";
import { readNumbers } from "../core/elements.ts";
import { unimplemented } from "../core/errors.ts";
import { isFullyKnown, isKnown, type Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";

/** The shape as an int32 vector. */
export function shapeOf(x: Tensor): Tensor {
  return isFullyKnown(x.dims) ? toIntegers(x.dims) : call("Shape", [x]);
}

/** The sizes of the axes, NaN where unknown. */
export function dimsOf(x: Tensor): Shape {
  if (!x.dims) throw unimplemented("the rank of an input must be known while tracing. Give it a shape.");
  return x.dims;
}

/** The size of one axis: a number if it is known, and otherwise an int32 scalar. Both suit `toIntegers`. */
export function sizeOf(x: Tensor, axis: number): number | Tensor {
  const size = dimsOf(x).at(axis) ?? 1;
  if (isKnown(size)) return size;
  return gatherAlong(shapeOf(x), axis < 0 ? axis + dimsOf(x).length : axis);
}

/** The elements of an input that is nearly always a constant, such as an axis. It must be one of `hostInputs`. */
export function valuesOf(x: Tensor): number[] {
  if (x.isSymbolic) throw unimplemented("axes and the like must be known while tracing, not computed from data.");
  return readNumbers(x.storage, x.dtype);
}

export const scalarLike = (value: number, x: Tensor): Tensor => toTensor(value, x.dtype);
export const zerosLike = (x: Tensor): Tensor => call("ZerosLike", [x]);
export const conj = (x: Tensor): Tensor => (isComplex(x.dtype) ? call("Conj", [x]) : x);
export const reshapeLike = (x: Tensor, model: Tensor): Tensor => x.reshape(shapeOf(model));

/** Picks from the two by a condition, and broadcasts all three. */
export function choose(condition: Tensor, ifTrue: TensorLike, ifFalse: TensorLike): Tensor {
  return call("SelectV2", [condition, ...toTensors([ifTrue, ifFalse])]);
}

export function gatherAlong(x: Tensor, indices: Tensor | number, axis = 0): Tensor {
  return call("GatherV2", [x, toIntegers(indices), toIntegers(axis)]);
}

/** For what would overflow float16 on the way, as a square does, or needs an op that has no float16. */
export const widenedFloat16 = (x: Tensor): Tensor => (x.dtype === "float16" ? x.cast("float32") : x);

/** Undoes broadcasting: sums a gradient down to the shape of the input that it belongs to. */
export function sumToShapeOf(gradient: Tensor, input: Tensor): Tensor {
  const [from, to] = [gradient.dims, input.dims];
  if (!from || !isFullyKnown(to)) {
    const [axis] = dispatch("BroadcastGradientArgs", [shapeOf(input), shapeOf(gradient)]);
    const summed = gradient.sum({ axis, keepDims: true });
    return reshapeLike(summed, input);
  }
  const added = from.length - to.length;
  const axis = from.flatMap((size, at) => (at < added || (to[at - added] === 1 && size !== 1) ? [at] : []));
  if (axis.length === 0) return gradient;
  const summed = gradient.sum({ axis });
  return summed.rank === to.length ? summed : summed.reshape(to);
}

/** The int32 vector of 0 up to, but not including, `end`. */
export const countTo = (end: number | Tensor): Tensor => call("Range", [0, end, 1].map(toIntegers));
