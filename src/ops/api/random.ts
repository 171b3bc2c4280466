// The `tf.random` namespace. Without a `seed`, a function takes the next draw of the global sequence, also on each call
// of a traced function. With one, it is a pure function of its arguments and gives what TensorFlow's stateless op does.

import { type IntegersLike, type TensorLike, toIntegers, toTensor, toTensors } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { type DType, isInteger } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs } from "../../core/op.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { restartDraws } from "../../runtime/random-state.ts";
import { shapeOf } from "../gradient-support.ts";
import { PHILOX } from "../random/sources.ts";

/** For every random function. */
export interface SeedOptions {
  /** Two integers, or `n` for `[n, 0]`, that alone decide the result. Without them, each call gives new numbers. */
  seed?: IntegersLike;
}

/** For every distribution. */
export interface SampleOptions extends SeedOptions {
  /** That of the result. Each function says what its default is. */
  dtype?: DType;
}

/** For `uniform`. */
export interface UniformOptions extends SampleOptions {
  /** The least value. 0 by default. */
  minval?: TensorLike;
  /** The limit, which is left out of the range. 1 by default for floats, and required for integers. */
  maxval?: TensorLike;
}

/** For `normal` and `truncatedNormal`. */
export interface NormalOptions extends SampleOptions {
  /** 0 by default. */
  mean?: TensorLike;
  /** 1 by default. */
  stddev?: TensorLike;
}

/** For `gamma`. */
export interface GammaOptions extends SampleOptions {
  /** The rate, by which the samples are divided. 1 by default. */
  beta?: TensorLike;
}

const SEED_RULES = { seed: is.checkedInUse };
const SAMPLE_RULES = { dtype: is.dtype, ...SEED_RULES };
const UNIFORM_RULES = { minval: is.checkedInUse, maxval: is.checkedInUse, ...SAMPLE_RULES };
const NORMAL_RULES = { mean: is.checkedInUse, stddev: is.checkedInUse, ...SAMPLE_RULES };
const GAMMA_RULES = { beta: is.checkedInUse, ...SAMPLE_RULES };
const WHOLE_SEED = is.satisfying("an integer", (seed) => typeof seed === "bigint" || Number.isSafeInteger(seed));

/** Restarts the global sequence: the same calls in the same order then give the same numbers. */
export function setSeed(seed: number | bigint, ...surplus: []): void {
  checkNoSurplus("setSeed", surplus);
  restartDraws(BigInt(check("setSeed: the seed", seed, WHOLE_SEED)));
}

function toSeed(seed: IntegersLike): Tensor {
  if (typeof seed === "number" || typeof seed === "bigint") return toSeed([seed, 0] as TensorLike);
  const isPlain = Array.isArray(seed) && seed.every((part) => typeof part !== "object");
  return isPlain ? toTensor(seed as TensorLike, "int64") : toIntegers(seed);
}

/** Calls the stateful op, or with a seed the stateless one, which takes it after the shape. */
function draw(
  [stateful, stateless]: readonly [string, string],
  shape: IntegersLike,
  seed: IntegersLike | undefined,
  parameters: readonly Tensor[],
  attrs?: Attrs,
): Tensor {
  if (seed === undefined) return call(stateful, [toIntegers(shape), ...parameters], attrs);
  return call(stateless, [toIntegers(shape), toSeed(seed), ...parameters], attrs);
}

/** Numbers spread evenly over [minval, maxval); float32 by default. */
export function uniform(shape: IntegersLike, options: UniformOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("uniform", surplus);
  const { minval, maxval, dtype = "float32", seed } = checkOptions("uniform", options, UNIFORM_RULES);
  if (isInteger(dtype)) {
    if (maxval === undefined) throw invalidArgument(`uniform: maxval is required for ${dtype}.`);
    const bounds = [toTensor(minval ?? 0, dtype), toTensor(maxval, dtype)];
    const attrs = seed === undefined ? { Tout: dtype } : { dtype };
    return draw(["RandomUniformInt", "StatelessRandomUniformInt"], shape, seed, bounds, attrs);
  }
  const unit = draw(["RandomUniform", "StatelessRandomUniform"], shape, seed, [], { dtype });
  if (minval === undefined) return maxval === undefined ? unit : unit.mul(maxval);
  return unit.mul(toTensor(maxval ?? 1, dtype).sub(minval)).add(minval);
}

