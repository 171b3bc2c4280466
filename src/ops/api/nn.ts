// Softmax, cross-entropies, dropout and normalisation.

import { range } from "../../core/arrays.ts";
import { type IntegersLike, type TensorLike, toIntegers, toTensor, toTensors } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { isFloat, isInteger, widenedHalf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { callAlongAxis, REDUCE_RULES, type ReduceOptions, type SoftmaxOptions } from "../../core/methods.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { choose, dimsOf, reshapeLike, shapeOf, sizeOf } from "../gradient-support.ts";
import { requireSameShape } from "../nn/support.ts";

export type { SoftmaxOptions };

/** `exp(logits)`, scaled to sum to 1 along an axis. */
export function softmax(logits: TensorLike, options: SoftmaxOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("softmax", surplus);
  return toTensor(logits).softmax(options);
}

/** The logarithm of `softmax`, accurate also where that underflows. */
export function logSoftmax(logits: TensorLike, options: SoftmaxOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("logSoftmax", surplus);
  return callAlongAxis("LogSoftmax", toTensor(logits), options);
}

function asRows(caller: string, logits: Tensor): Tensor {
  if (logits.rank === 0) throw invalidArgument(`${caller}: logits must have an axis of classes, but is a scalar.`);
  return logits.rank === 2 ? logits : logits.reshape([-1, sizeOf(logits, -1)]);
}

/** The cross-entropy along the last axis. `labels` has the shape of `logits`, and each of its rows sums to 1. */
export function softmaxCrossEntropyWithLogits(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("softmaxCrossEntropyWithLogits", surplus);
  const caller = "softmaxCrossEntropyWithLogits";
  const [scores, wanted] = toTensors([logits, labels]);
  requireSameShape(caller, wanted, scores);
  const losses = call("SoftmaxCrossEntropyWithLogits", [asRows(caller, scores), asRows(caller, wanted)]);
  return scores.rank === 2
    ? losses
    : losses.reshape(range(0, dimsOf(scores).length - 1).map((at) => sizeOf(scores, at)));
}

/** The cross-entropy along the last axis. `labels` holds the number of each row's class. */
export function sparseSoftmaxCrossEntropyWithLogits(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("sparseSoftmaxCrossEntropyWithLogits", surplus);
  const caller = "sparseSoftmaxCrossEntropyWithLogits";
  const [given, scores] = [toTensor(labels, "int32"), toTensor(logits)];
  if (!shapesAgree(given.dims, scores.dims?.slice(0, -1) ?? null)) {
    throw invalidArgument(
      `${caller}: labels must have the shape of logits ${showShape(scores.dims)} less its last axis, but has ` +
        `${showShape(given.dims)}.`,
    );
  }
  const classes = isInteger(given.dtype) && given.dtype !== "int32" ? given.cast("int64") : given;
  if (scores.rank === 2) return call("SparseSoftmaxCrossEntropyWithLogits", [scores, classes]);
  const losses = call("SparseSoftmaxCrossEntropyWithLogits", [asRows(caller, scores), classes.reshape([-1])]);
  return reshapeLike(losses, classes);
}

/** The cross-entropy of each element, as a class of its own that has probability `labels`. */
export function sigmoidCrossEntropyWithLogits(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("sigmoidCrossEntropyWithLogits", surplus);
  const [x, wanted] = toTensors([logits, labels]);
  requireSameShape("sigmoidCrossEntropyWithLogits", wanted, x);
  // Only -|x| is exponentiated. Selecting, unlike max and abs, keeps the slope right at 0.
  const isPositive = x.greaterEqual(0);
  const positivePart = choose(isPositive, x, 0);
  const negativeSize = choose(isPositive, x.neg(), x);
  return positivePart.sub(x.mul(wanted)).add(call("Log1p", [negativeSize.exp()]));
}

/** Adds a vector along the last axis. */
export function biasAdd(x: TensorLike, bias: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("biasAdd", surplus);
  return call("BiasAdd", toTensors([x, bias]));
}

/** Half the sum of the squares. */
export function l2Loss(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("l2Loss", surplus);
  return call("L2Loss", [toTensor(x)]);
}

/** For `dropout`. */
export interface DropoutOptions {
  /** The shape of the random mask, which is broadcast. By default that of `x`. */
  noiseShape?: IntegersLike;
  /** Two integers that alone decide the mask. Without them, each call draws a new one. */
  seed?: IntegersLike;
}

const DROPOUT_RULES = { noiseShape: is.checkedInUse, seed: is.checkedInUse };
const DROPOUT_RATE = is.number({ least: 0, below: 1 });

/** Zeroes each element with probability `rate`, and scales the others so that the expected value stays. */
export function dropout(x: TensorLike, rate: number, options: DropoutOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("dropout", surplus);
  const { noiseShape, seed } = checkOptions("dropout", options, DROPOUT_RULES);
  check("dropout: rate", rate, DROPOUT_RATE);
  const input = toTensor(x);
  if (!isFloat(input.dtype)) throw invalidArgument(`dropout: the input must be floats, but is ${input.dtype}.`);
  if (rate === 0) return call("Identity", [input]);
  const shape = noiseShape === undefined ? shapeOf(input) : toIntegers(noiseShape);
  const noise =
    seed === undefined
      ? call("RandomUniform", [shape], { dtype: "float32" })
      : call("StatelessRandomUniform", [shape, toIntegers(seed)], { dtype: "float32" });
  const isKept = noise.greaterEqual(rate);
  const mask = noiseShape === undefined ? isKept : call("BroadcastTo", [isKept, shapeOf(input)]);
  return choose(mask, input.mul(1 / (1 - rate)), 0);
}

/** The mean and the (biased) variance over some axes; by default over all. */
export function moments(
  x: TensorLike,
  options: ReduceOptions = {},
  ...surplus: []
): { mean: Tensor; variance: Tensor } {
  checkNoSurplus("moments", surplus);
  const { axis, keepDims = false } = checkOptions("moments", options, REDUCE_RULES);
  const input = toTensor(x);
  if (!isFloat(input.dtype)) throw invalidArgument(`moments: the input must be floats, but is ${input.dtype}.`);
  // The squares of halves overflow early.
  const wide = input.cast(widenedHalf(input.dtype));
  const centre = wide.mean({ axis, keepDims: true });
  const variance = wide.sub(centre).square().mean({ axis, keepDims });
  return {
    mean: (keepDims ? centre : reshapeLike(centre, variance)).cast(input.dtype),
    variance: variance.cast(input.dtype),
  };
}

/** For `batchNormalization`. */
export interface BatchNormalizationOptions {
  /** 1 by default. */
  scale?: TensorLike;
  /** 0 by default. */
  offset?: TensorLike;
  /** Added to the variance. 0.001 by default. */
  epsilon?: number;
}

const BATCH_NORM_RULES = { scale: is.checkedInUse, offset: is.checkedInUse, epsilon: is.checkedInUse };

/** `(x - mean) / sqrt(variance + epsilon) * scale + offset`, with broadcasting. */
export function batchNormalization(
  x: TensorLike,
  mean: TensorLike,
  variance: TensorLike,
  options: BatchNormalizationOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("batchNormalization", surplus);
  const { scale, offset, epsilon = 1e-3 } = checkOptions("batchNormalization", options, BATCH_NORM_RULES);
  const [input, centre, spread] = toTensors([x, mean, variance]);
  const factor = spread.add(epsilon).rsqrt();
  const scaled = input.sub(centre).mul(scale === undefined ? factor : factor.mul(scale));
  return offset === undefined ? scaled : scaled.add(offset);
}
