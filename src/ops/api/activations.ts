// Public activation functions.

import { type TensorLike, toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { type UnaryFunction, unary } from "./elementwise.ts";

/** `max(x, 0)`. */
export const relu: UnaryFunction = unary("Relu");

/** `min(max(x, 0), 6)`. */
export const relu6: UnaryFunction = unary("Relu6");

/** `x` above zero, and `exp(x) - 1` below. */
export const elu: UnaryFunction = unary("Elu");

/** The exponential linear unit, scaled so that it keeps a mean of 0 and a variance of 1. */
export const selu: UnaryFunction = unary("Selu");

/** `1 / (1 + exp(-x))`. */
export const sigmoid: UnaryFunction = unary("Sigmoid");

/** `log(1 + exp(x))`, without overflow. */
export const softplus: UnaryFunction = unary("Softplus");

/** `x / (1 + abs(x))`. */
export const softsign: UnaryFunction = unary("Softsign");

/** `x` above zero, and `alpha * x` below. `alpha` is 0.2 by default. */
export function leakyRelu(x: TensorLike, options: { alpha?: number } = {}, ...surplus: []): Tensor {
  checkNoSurplus("leakyRelu", surplus);
  const { alpha } = checkOptions("leakyRelu", options, { alpha: is.checkedInUse });
  return call("LeakyRelu", [toTensor(x)], { alpha });
}

/** `x * sigmoid(x)`, also called swish. */
export function silu(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("silu", surplus);
  const features = toTensor(x);
  return features.mul(features.sigmoid());
}

/** `log(sigmoid(x))`, without underflow. */
export function logSigmoid(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("logSigmoid", surplus);
  return softplus(toTensor(x).neg()).neg();
}

/** From Hendrycks and Gimpel, "Gaussian Error Linear Units" (2016). */
const GELU_CUBIC = 0.044715;

/** `x` times the standard normal distribution function of `x`; with `approximate`, by the usual formula in tanh. */
export function gelu(x: TensorLike, options: { approximate?: boolean } = {}, ...surplus: []): Tensor {
  checkNoSurplus("gelu", surplus);
  const { approximate = false } = checkOptions("gelu", options, { approximate: is.flag });
  const features = toTensor(x);
  // Both forms avoid the sum 1 + erf or 1 + tanh, which cancels for negative x.
  if (!approximate) return features.mul(0.5).mul(call("Erfc", [features.mul(-Math.SQRT1_2)]));
  const slope = 2 * Math.sqrt(2 / Math.PI);
  const cubicFactor = features
    .square()
    .mul(slope * GELU_CUBIC)
    .add(slope);
  return features.mul(features.mul(cubicFactor).sigmoid());
}
