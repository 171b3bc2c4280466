// An op that only moves elements can be run again on their numbers, to learn where each went. Gradients then travel
// back the same way.

import { call } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";
import { countTo, reshapeLike } from "../gradient-support.ts";

export const countOf = (x: Tensor): Tensor => call("Size", [x]);

/** The numbers from 0 up, as int32 in the shape of `x`. */
export function numberedLike(x: Tensor): Tensor {
  return reshapeLike(countTo(countOf(x)), x);
}

/** Adds each element of `dy` to the element of `source` that `numbers` names. Those with a negative number are dropped. */
export function sumByNumber(dy: Tensor, numbers: Tensor, source: Tensor): Tensor {
  return reshapeLike(call("UnsortedSegmentSum", [dy.reshape([-1]), numbers.reshape([-1]), countOf(source)]), source);
}

/** For each entry of a sparse tensor, the element that `dense` has there once it is broadcast to `shape`. */
export function denseAtEntries(indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor): Tensor {
  return call("SparseDenseCwiseAdd", [indices, call("ZerosLike", [values]).cast(dense.dtype), shape, dense]);
}
