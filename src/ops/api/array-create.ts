// Making tensors: constants, sequences, grids and masks.

import {
  type IntegersLike,
  isTensorSource,
  type TensorLike,
  toIntegers,
  toTensor,
  toTensors,
} from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { locating } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { checkList, DTYPE_RULES } from "./arguments.ts";

/** For functions that make a tensor. */
export interface DTypeOptions {
  /** That of the result. Each function says what its default is. */
  dtype?: DType;
}

const dtypeIn = (caller: string, options: DTypeOptions): DType | undefined =>
  checkOptions(caller, options, DTYPE_RULES).dtype;

/** A tensor whose every element is the scalar `value`. `dtype` is the one that a plain value takes. */
export function fill(shape: IntegersLike, value: TensorLike, options: DTypeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("fill", surplus);
  const dtype = dtypeIn("fill", options);
  return call("Fill", [toIntegers(shape), toTensor(value, dtype)], { T: dtype });
}

/** A tensor of zeros, float32 by default. Strings are empty. */
export function zeros(shape: IntegersLike, options: DTypeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("zeros", surplus);
  const dtype = dtypeIn("zeros", options);
  return fill(shape, dtype === "string" ? "" : 0, { dtype });
}

/** A tensor of ones, float32 by default. */
export function ones(shape: IntegersLike, options: DTypeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("ones", surplus);
  return fill(shape, 1, { dtype: dtypeIn("ones", options) });
}

/** Zeros with the shape of `x`, and by default its dtype. */
export function zerosLike(x: TensorLike, options: DTypeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("zerosLike", surplus);
  const dtype = dtypeIn("zerosLike", options);
  return dtype ? zeros(call("Shape", [toTensor(x)]), { dtype }) : call("ZerosLike", [toTensor(x)]);
}

/** Ones with the shape of `x`, and by default its dtype. */
export function onesLike(x: TensorLike, options: DTypeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("onesLike", surplus);
  const dtype = dtypeIn("onesLike", options);
  return dtype ? ones(call("Shape", [toTensor(x)]), { dtype }) : call("OnesLike", [toTensor(x)]);
}

/** For `eye`. */
export interface EyeOptions extends DTypeOptions {
  /** By default as many as rows. */
  numColumns?: number | Tensor;
  /** Leading axes along which the matrix is repeated. */
  batchShape?: IntegersLike;
}

const EYE_RULES = { numColumns: is.checkedInUse, batchShape: is.checkedInUse, dtype: is.dtype };

/** An identity matrix, float32 by default. */
export function eye(numRows: number | Tensor, options: EyeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("eye", surplus);
  const { numColumns = numRows, batchShape, dtype } = checkOptions("eye", options, EYE_RULES);
  return locating("eye", () => {
    const sides = toIntegers([numRows, numColumns]);
    const shape = batchShape === undefined ? sides : call("ConcatV2", [toIntegers(batchShape), sides, toIntegers(0)]);
    return call("MatrixBandPart", [ones(shape, { dtype }), toIntegers(0), toIntegers(0)]);
  });
}

/** Converts scalars that share a dtype: the one asked for, else that of a tensor among them, else `plain`. */
function toScalars(values: readonly TensorLike[], dtype: DType | undefined, plain: DType): Tensor[] {
  if (!dtype && values.some(isTensorSource)) return toTensors(values);
  return values.map((value) => toTensor(value, dtype ?? plain).cast(dtype ?? plain));
}

/**
 * The numbers from `start` up to, but not including, `limit`, in steps of `delta`. `range(n)` counts from 0 up to `n`.
 * Plain numbers give int32 if all are whole, and otherwise float32.
 */
export function range(
  start: TensorLike,
  limit?: TensorLike,
  delta: TensorLike = 1,
  options: DTypeOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("range", surplus);
  const bounds = limit === undefined ? [0, start, delta] : [start, limit, delta];
  const ofNumbers = bounds.every(Number.isInteger) ? "int32" : "float32";
  const plain = bounds.some((bound) => typeof bound === "bigint") ? "int64" : ofNumbers;
  return locating("range", () => call("Range", toScalars(bounds, dtypeIn("range", options), plain)));
}

/** `num` evenly spaced numbers from the scalar `start` to the scalar `stop`, both included. */
export function linspace(
  start: TensorLike,
  stop: TensorLike,
  num: TensorLike,
  options: DTypeOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("linspace", surplus);
  return call("LinSpace", [...toScalars([start, stop], dtypeIn("linspace", options), "float32"), toIntegers(num)]);
}

/** For `oneHot`. */
export interface OneHotOptions extends DTypeOptions {
  /** 1 by default. */
  onValue?: TensorLike;
  /** 0 by default. */
  offValue?: TensorLike;
  /** Where the new axis goes. By default last. */
  axis?: number;
}

const ONE_HOT_RULES = { onValue: is.checkedInUse, offValue: is.checkedInUse, axis: is.checkedInUse, dtype: is.dtype };

/** Adds an axis of size `depth` that is on at each index and off elsewhere. An index out of range is off throughout. */
export function oneHot(indices: IntegersLike, depth: TensorLike, options: OneHotOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("oneHot", surplus);
  const { onValue = 1, offValue = 0, axis, dtype } = checkOptions("oneHot", options, ONE_HOT_RULES);
  const values = toScalars([onValue, offValue], dtype, toTensor(onValue).dtype);
  return call("OneHot", [toIntegers(indices), toIntegers(depth), ...values], { axis });
}

/** For `sequenceMask`. */
export interface SequenceMaskOptions extends DTypeOptions {
  /** The size of the new axis. By default the greatest length. */
  maxLength?: TensorLike;
}

const MASK_RULES = { maxLength: is.checkedInUse, dtype: is.dtype };

/** Adds a last axis along which the first `lengths` positions are true. The dtype is bool by default. */
export function sequenceMask(lengths: IntegersLike, options: SequenceMaskOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("sequenceMask", surplus);
  const { maxLength, dtype = "bool" } = checkOptions("sequenceMask", options, MASK_RULES);
  return locating("sequenceMask", () => {
    const counts = toIntegers(lengths);
    const width = maxLength === undefined ? counts.max().maximum(0) : toIntegers(maxLength);
    const wide = counts.dtype === "int32" && width.dtype === "int32" ? "int32" : "int64";
    return range(width.cast(wide)).less(counts.cast(wide).expandDims(-1)).cast(dtype);
  });
}

/**
 * For each vector, a grid that has an axis for every vector and repeats this one's values along the others. With
 * `"xy"` indexing, the default, the first two axes are swapped, as suits images; `"ij"` keeps their order.
 */
export function meshgrid(
  vectors: readonly TensorLike[],
  options: { indexing?: "xy" | "ij" } = {},
  ...surplus: []
): Tensor[] {
  checkNoSurplus("meshgrid", surplus);
  const { indexing = "xy" } = checkOptions("meshgrid", options, { indexing: is.oneOf(["xy", "ij"]) });
  const flat = checkList("meshgrid", vectors).map((vector) => toTensor(vector).reshape([-1]));
  const swaps = indexing === "xy" && flat.length > 1;
  const order = flat.map((_, axis) => (swaps && axis < 2 ? 1 - axis : axis));
  const shape = toIntegers(order.map((at) => call("Size", [flat[at]])));
  return flat.map((vector, own) =>
    call("BroadcastTo", [vector.reshape(order.map((at) => (at === own ? -1 : 1))), shape]),
  );
}
