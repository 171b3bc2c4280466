// What the neural-network ops share.

import { pad } from "../../compiler/ir/assemble.ts";
import { castTo } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { getOrCreate } from "../../core/arrays.ts";
import { isHalf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { checkSizes, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { shapeOfRank } from "../shape-support.ts";

/** Halves as float32, so that an op of several steps rounds only once and can use the matrix-product kernel. */
export function widened(x: Value): Value {
  return isHalf(x.dtype) ? castTo(x, "float32") : x;
}

/** The shape that a host input spells out. */
export function shapeGivenBy(name: string, sizes: Operand, rank: number): Shape {
  shapeOfRank(name, sizes, 1);
  const shape = sizes.partialValues;
  if (shape.length !== rank) throw invalidArgument(`${name} must hold ${rank} sizes, but is ${showShape(shape)}.`);
  return checkSizes(shape);
}

/** Whether a data format such as NCHW has its channels right after the batch axis. */
export const isChannelsFirst = (format: string | undefined): boolean => format?.startsWith("NC") ?? false;

export const channelAxisOf = (rank: number, format: string | undefined): number =>
  isChannelsFirst(format) ? 1 : rank - 1;

/** Reorders one item for each axis, from the data format to channels last. */
export function toChannelsLast<T>(items: readonly T[], format: string | undefined): readonly T[] {
  return isChannelsFirst(format) ? [items[0], ...items.slice(2), items[1]] : items;
}

export function fromChannelsLast<T>(items: readonly T[], format: string | undefined): readonly T[] {
  return isChannelsFirst(format) ? [items[0], ...items.slice(-1), ...items.slice(1, -1)] : items;
}

/** Broadcasting labels against predictions, such as [n] against [n, 1], would silently give a wrong loss. */
export function requireSameShape(caller: string, labels: Tensor, predictions: Tensor): void {
  if (shapesAgree(labels.dims, predictions.dims)) return;
  const shapes = `${showShape(labels.dims)} and ${showShape(predictions.dims)}`;
  throw invalidArgument(`${caller}: the labels and the predictions must have the same shape, but have ${shapes}.`);
}

const paddedCopies = new WeakMap<Value, Map<string, Value>>();

/** Surrounds an image's positions with zeros. A convolution and its filter's gradient ask for the same, and share it. */
export function paddedImage(image: Value, paddings: readonly number[][]): Value {
  const copies = getOrCreate(paddedCopies, image, () => new Map<string, Value>());
  return getOrCreate(copies, paddings.join(" "), () => pad(image, [[0, 0], ...paddings, [0, 0]]));
}
