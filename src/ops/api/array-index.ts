// Picking, placing and grouping elements by indices or masks. An index that is out of range is an error.

import { type IntegersLike, type TensorLike, toIntegers, toTensor, toTensors } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { AXIS_RULES } from "../../core/methods.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { normalizeAxis, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { Variable } from "../../core/variable.ts";
import { productOf, sizesOf } from "../array/support.ts";
import { choose, dimsOf } from "../gradient-support.ts";
import { checkList, toMatchingIntegers, toTensorList } from "./arguments.ts";

/** For `gather`. */
export interface GatherOptions {
  /** The axis to pick from. By default the first after the batch axes. */
  axis?: number;
  /** How many leading axes `params` and `indices` share, so that each example has its own indices. 0 by default. */
  batchDims?: number;
}

const GATHER_RULES = { axis: is.checkedInUse, batchDims: is.checkedInUse };

/** A value that stayed held would make the next update of a variable copy all of it. */
function pickFrom(params: TensorLike, pick: (x: Tensor) => Tensor): Tensor {
  return params instanceof Variable ? params.withValue(pick) : pick(toTensor(params));
}

/** The slices of `params` at `indices`, whose axes take the place of the one that is picked from. */
export function gather(params: TensorLike, indices: IntegersLike, options: GatherOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("gather", surplus);
  const { axis, batchDims = 0 } = checkOptions("gather", options, GATHER_RULES);
  const picked = toIntegers(indices);
  const along = axis ?? (batchDims < 0 ? batchDims + dimsOf(picked).length : batchDims);
  return pickFrom(params, (x) => call("GatherV2", [x, picked, toIntegers(along)], { batch_dims: batchDims }));
}

/** The elements or slices of `params` at the coordinates that lie along the last axis of `indices`. */
export function gatherNd(params: TensorLike, indices: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("gatherNd", surplus);
  return pickFrom(params, (x) => call("GatherNd", [x, toIntegers(indices)]));
}

/** Zeros of this shape, with `updates` added at the coordinates that lie along the last axis of `indices`. */
export function scatterNd(indices: IntegersLike, updates: TensorLike, shape: IntegersLike, ...surplus: []): Tensor {
  checkNoSurplus("scatterNd", surplus);
  const [coordinates, sizes] = toMatchingIntegers(indices, shape);
  return call("ScatterNd", [coordinates, toTensor(updates), sizes]);
}

type TensorScatter = (tensor: TensorLike, indices: IntegersLike, updates: TensorLike) => Tensor;

function tensorScatter(op: string): TensorScatter {
  return (tensor, indices, updates, ...surplus: []) => {
    checkNoSurplus(op, surplus);
    const [base, slices] = toTensors([tensor, updates]);
    return call(op, [base, toIntegers(indices), slices]);
  };
}

/** A copy with `updates` at the coordinates along the last axis of `indices`. Of repeated ones, the last wins. */
export const tensorScatterNdUpdate: TensorScatter = tensorScatter("TensorScatterUpdate");
/** A copy with `updates` added at the coordinates along the last axis of `indices`. */
export const tensorScatterNdAdd: TensorScatter = tensorScatter("TensorScatterAdd");
/** A copy with `updates` subtracted at the coordinates along the last axis of `indices`. */
export const tensorScatterNdSub: TensorScatter = tensorScatter("TensorScatterSub");
/** A copy that is raised to `updates` at the coordinates along the last axis of `indices`. */
export const tensorScatterNdMax: TensorScatter = tensorScatter("TensorScatterMax");
/** A copy that is lowered to `updates` at the coordinates along the last axis of `indices`. */
export const tensorScatterNdMin: TensorScatter = tensorScatter("TensorScatterMin");

/** The int64 coordinates of the elements that are true or not zero, one row for each. */
export function where(condition: TensorLike): Tensor;
/** Elements of `x` where `condition` is true, and of `y` elsewhere. The three are broadcast together. */
export function where(condition: TensorLike, x: TensorLike, y: TensorLike): Tensor;
export function where(condition: TensorLike, x?: TensorLike, y?: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("where", surplus);
  if (x === undefined && y === undefined) return call("Where", [toTensor(condition)]);
  if (x === undefined || y === undefined) throw invalidArgument("where: pass both x and y, or neither.");
  return choose(toTensor(condition, "bool"), x, y);
}

