// Standardises features by the statistics of a whole data set.

import { range, sameItems } from "../../core/arrays.ts";
import { type TensorLike, toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { isBigInteger, widenedHalf } from "../../core/dtype.ts";
import { type NumberArray, readNumbers } from "../../core/elements.ts";
import { failedPrecondition, invalidArgument, locate, locating } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { scope } from "../../core/scope.ts";
import { elementCount, isFullyKnown, type Shape, shapesAgree, showShape, UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { dimsOf } from "../../ops/gradient-support.ts";
import { Layer } from "../module.ts";
import { fixProperties } from "../properties.ts";
import { type AdaptData, batchesOf } from "./adapt-data.ts";
import { Adapted, lasting } from "./adapted.ts";
import { toFloats, toReals } from "./floats.ts";
import { RunningMoments } from "./running-moments.ts";

/** For `Normalization`. */
export interface NormalizationOptions {
  /** The axes along which each place has statistics of its own. -1 by default; with null, all elements share them. */
  axis?: number | readonly number[] | null;
  /** In place of `adapt`, with `variance`. It is broadcast to the sizes of those axes. */
  mean?: TensorLike;
  /** In the shape of `mean`. */
  variance?: TensorLike;
  /** Whether it turns standardised values back into the original ones. */
  invert?: boolean;
}

const AXES = is.satisfying("an integer, an array of them, or null", (axis) => [axis].flat().every(Number.isInteger));
const OPTIONS = { axis: is.orNull(AXES), mean: is.checkedInUse, variance: is.checkedInUse, invert: is.flag };

/** Keras's floor under the deviation, for a feature that is constant. */
const LEAST_DEVIATION = 1e-7;

interface Statistics {
  readonly shape: Shape;
  readonly means: readonly number[];
  readonly deviations: readonly number[];
}

function statisticsOf(mean: Tensor, variance: Tensor, axes: number): Statistics {
  const shape = mean.sizes;
  if (!sameItems(shape, variance.sizes) || shape.length > axes) {
    const found = `${showShape(shape)} and ${showShape(variance.sizes)}`;
    throw invalidArgument(`mean and variance must have one shape, of rank ${axes} or less, but have ${found}.`);
  }
  const [means, variances] = [mean, variance].map(({ storage, dtype }) => readNumbers(storage, dtype));
  const wrong = means.findIndex((value, at) => !Number.isFinite(value + variances[at]) || variances[at] < 0);
  if (wrong >= 0) {
    throw invalidArgument(
      `feature ${wrong} cannot have the mean ${means[wrong]} and the variance ${variances[wrong]}.`,
    );
  }
  return { shape, means, deviations: variances.map((value) => Math.max(Math.sqrt(value), LEAST_DEVIATION)) };
}

/** Gives `(x - mean) / sqrt(variance)` for each feature. The statistics come from `adapt` or are given, and are not trained. */
export class Normalization extends Layer<TensorLike> {
  /** float64, in the sizes of the axes in `axis`. It is empty until the layer is adapted. */
  declare readonly mean: Variable;
  /** As `mean`. */
  declare readonly variance: Variable;
  readonly #axes: readonly number[];
  readonly #invert: boolean;
  readonly #isGiven: boolean;
  readonly #statistics: Adapted<Statistics>;

  constructor(options: NormalizationOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("Normalization", surplus);
    const { axis = -1, mean, variance, invert = false } = checkOptions("Normalization", options, OPTIONS);
    this.#axes = [axis ?? []].flat();
    this.#invert = invert;
    this.#isGiven = mean !== undefined || variance !== undefined;
    const derive = (...[means, variances]: Tensor[]): Statistics => statisticsOf(means, variances, this.#axes.length);
    this.#statistics = new Adapted(this, { mean: "float64", variance: "float64" }, derive);
    fixProperties(this, {}, ["axis", "invert"]);
    if (!this.#isGiven) return;
    if (mean === undefined || variance === undefined) {
      throw invalidArgument("Normalization: give both mean and variance, or neither.");
    }
    const copy = (given: TensorLike): Tensor => toReals(toTensor(given, "float64")).cast("float64").alias();
    locating("Normalization", () => this.#statistics.set(lasting(() => [mean, variance].map(copy))));
  }

  /** Takes the mean and the variance from the data, in place of any earlier ones. NaN counts as a missing value. */
  async adapt(data: AdaptData, ...surplus: []): Promise<void> {
    checkNoSurplus("Normalization.adapt", surplus);
    try {
      if (this.#isGiven) throw failedPrecondition("this layer was given its mean and variance.");
      this.#statistics.set(await this.#measure(data));
    } catch (error) {
      throw locate(error, "Normalization.adapt");
    }
  }

  protected forward(input: TensorLike): Tensor {
    const { shape, means, deviations } = this.#statistics.get();
    const x = toFloats(input);
    const wide = this.#withFeatures(x, shape).cast(widenedHalf(x.dtype));
    const aligned = this.#align(x, shape).map((size) => size || 1);
    const [mean, deviation] = [means, deviations].map((values) => fromElements(wide.dtype, aligned, values));
    return (this.#invert ? wide.mul(deviation).add(mean) : wide.sub(mean).div(deviation)).cast(x.dtype);
  }

  /** In rising order. */
  #axesOf(x: Tensor): number[] {
    const { length: rank } = dimsOf(x);
    const axes = this.#axes.map((axis) => (axis < 0 ? axis + rank : axis));
    if (new Set(axes).size === axes.length && axes.every((axis) => axis >= 0 && axis < rank)) {
      return axes.sort((a, b) => a - b);
    }
    throw invalidArgument(`axis [${this.#axes.join(", ")}] does not name distinct axes of ${showShape(x.dims)}.`);
  }

  /** For each axis of `x`, the size of the statistics along it, if they have one. */
  #align(x: Tensor, features: Shape): Shape {
    const axes = this.#axesOf(x).slice(this.#axes.length - features.length);
    return dimsOf(x).map((_, axis) => features[axes.indexOf(axis)] ?? UNKNOWN);
  }

  /** Broadcasting would let through an input that has one feature where there were several. */
  #withFeatures(x: Tensor, features: Shape): Tensor {
    const shape = this.#align(x, features).map((size) => (this.#isGiven && size === 1 ? UNKNOWN : size));
    if (!shapesAgree(x.dims, shape)) {
      throw invalidArgument(
        `the input has shape ${showShape(x.dims)}, but the statistics are for ${showShape(shape)}.`,
      );
    }
    return isFullyKnown(this.#axesOf(x).map((axis) => dimsOf(x)[axis])) ? x : call("EnsureShape", [x], { shape });
  }

  async #measure(data: AdaptData): Promise<Tensor[]> {
    let first: { readonly shape: Shape; readonly moments: RunningMoments } | undefined;
    for await (const batch of batchesOf(data, "float64")) {
      if (dimsOf(batch).includes(0)) continue;
      const kept = this.#axesOf(toReals(batch));
      const others = range(0, dimsOf(batch).length).filter((axis) => !kept.includes(axis));
      if (kept.length > 0 && others.length === 0) {
        throw invalidArgument(
          `every element of a batch of shape ${showShape(batch.dims)} would be a feature of its own. Batch the ` +
            "examples, or for a single feature give axis: null.",
        );
      }
      const shape = kept.map((axis) => dimsOf(batch)[axis]);
      first ??= { shape, moments: new RunningMoments(elementCount(shape)) };
      if (!sameItems(shape, first.shape)) {
        throw invalidArgument(`a batch has features ${showShape(shape)}, but the first had ${showShape(first.shape)}.`);
      }
      first.moments.add(await rowsOf(batch, [...others, ...kept]));
    }
    if (!first) throw invalidArgument("the data has no examples.");
    const { shape, moments } = first;
    return [moments.means, moments.variances()].map((values) => fromElements("float64", shape, values));
  }
}

/** The elements as numbers, with the axes in this order. */
async function rowsOf(batch: Tensor, order: readonly number[]): Promise<ArrayLike<number>> {
  const rows = scope(() => {
    const numbers = isBigInteger(batch.dtype) ? batch.cast("float64") : batch;
    return (order.every((axis, at) => axis === at) ? numbers : numbers.transpose(order)).alias();
  });
  try {
    return await rows.data<NumberArray>();
  } finally {
    rows.dispose();
  }
}
