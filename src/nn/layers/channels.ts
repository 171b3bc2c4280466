// The last axis of a layer's input, by which the layer sizes its variables.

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

/** The input of a layer whose variables depend on the size of the last axis, and that size. */
export function withChannels(input: TensorLike, leastRank = 1, mostRank = Infinity): { x: Tensor; channels: number } {
  const x = toTensor(input);
  const shape = dimsOf(x);
  if (!isFloat(x.dtype)) throw invalidArgument(`the input must be floats, but is ${x.dtype}. Cast it first.`);
  if (shape.length < leastRank || shape.length > mostRank) {
    const wanted = leastRank === mostRank ? leastRank : `${leastRank} or more`;
    throw invalidArgument(`the input must have rank ${wanted}, but has shape ${showShape(shape)}.`);
  }
  const channels = shape[shape.length - 1];
  if (!isKnown(channels)) throw invalidArgument(`the last size of the input ${showShape(shape)} must be known.`);
  return { x, channels };
}
