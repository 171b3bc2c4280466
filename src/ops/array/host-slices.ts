// Moving slices between the arrays of host routines, whatever their dtype.

import { NO_BYTES } from "../../core/bytes.ts";
import { holdsObjects } from "../../core/dtype.ts";
import { claimItems } from "../../core/js-heap.ts";
import { checkConcreteShape, elementCount, type Shape } from "../../core/shape.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { rowCopier, type WritableResult, zeros } from "../host-elements.ts";

/** Like `zeros`, but there may be as many strings as the heap has room to refer to. */
export function blankLike({ dtype }: HostTensor, shape: Shape): WritableResult {
  if (!holdsObjects(dtype)) return zeros(dtype, shape);
  const count = claimItems(elementCount(checkConcreteShape(shape)));
  return { shape, data: new Array(count).fill(dtype === "string" ? NO_BYTES : undefined) };
}

/** The slices of `x` at some positions along an axis. `from` is the shape to see it in. */
export function takeAlong(x: HostTensor, axis: number, positions: ArrayLike<number>, from = x.shape): WritableResult {
  const taken = blankLike(x, from.with(axis, positions.length));
  const copy = rowCopier(taken, x, elementCount(from.slice(axis + 1)));
  const blocks = taken.data.length && elementCount(from.slice(0, axis));
  for (let block = 0; block < blocks; block++) {
    for (let at = 0; at < positions.length; at++)
      copy(block * positions.length + at, block * from[axis] + positions[at]);
  }
  return taken;
}
