// Public functions that combine elements along axes.

import { type IntegersLike, type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { isInteger } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { ArgReduceOptions, ReduceOptions } from "../../core/methods.ts";
import { REDUCE_RULES } from "../../core/methods.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { choose, reshapeLike, widenedFloat16 } from "../gradient-support.ts";
import { conj, real } from "./math.ts";

export type { ArgReduceOptions, ReduceOptions };

/** The sum along the axes. */
export function reduceSum(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceSum", surplus);
  return toTensor(x).sum(options);
}

/** The mean along the axes. That of integers rounds toward zero. */
export function reduceMean(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceMean", surplus);
  return toTensor(x).mean(options);
}

/** The product along the axes. */
export function reduceProd(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceProd", surplus);
  return toTensor(x).prod(options);
}

/** The largest element along the axes, or NaN if any is NaN. */
export function reduceMax(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceMax", surplus);
  return toTensor(x).max(options);
}

/** The smallest element along the axes, or NaN if any is NaN. */
export function reduceMin(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceMin", surplus);
  return toTensor(x).min(options);
}

/** Whether every element along the axes is true. */
export function reduceAll(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceAll", surplus);
  return toTensor(x).all(options);
}

/** Whether any element along the axes is true. */
export function reduceAny(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceAny", surplus);
  return toTensor(x).any(options);
}

/** The first position of the largest element along an axis. NaN is passed over. */
export function argMax(x: TensorLike, options: ArgReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("argMax", surplus);
  return toTensor(x).argMax(options);
}

/** The first position of the smallest element along an axis. NaN is passed over. */
export function argMin(x: TensorLike, options: ArgReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("argMin", surplus);
  return toTensor(x).argMin(options);
}

function toInexact(caller: string, x: TensorLike): Tensor {
  const values = toTensor(x);
  if (!isInteger(values.dtype)) return values;
  throw invalidArgument(`${caller}: x is ${values.dtype}, whose results would be rounded. Cast it to a float dtype.`);
}

/** `log(sum(exp(x)))` along the axes, without overflow or underflow. */
export function reduceLogSumExp(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceLogSumExp", surplus);
  const { axis } = checkOptions("reduceLogSumExp", options, REDUCE_RULES);
  const values = toInexact("reduceLogSumExp", x);
  const largest = call("StopGradient", [values.max({ axis, keepDims: true })]);
  const shift = choose(call("IsFinite", [largest]), largest, 0);
  const sums = values.sub(shift).exp().sum(options);
  return sums.log().add(reshapeLike(shift, sums));
}

function varianceFor(caller: string, x: TensorLike, options: ReduceOptions): Tensor {
  const { axis } = checkOptions(caller, options, REDUCE_RULES);
  const values = toInexact(caller, x);
  const wide = widenedFloat16(values);
  const squares = call("SquaredDifference", [wide, wide.mean({ axis, keepDims: true })]);
  return real(squares.mean(options).cast(values.dtype));
}

/** The mean squared distance from the mean, along the axes. It divides by the count, not by one less. */
export function reduceVariance(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceVariance", surplus);
  return varianceFor("reduceVariance", x, options);
}

/** The standard deviation: the square root of `reduceVariance`. */
export function reduceStd(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("reduceStd", surplus);
  return varianceFor("reduceStd", x, options).sqrt();
}

/** How many elements along the axes are not zero, false or the empty string, as int64. */
export function countNonzero(x: TensorLike, options: ReduceOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("countNonzero", surplus);
  checkOptions("countNonzero", options, REDUCE_RULES);
  const values = toTensor(x);
  const isNonzero = values.notEqual(call("ZerosLike", [values]));
  // No tensor has 2^31 elements, and int32 is summed faster.
  return isNonzero.cast("int32").sum(options).cast("int64");
}

const L2_RULES = { axis: is.checkedInUse, epsilon: is.checkedInUse };

/** Scales `x` to length 1 along the axes, by default all. A squared length below `epsilon` (1e-12) counts as that. */
export function l2Normalize(
  x: TensorLike,
  options: { axis?: IntegersLike; epsilon?: number } = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("l2Normalize", surplus);
  const { axis, epsilon = 1e-12 } = checkOptions("l2Normalize", options, L2_RULES);
  const values = toInexact("l2Normalize", x);
  const wide = widenedFloat16(values);
  const squaredLength = real(wide.mul(conj(wide))).sum({ axis, keepDims: true });
  return wide.mul(squaredLength.maximum(epsilon).rsqrt().cast(wide.dtype)).cast(values.dtype);
}

/** For `cumsum`, `cumprod` and `cumulativeLogSumExp`. */
export interface CumulativeOptions {
  /** 0 by default. */
  axis?: number;
  /** Whether each result leaves out its own element. */
  exclusive?: boolean;
  /** Whether to start from the end of the axis. */
  reverse?: boolean;
}

const CUMULATIVE_RULES = { axis: is.checkedInUse, exclusive: is.flag, reverse: is.flag };

function accumulate(op: string, x: TensorLike, options: CumulativeOptions): Tensor {
  const { axis = 0, exclusive, reverse } = checkOptions(op, options, CUMULATIVE_RULES);
  return call(op, [toTensor(x), toIntegers(axis)], { exclusive, reverse });
}

/** The running sum along an axis. */
export function cumsum(x: TensorLike, options: CumulativeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("cumsum", surplus);
  return accumulate("Cumsum", x, options);
}

/** The running product along an axis. */
export function cumprod(x: TensorLike, options: CumulativeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("cumprod", surplus);
  return accumulate("Cumprod", x, options);
}

/** The running `log(sum(exp(x)))` along an axis, without overflow. */
export function cumulativeLogSumExp(x: TensorLike, options: CumulativeOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("cumulativeLogSumExp", surplus);
  return accumulate("CumulativeLogsumexp", x, options);
}