/** The slices of `x` where `mask` is true. The mask covers the axes from `axis` on, 0 by default, which become one. */
export function booleanMask(x: TensorLike, mask: TensorLike, options: { axis?: number } = {}, ...surplus: []): Tensor {
  checkNoSurplus("booleanMask", surplus);
  const { axis = 0 } = checkOptions("booleanMask", options, AXIS_RULES);
  return locating("booleanMask", () => {
    const [value, keep] = [toTensor(x), toTensor(mask, "bool")];
    const [shape, covered] = [dimsOf(value), dimsOf(keep)];
    const first = normalizeAxis(axis, shape.length);
    if (covered.length === 0 || !shapesAgree(shape.slice(first, first + covered.length), covered)) {
      throw invalidArgument(`a mask of shape ${showShape(covered)} does not fit ${showShape(shape)} at axis ${first}.`);
    }
    const merged = value.reshape(sizesOf(value).toSpliced(first, covered.length, productOf(sizesOf(keep))));
    return gather(merged, where(keep.reshape([-1])).squeeze({ axis: 1 }), { axis: first });
  });
}

/** Deals the slices of `data` out among `numPartitions` tensors, each to the one that `partitions` names. */
export function dynamicPartition(
  data: TensorLike,
  partitions: IntegersLike,
  numPartitions: number,
  ...surplus: []
): Tensor[] {
  checkNoSurplus("dynamicPartition", surplus);
  return dispatch("DynamicPartition", [toTensor(data), toIntegers(partitions)], { num_partitions: numPartitions });
}

/** One tensor that has each slice of each of `data` at the row that the matching `indices` name. */
export function dynamicStitch(indices: readonly IntegersLike[], data: readonly TensorLike[], ...surplus: []): Tensor {
  checkNoSurplus("dynamicStitch", surplus);
  const [rows, parts] = [checkList("dynamicStitch", indices).map(toIntegers), toTensorList("dynamicStitch", data)];
  return call("DynamicStitch", [...rows, ...parts], { N: rows.length });
}

type SegmentReduction = (data: TensorLike, segmentIds: IntegersLike) => Tensor;

/* @__NO_SIDE_EFFECTS__ */
function bySortedIds(op: string): SegmentReduction {
  return (data, segmentIds, ...surplus: []) => {
    checkNoSurplus(op, surplus);
    return call(op, [toTensor(data), toIntegers(segmentIds)]);
  };
}

/** Row `i` is the sum of the rows of `data` whose id is `i`. The ids must be sorted. */
export const segmentSum: SegmentReduction = bySortedIds("SegmentSum");
/** Row `i` is the mean of the rows of `data` whose id is `i`, or 0 if there are none. The ids must be sorted. */
export const segmentMean: SegmentReduction = bySortedIds("SegmentMean");
/** Row `i` is the product of the rows of `data` whose id is `i`. The ids must be sorted. */
export const segmentProd: SegmentReduction = bySortedIds("SegmentProd");
/** Row `i` is the maximum of the rows of `data` whose id is `i`, or 0 if there are none. The ids must be sorted. */
export const segmentMax: SegmentReduction = bySortedIds("SegmentMax");
/** Row `i` is the minimum of the rows of `data` whose id is `i`, or 0 if there are none. The ids must be sorted. */
export const segmentMin: SegmentReduction = bySortedIds("SegmentMin");

type UnsortedSegmentReduction = (data: TensorLike, segmentIds: IntegersLike, numSegments: TensorLike) => Tensor;

/* @__NO_SIDE_EFFECTS__ */
function byAnyIds(op: string): UnsortedSegmentReduction {
  return (data, segmentIds, numSegments, ...surplus: []) => {
    checkNoSurplus(op, surplus);
    return call(op, [toTensor(data), toIntegers(segmentIds), toIntegers(numSegments)]);
  };
}

/** Row `i` is the sum of the slices of `data` whose id is `i`. Those with a negative id are dropped. */
export const unsortedSegmentSum: UnsortedSegmentReduction = byAnyIds("UnsortedSegmentSum");
/** Row `i` is the product of the slices of `data` whose id is `i`. Those with a negative id are dropped. */
export const unsortedSegmentProd: UnsortedSegmentReduction = byAnyIds("UnsortedSegmentProd");
/** Row `i` is the maximum of the slices of `data` whose id is `i`, or the dtype's lowest finite value. */
export const unsortedSegmentMax: UnsortedSegmentReduction = byAnyIds("UnsortedSegmentMax");
/** Row `i` is the minimum of the slices of `data` whose id is `i`, or the dtype's highest finite value. */
export const unsortedSegmentMin: UnsortedSegmentReduction = byAnyIds("UnsortedSegmentMin");
