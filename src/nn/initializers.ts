// The `initializers` namespace: first values for variables. Random ones follow `tf.random.setSeed`.

import { product } from "../core/arrays.ts";
import { type TensorLike, toIntegers, toTensor } from "../core/convert.ts";
import { call, dispatch } from "../core/dispatch.ts";
import { checkDType, type DType } from "../core/dtype.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import { check, is } from "../core/rules.ts";
import { checkConcreteShape, type Shape, showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";

/** Gives the first value of a variable. */
export type Initializer = (shape: Shape, dtype: DType) => Tensor;

/** The standard deviation of a standard normal that is cut off at -2 and 2. */
const TRUNCATED_STDDEV = 0.8796256610342398;

const sample = (op: string, shape: Shape, dtype: DType): Tensor => call(op, [toIntegers(shape)], { dtype });

/** For an initializer that has no settings. */
function maker(name: string, make: () => Initializer): () => Initializer {
  return (...surplus: unknown[]) => {
    if (Array.isArray(surplus[0]))
      throw invalidArgument(`${name} makes an initializer, so pass ${name}() with brackets.`);
    checkNoSurplus(name, surplus);
    return make();
  };
}

/** A number, or values that broadcast to the variable's shape. */
export function constant(value: TensorLike, ...surplus: []): Initializer {
  checkNoSurplus("constant", surplus);
  return (shape, dtype) => call("BroadcastTo", [toTensor(value, checkDType(dtype)), toIntegers(shape)]);
}

/** All zeros. */
export const zeros: () => Initializer = maker("zeros", () => constant(0));

/** All ones. */
export const ones: () => Initializer = maker("ones", () => constant(1));

/** Spread evenly over [-limit, limit). */
export function uniform(limit = 0.05, ...surplus: []): Initializer {
  checkNoSurplus("uniform", surplus);
  check("uniform: limit", limit, is.number({ least: 0 }));
  return (shape, dtype) =>
    sample("RandomUniform", shape, dtype)
      .mul(2 * limit)
      .sub(limit);
}

/** Normally distributed around 0. */
export function normal(stddev = 0.05, ...surplus: []): Initializer {
  checkNoSurplus("normal", surplus);
  check("normal: stddev", stddev, is.number({ least: 0 }));
  return (shape, dtype) => sample("RandomStandardNormal", shape, dtype).mul(stddev);
}

/** Like `normal`, but numbers two or more standard deviations from 0 are drawn again. */
export function truncatedNormal(stddev = 0.05, ...surplus: []): Initializer {
  checkNoSurplus("truncatedNormal", surplus);
  check("truncatedNormal: stddev", stddev, is.number({ least: 0 }));
  return (shape, dtype) => sample("TruncatedNormal", shape, dtype).mul(stddev);
}

/** For `varianceScaling`. */
export interface VarianceScalingOptions {
  /** 1 by default. */
  scale?: number;
  /** What the variance is divided by: a unit's inputs (the default), its outputs, or the mean of the two. */
  mode?: "fanIn" | "fanOut" | "fanAverage";
  /** truncatedNormal by default. */
  distribution?: "truncatedNormal" | "normal" | "uniform";
}

const FANS = {
  fanIn: (inputs: number) => inputs,
  fanOut: (_: number, outputs: number) => outputs,
  fanAverage: (inputs: number, outputs: number) => (inputs + outputs) / 2,
};

const DISTRIBUTIONS = {
  truncatedNormal: (stddev: number) => truncatedNormal(stddev / TRUNCATED_STDDEV),
  normal,
  uniform: (stddev: number) => uniform(Math.sqrt(3) * stddev),
};

const VARIANCE_SCALING_OPTIONS = {
  scale: is.number({ above: 0 }),
  mode: is.oneOf(Object.keys(FANS)),
  distribution: is.oneOf(Object.keys(DISTRIBUTIONS)),
};

/** Has the variance `scale / fan`, for a variable of shape [...window, inputs, outputs]. */
export function varianceScaling(options: VarianceScalingOptions = {}, ...surplus: []): Initializer {
  checkNoSurplus("varianceScaling", surplus);
  checkOptions("varianceScaling", options, VARIANCE_SCALING_OPTIONS);
  const { scale = 1, mode = "fanIn", distribution = "truncatedNormal" } = options;
  return (shape, dtype) => {
    const [inputs = 1, outputs = inputs] = checkConcreteShape(shape).slice(-2);
    const fan = product(shape.slice(0, -2)) * FANS[mode](inputs, outputs);
    return DISTRIBUTIONS[distribution](Math.sqrt(scale / Math.max(fan, 1)))(shape, dtype);
  };
}

/** Keeps the variance of values and of gradients about equal from layer to layer. The default for kernels. */
export const glorotUniform: () => Initializer = maker("glorotUniform", () =>
  varianceScaling({ mode: "fanAverage", distribution: "uniform" }),
);

/** The variance of `glorotUniform`, from a truncated normal. */
export const glorotNormal: () => Initializer = maker("glorotNormal", () => varianceScaling({ mode: "fanAverage" }));

/** Keeps the variance of values equal from layer to layer under ReLU. */
export const heUniform: () => Initializer = maker("heUniform", () =>
  varianceScaling({ scale: 2, distribution: "uniform" }),
);

/** The variance of `heUniform`, from a truncated normal. */
export const heNormal: () => Initializer = maker("heNormal", () => varianceScaling({ scale: 2 }));

/** A random matrix with orthonormal rows or columns, times `gain`. All axes but the last count as rows. */
export function orthogonal(gain = 1, ...surplus: []): Initializer {
  checkNoSurplus("orthogonal", surplus);
  check("orthogonal: gain", gain, is.number({ above: 0 }));
  return (shape, dtype) => {
    if (checkConcreteShape(shape).length < 2)
      throw invalidArgument(`orthogonal: the rank must be 2 or more, but got ${showShape(shape)}.`);
    const [rows, columns] = [product(shape.slice(0, -1)), shape[shape.length - 1]];
    const tall = sample("RandomStandardNormal", [Math.max(rows, columns), Math.min(rows, columns)], "float64");
    const [q, r] = dispatch("Qr", [tall]);
    // A factorisation prefers some signs. Undoing them makes every orthogonal matrix equally likely.
    const basis = q.mul(call("Sign", [call("DiagPart", [r])])).mul(gain);
    return (rows < columns ? basis.transpose([1, 0]) : basis).reshape(shape).cast(dtype);
  };
}
