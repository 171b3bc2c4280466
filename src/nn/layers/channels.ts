// The checks of a layer's input, and of the sizes by which the layer makes its variables.

import { type TensorLike, toTensor } from "../../core/convert.ts";
import { isFloat } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isKnown, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { dimsOf } from "../../ops/gradient-support.ts";

/** A layer's variables were made for the channels of its first input. */
export function requireSameChannels(channels: number, first: number): void {
  if (channels === first) return;
  throw invalidArgument(`the input's last size is ${channels}, but it was ${first} in the first call.`);
}

export function inputOfRank(input: TensorLike, leastRank: number, mostRank = Infinity): Tensor {
  const x = toTensor(input);
  const shape = dimsOf(x);
  if (shape.length >= leastRank && shape.length <= mostRank) return x;
  const upTo = mostRank === Infinity ? " or more" : ` to ${mostRank}`;
  const wanted = leastRank === mostRank ? leastRank : leastRank + upTo;
  throw invalidArgument(`the input must have rank ${wanted}, but has shape ${showShape(shape)}.`);
}

export function floatsOfRank(input: TensorLike, leastRank: number, mostRank?: number): Tensor {
  const x = toTensor(input);
  if (!isFloat(x.dtype)) throw invalidArgument(`the input must be floats, but is ${x.dtype}. Cast it first.`);
  return inputOfRank(x, leastRank, mostRank);
}

/** The size of an axis on which a variable's shape depends. */
export function knownSize(x: Tensor, axis: number): number {
  const shape = dimsOf(x);
  if (isKnown(shape[axis])) return shape[axis];
  const which = axis === shape.length - 1 ? "last size" : `size of axis ${axis}`;
  throw invalidArgument(`the ${which} of the input ${showShape(shape)} must be known.`);
}

/** The input of a layer whose variables depend on the size of the last axis, and that size. */
export function withChannels(input: TensorLike, leastRank = 1, mostRank?: number): { x: Tensor; channels: number } {
  const x = floatsOfRank(input, leastRank, mostRank);
  return { x, channels: knownSize(x, dimsOf(x).length - 1) };
}
