// The parts of images that the layers cut out. Heights and widths are int32 pairs, so one text serves sizes that are
// known, which a trace folds, and those that it learns only when it runs.

import { type TensorLike, toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../devices/choices.ts";
import { resize } from "../../ops/api/image.ts";
import { dimsOf, gatherAlong, scalarLike, sizeOf } from "../../ops/gradient-support.ts";
import { heightAndWidthOf } from "../../ops/image/support.ts";
import { toFloats, toReals } from "./floats.ts";

export type HeightAndWidth = readonly [height: number, width: number];

/** Applies a function of a batch to one image or to a batch. */
export function mapImages(input: TensorLike, apply: (images: Tensor) => Tensor): Tensor {
  const x = toReals(input);
  if (x.rank === 4) return apply(x);
  if (x.rank === 3) return apply(x.expandDims(0)).squeeze({ axis: 0 });
  throw invalidArgument(
    `the input must be [batch, height, width, channels] or one such image, but has shape ${showShape(x.dims)}.`,
  );
}

const floorDiv = (a: Tensor, b: number | readonly number[]): Tensor => call("FloorDiv", [a, toIntegers(b)]);

/** The height that gives the images' width the target's aspect ratio, and the width that gives it their height. */
function matchingSize(images: Tensor, [height, width]: HeightAndWidth): Tensor {
  const swapped = toIntegers([sizeOf(images, 2), sizeOf(images, 1)]);
  return floorDiv(swapped.mul([height, width]), [width, height]);
}

/** The size of the largest part that has the target's aspect ratio. */
export function largestWindow(images: Tensor, target: HeightAndWidth): Tensor {
  return unplaced(() => matchingSize(images, target).minimum(heightAndWidthOf(images)).maximum(1));
}

/** 1 if the images are at least as high and as wide as the target, and otherwise 0. */
export function covers(images: Tensor, target: HeightAndWidth): Tensor {
  return unplaced(() => heightAndWidthOf(images).sub(target).min().add(1).maximum(0).minimum(1));
}

/** The target if the images cover it, and otherwise their largest window. */
export function cropWindow(images: Tensor, target: HeightAndWidth): Tensor {
  const largest = largestWindow(images, target);
  return unplaced(() => toIntegers(target).sub(largest).mul(covers(images, target)).add(largest));
}

/** How far a window in the middle is from the top and from the left. */
export function marginsOf(images: Tensor, window: Tensor): Tensor {
  return unplaced(() => floorDiv(heightAndWidthOf(images).sub(window), 2));
}

const forAllAxes = (pair: Tensor, others: number): Tensor =>
  unplaced(() => call("ConcatV2", [toIntegers([others]), pair, toIntegers([others]), toIntegers(0)]));

export function cutMiddle(images: Tensor, window: Tensor): Tensor {
  return call("Slice", [images, forAllAxes(marginsOf(images, window), 0), forAllAxes(window, -1)]);
}

/** Adds equal borders on two opposite sides. */
export function padToAspectRatio(images: Tensor, target: HeightAndWidth, fillValue: number): Tensor {
  const paddings = unplaced(() => {
    const lacking = matchingSize(images, target).sub(heightAndWidthOf(images)).maximum(0);
    const [top, left] = [0, 1].map((axis) => gatherAlong(floorDiv(lacking, 2), axis));
    const bothSides = [0, top, left, 0].map((border) => toIntegers([border, border]));
    return call("Pack", bothSides);
  });
  const floats = toFloats(images);
  return call("PadV2", [floats, paddings, scalarLike(fillValue, floats)]);
}

/** Floats of the target's size, from a part that is not always that large. */
export function stretchTo(part: Tensor, target: HeightAndWidth): Tensor {
  const floats = toFloats(part);
  const [, height, width] = dimsOf(floats);
  return height === target[0] && width === target[1] ? floats : resize(floats, target).cast(floats.dtype);
}
