// Sample weights as Keras 3 applies them: each loss is multiplied by its example's weight, and the mean is still over the
// number of examples. So the losses of batches, and of the ranks' parts of one, combine as they do without weights.

import { range } from "../core/arrays.ts";
import { type TensorLike, toTensor } from "../core/convert.ts";
import { invalidArgument, locating } from "../core/errors.ts";
import { shapesAgree, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { dimsOf } from "../ops/gradient-support.ts";

/** Weights line up with the first axes, where broadcasting would take the last and weigh columns in place of examples. */
export function alignedWith(losses: Tensor, weights: Tensor): Tensor {
  const [shape, given] = [dimsOf(losses), dimsOf(weights)];
  const rank = given.findLastIndex((size, axis) => size !== 1 || axis === 0) + 1;
  if (!shapesAgree(given.slice(0, rank), shape.slice(0, rank))) {
    throw invalidArgument(
      `its shape is ${showShape(given)}, but must be the first sizes of the losses' shape ${showShape(shape)}.`,
    );
  }
  if (given.length > shape.length) return weights.squeeze({ axis: range(shape.length, given.length) });
  return range(given.length, shape.length).reduce((made, axis) => made.expandDims(axis), weights);
}

export function weightedMean(caller: string, losses: Tensor, sampleWeight: TensorLike | undefined): Tensor {
  if (sampleWeight === undefined) return losses.mean();
  const weights = locating(`${caller}: sampleWeight`, () =>
    alignedWith(losses, toTensor(sampleWeight, losses.dtype).cast(losses.dtype)),
  );
  return losses.mul(weights).mean();
}
