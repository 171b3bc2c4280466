// The activations that a layer can be given by name.

import { toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import type { Tensor } from "../../core/tensor.ts";

type ActivationFunction = (x: Tensor) => Tensor;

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

export function toActivation(caller: string, activation: Activation = "linear"): ActivationFunction {
  if (typeof activation === "function") return (x) => locating("the activation", () => toTensor(activation(x)));
  if (Object.hasOwn(BY_NAME, activation)) return BY_NAME[activation];
  const names = Object.keys(BY_NAME).join(", ");
  throw invalidArgument(
    `${caller}: activation must be a function or one of ${names}, but got ${describe(activation)}.`,
  );
}
