// The activations that a layer can be given by name.

import { toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { locating } from "../../core/errors.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";

export type ActivationFunction = (x: Tensor) => Tensor;

function op(name: string): ActivationFunction {
  return (x) => call(name, [x]);
}

/** The activations that can be given by name. */
type ActivationName =
  | "linear"
  | "relu"
  | "relu6"
  | "leakyRelu"
  | "elu"
  | "selu"
  | "gelu"
  | "silu"
  | "sigmoid"
  | "tanh"
  | "softplus"
  | "softmax";

const BY_NAME: Readonly<Record<ActivationName, ActivationFunction>> = {
  linear: (x) => x,
  relu: op("Relu"),
  relu6: op("Relu6"),
  leakyRelu: op("LeakyRelu"),
  elu: op("Elu"),
  selu: op("Selu"),
  gelu: (x) => x.mul(0.5).mul(call("Erfc", [x.mul(-Math.SQRT1_2)])),
  silu: (x) => x.mul(x.sigmoid()),
  sigmoid: op("Sigmoid"),
  tanh: op("Tanh"),
  softplus: op("Softplus"),
  softmax: op("Softmax"),
};

/** What a layer applies to its result: a function, or the name of a common one. */
export type Activation = ActivationName | ActivationFunction;

const NAMES = is.oneOf(Object.keys(BY_NAME));

export const ACTIVATION = is.satisfying(
  `a function or ${NAMES.wanted()}`,
  (value) => typeof value === "function" || NAMES.accepts(value),
);

export function toActivation(activation: Activation): ActivationFunction {
  if (typeof activation !== "function") return BY_NAME[activation];
  return (x) => locating("the activation", () => toTensor(activation(x)));
}
