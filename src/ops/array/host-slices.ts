// Moving slices between the arrays of host routines, whatever their dtype.

import { NO_BYTES } from "../../core/bytes.ts";
import { holdsObjects, isComplex } from "../../core/dtype.ts";
import type { TypedArray } from "../../core/elements.ts";
import { checkConcreteShape, elementCount, type Shape } from "../../core/shape.ts";
import type { HostTensor } from "../../runtime/host.ts";
import type { Slots } from "../host-elements.ts";

/** How many array items a slice of this shape takes: complex elements take two. */
export function widthOf(x: HostTensor, shape: Shape): number {
  return elementCount(shape) * (isComplex(x.dtype) ? 2 : 1);
}

/** Zeros or empty strings, in the kind of array that holds the elements of `x`. */
export function blankLike(x: HostTensor, shape: Shape): Slots {
  const length = widthOf(x, checkConcreteShape(shape));
  if (holdsObjects(x.dtype)) return new Array(length).fill(x.dtype === "string" ? NO_BYTES : undefined);
  return new (x.data.constructor as new (length: number) => TypedArray)(length);
}

export function copySlice(from: ArrayLike<unknown>, source: number, to: Slots, target: number, width: number): void {
  for (let at = 0; at < width; at++) to[target * width + at] = from[source * width + at];
}

/** The slices of `x` at some positions along an axis. `from` is the shape to see it in. */
export function takeAlong(
  x: HostTensor,
  axis: number,
  positions: ArrayLike<number>,
  from = x.shape,
): { shape: Shape; data: Slots } {
  const shape = from.with(axis, positions.length);
  const [data, width, { elements }] = [blankLike(x, shape), widthOf(x, shape.slice(axis + 1)), x];
  for (let target = 0; target * width < data.length; target++) {
    const outer = Math.floor(target / positions.length);
    copySlice(elements, outer * from[axis] + positions[target % positions.length], data, target, width);
  }
  return { shape, data };
}
