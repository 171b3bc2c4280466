// Shapes, and moving elements in regular ways: joining, splitting, padding and repeating.

import { type IntegersLike, type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { AXIS_RULES } from "../../core/methods.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { isKnown, normalizeAxis, type PartialShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { productOf, sizesOf } from "../array/support.ts";
import { choose, countTo, dimsOf, gatherAlong, valuesOf } from "../gradient-support.ts";
import { DTYPE_RULES, toMatchingIntegers, toTensorList } from "./arguments.ts";

/** For functions that give sizes or positions. */
export interface IndexTypeOptions {
  /** int32 by default. */
  dtype?: "int32" | "int64";
}

/** For joining and cutting along one axis. */
export interface AxisOptions {
  /** 0 by default. A negative one counts from the end. */
  axis?: number;
}

const axisIn = (caller: string, options: AxisOptions): number => checkOptions(caller, options, AXIS_RULES).axis ?? 0;

/** The shape as a vector. Unlike `x.shape`, it also gives the sizes that are not known while tracing. */
export function shape(x: TensorLike, options: IndexTypeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("shape", surplus);
  return call("Shape", [toTensor(x)], { out_type: checkOptions("shape", options, DTYPE_RULES).dtype });
}

/** The number of elements, as a scalar. */
export function size(x: TensorLike, options: IndexTypeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("size", surplus);
  return call("Size", [toTensor(x)], { out_type: checkOptions("size", options, DTYPE_RULES).dtype });
}

/** The number of axes, as an int32 scalar. */
export function rank(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("rank", surplus);
  return call("Rank", [toTensor(x)]);
}

/** A tensor with the same value. Of a variable, it is the value at this moment. */
export function identity(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("identity", surplus);
  return call("Identity", [toTensor(x)]);
}

/** The same value, which gradients treat as a constant. */
export function stopGradient(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("stopGradient", surplus);
  return call("StopGradient", [toTensor(x)]);
}

/** Fails unless `x` has this shape, in which null is any size. While tracing, the result is known to have it. */
export function ensureShape(x: TensorLike, shape: PartialShape, ...surplus: []): Tensor {
  checkNoSurplus("ensureShape", surplus);
  return call("EnsureShape", [toTensor(x)], { shape });
}

/** The same elements in another shape. One size may be -1, to take what is left. */
export function reshape(x: TensorLike, shape: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("reshape", surplus);
  return toTensor(x).reshape(shape);
}

/** Reorders the axes; by default it reverses them. */
export function transpose(x: TensorLike, permutation?: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("transpose", surplus);
  return toTensor(x).transpose(permutation);
}

/** Adds an axis of size 1. */
export function expandDims(x: TensorLike, axis: number, ...surplus: []): Tensor {
  checkNoSurplus("expandDims", surplus);
  return toTensor(x).expandDims(axis);
}

/** Removes axes of size 1: the given ones, or all. */
export function squeeze(x: TensorLike, options: { axis?: number | readonly number[] } = {}, ...surplus: []): Tensor {
  checkNoSurplus("squeeze", surplus);
  return toTensor(x).squeeze(options);
}

/** Repeats `x` along new leading axes, and along its axes of size 1. */
export function broadcastTo(x: TensorLike, shape: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("broadcastTo", surplus);
  return call("BroadcastTo", [toTensor(x), toIntegers(shape)]);
}

/** Joins tensors along an axis that they have. */
export function concat(values: readonly TensorLike[], options: AxisOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("concat", surplus);
  const [tensors, axis] = [toTensorList("concat", values), axisIn("concat", options)];
  return tensors.length === 1 ? identity(tensors[0]) : call("ConcatV2", [...tensors, toIntegers(axis)]);
}

/** Joins tensors of one shape along a new axis. */
export function stack(values: readonly TensorLike[], options: AxisOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("stack", surplus);
  return call("Pack", toTensorList("stack", values), { axis: axisIn("stack", options) });
}

/** The slices along an axis, without that axis. Give their number as `num` if tracing does not know it. */
export function unstack(x: TensorLike, options: AxisOptions & { num?: number } = {}, ...surplus: []): Tensor[] {
  checkNoSurplus("unstack", surplus);
  const { axis = 0, num } = checkOptions("unstack", options, { axis: is.checkedInUse, num: is.checkedInUse });
  const value = toTensor(x);
  return locating("unstack", () => {
    const count = num ?? dimsOf(value)[normalizeAxis(axis, dimsOf(value).length)];
    if (!isKnown(count)) throw invalidArgument(`the size of axis ${axis} is not known while tracing. Pass it as num.`);
    return dispatch("Unpack", [value], { num: count, axis });
  });
}

/** Cuts along an axis: into a number of equal parts, or into parts of these sizes, of which one may be -1. */
export function split(x: TensorLike, numOrSizes: IntegersLike, options: AxisOptions = {}, ...surplus: []): Tensor[] {
  checkNoSurplus("split", surplus);
  const [value, axis] = [toTensor(x), toIntegers(axisIn("split", options))];
  if (typeof numOrSizes === "number") return dispatch("Split", [axis, value], { num_split: numOrSizes });
  const sizes = toIntegers(numOrSizes);
  if (sizes.rank !== 1 || !isKnown(dimsOf(sizes)[0])) {
    throw invalidArgument("split: expected a plain number of parts, or a vector of sizes whose length is known.");
  }
  return dispatch("SplitV", [value, sizes, axis], { num_split: dimsOf(sizes)[0] });
}

/** The block that starts at `begin` and has the shape `size`, where -1 takes the rest. See also `x.slice()`. */
export function slice(x: TensorLike, begin: IntegersLike, size: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("slice", surplus);
  return call("Slice", [toTensor(x), ...toMatchingIntegers(begin, size)]);
}

/** For `pad`. */
export interface PadOptions {
  /** `"REFLECT"` mirrors around the edge element, and `"SYMMETRIC"` repeats it. `"CONSTANT"` by default. */
  mode?: "CONSTANT" | "REFLECT" | "SYMMETRIC";
  /** The scalar that `"CONSTANT"` pads with. Zero by default. */
  constantValues?: TensorLike;
}

const PAD_RULES = { mode: is.oneOf(["CONSTANT", "REFLECT", "SYMMETRIC"]), constantValues: is.checkedInUse };

/** Extends each axis. `paddings` has a pair for each: how many elements to add before, and how many after. */
export function pad(
  x: TensorLike,
  paddings: TensorLike | readonly IntegersLike[],
  options: PadOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("pad", surplus);
  const { mode = "CONSTANT", constantValues } = checkOptions("pad", options, PAD_RULES);
  const isComputed = Array.isArray(paddings) && paddings.flat().some((count) => typeof count === "object");
  const pairs = isComputed ? call("Pack", paddings.map(toIntegers)) : toIntegers(paddings as TensorLike);
  const value = toTensor(x);
  if (mode !== "CONSTANT") {
    if (constantValues !== undefined) throw invalidArgument(`pad: constantValues is of no use in the mode "${mode}".`);
    return call("MirrorPad", [value, pairs], { mode });
  }
  if (constantValues === undefined) return call("Pad", [value, pairs]);
  return call("PadV2", [value, pairs, toTensor(constantValues, value.dtype)]);
}

/** Repeats the whole of `x` along each axis, as often as `multiples` says. */
export function tile(x: TensorLike, multiples: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("tile", surplus);
  return call("Tile", [toTensor(x), toIntegers(multiples)]);
}

function repeatEvenly(x: Tensor, count: Tensor, axis: number): Tensor {
  const sizes = sizesOf(x);
  const multiples = sizes.map((): number | Tensor => 1).toSpliced(axis + 1, 0, count);
  return tile(x.expandDims(axis + 1), multiples).reshape(sizes.with(axis, productOf([sizes[axis], count])));
}

function repeatEach(x: Tensor, given: Tensor, axis: number): Tensor {
  const counts = broadcastTo(given, [sizesOf(x)[axis]]);
  const ends = call("Cumsum", [counts, toIntegers(0)]);
  // A negative count that tracing cannot see becomes the total, which Range refuses.
  const least = counts.min();
  const total = choose(least.less(0), least, counts.sum());
  const sources = call("UpperBound", [ends.expandDims(0), countTo(total).expandDims(0)]).squeeze({ axis: 0 });
  return gatherAlong(x, sources, axis);
}

/** Repeats each slice along `axis`, by one count or by a count for each. Without `axis`, `x` is flattened first. */
export function repeat(x: TensorLike, repeats: IntegersLike, options: { axis?: number } = {}, ...surplus: []): Tensor {
  checkNoSurplus("repeat", surplus);
  const { axis } = checkOptions("repeat", options, AXIS_RULES);
  return locating("repeat", () => {
    const value = axis === undefined ? toTensor(x).reshape([-1]) : toTensor(x);
    const along = normalizeAxis(axis ?? 0, dimsOf(value).length);
    const counts = toIntegers(repeats);
    const invalid = counts.isSymbolic
      ? undefined
      : valuesOf(counts).find((count) => count !== (count | 0) || count < 0);
    if (invalid !== undefined) throw invalidArgument(`repeats must be int32 values from 0 up, but one is ${invalid}.`);
    return (counts.rank === 0 ? repeatEvenly : repeatEach)(value, counts.cast("int32"), along);
  });
}

/** Reverses the order along one axis or several. */
export function reverse(x: TensorLike, axis: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("reverse", surplus);
  return call("ReverseV2", [toTensor(x), toIntegers(typeof axis === "number" ? [axis] : axis)]);
}

/** Shifts elements towards higher positions along one axis or several. Those that leave one end enter at the other. */
export function roll(x: TensorLike, shift: IntegersLike, axis: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("roll", surplus);
  return call("Roll", [toTensor(x), toIntegers(shift), toIntegers(axis)]);
}

/** For `spaceToDepth` and `depthToSpace`. */
export interface BlockOptions {
  /** `"NHWC"` by default. */
  dataFormat?: "NHWC" | "NCHW";
}

/** Moves each square block of pixels into the channels of one pixel. */
export function spaceToDepth(
  images: TensorLike,
  blockSize: number,
  options: BlockOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("spaceToDepth", surplus);
  const { dataFormat } = checkOptions("spaceToDepth", options, { dataFormat: is.checkedInUse });
  return call("SpaceToDepth", [toTensor(images)], { block_size: blockSize, data_format: dataFormat });
}

/** Spreads the channels of each pixel over a square block of pixels. It undoes `spaceToDepth`. */
export function depthToSpace(
  images: TensorLike,
  blockSize: number,
  options: BlockOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("depthToSpace", surplus);
  const { dataFormat } = checkOptions("depthToSpace", options, { dataFormat: is.checkedInUse });
  return call("DepthToSpace", [toTensor(images)], { block_size: blockSize, data_format: dataFormat });
}