function scaledNormal(
  caller: string,
  ops: readonly [string, string],
  shape: IntegersLike,
  options: NormalOptions,
): Tensor {
  const { mean, stddev, dtype = "float32", seed } = checkOptions(caller, options, NORMAL_RULES);
  const standard = draw(ops, shape, seed, [], { dtype });
  const scaled = stddev === undefined ? standard : standard.mul(stddev);
  return mean === undefined ? scaled : scaled.add(mean);
}

/** Normally distributed numbers; float32 by default. */
export function normal(shape: IntegersLike, options: NormalOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("normal", surplus);
  return scaledNormal("normal", ["RandomStandardNormal", "StatelessRandomNormal"], shape, options);
}

/** Like `normal`, but numbers two or more standard deviations from the mean are drawn again. */
export function truncatedNormal(shape: IntegersLike, options: NormalOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("truncatedNormal", surplus);
  return scaledNormal("truncatedNormal", ["TruncatedNormal", "StatelessTruncatedNormal"], shape, options);
}

/** The shape that a stateless op needs to draw `shape` samples for each element of `parameters`. */
function shapeForEach(shape: IntegersLike, parameters: Tensor): Tensor {
  return call("ConcatV2", [toIntegers(shape).cast("int32"), shapeOf(parameters), toIntegers(0)]);
}

/** Gamma-distributed numbers. The result's shape is `shape` followed by that of `alpha` and `beta` broadcast together. */
export function gamma(shape: IntegersLike, alpha: TensorLike, options: GammaOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("gamma", surplus);
  const { beta = 1, dtype, seed } = checkOptions("gamma", options, GAMMA_RULES);
  const given = toTensor(alpha, dtype);
  const [concentration, rate] = toTensors([given.cast(dtype ?? given.dtype), beta]);
  const alphas = concentration.add(call("ZerosLike", [rate]));
  const sizes = seed === undefined ? shape : shapeForEach(shape, alphas);
  return draw(["RandomGamma", "StatelessRandomGammaV2"], sizes, seed, [alphas]).div(rate);
}

/** Poisson-distributed counts, float32 by default. The result's shape is `shape` followed by that of `rate`. */
export function poisson(shape: IntegersLike, rate: TensorLike, options: SampleOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("poisson", surplus);
  const { dtype = "float32", seed } = checkOptions("poisson", options, SAMPLE_RULES);
  const rates = toTensor(rate);
  const sizes = seed === undefined ? shape : shapeForEach(shape, rates);
  return draw(["RandomPoissonV2", "StatelessRandomPoisson"], sizes, seed, [rates], { dtype });
}

/** For each row of `logits`, of shape [rows, classes], draws `numSamples` class numbers; int64 by default. */
export function categorical(
  logits: TensorLike,
  numSamples: IntegersLike,
  options: SampleOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("categorical", surplus);
  const { dtype, seed } = checkOptions("categorical", options, SAMPLE_RULES);
  const inputs = [toTensor(logits), toIntegers(numSamples)];
  if (seed === undefined) return call("Multinomial", inputs, { output_dtype: dtype });
  return call("StatelessMultinomial", [...inputs, toSeed(seed)], { output_dtype: dtype });
}

/** Puts the slices along the first axis in a random order. */
export function shuffle(value: TensorLike, options: SeedOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("shuffle", surplus);
  const { seed } = checkOptions("shuffle", options, SEED_RULES);
  if (seed === undefined) return call("RandomShuffle", [toTensor(value)]);
  const keyAndCounter = dispatch("StatelessRandomGetKeyCounter", [toSeed(seed)]);
  return call("StatelessShuffle", [toTensor(value), ...keyAndCounter, toIntegers(PHILOX)]);
}
