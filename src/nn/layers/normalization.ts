// Layers that standardise their input, then scale and shift each channel by what they learn.

import { range } from "../../core/arrays.ts";
import { widenedHalf } from "../../core/dtype.ts";
import { checkNoSurplus, checkOptions, type OptionRules } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { batchNormalization, moments } from "../../ops/api/nn.ts";
import { dimsOf } from "../../ops/gradient-support.ts";
import { ones, zeros } from "../initializers.ts";
import { type CallOptions, Layer } from "../module.ts";
import { fixProperties, holdVariables } from "../properties.ts";
import { requireSameChannels, withChannels } from "./channels.ts";

/** For `LayerNorm` and `BatchNorm`. */
export interface LayerNormOptions {
  /** Added to the variance. 0.001 by default. */
  epsilon?: number;
  /** Whether it learns a factor, `gamma`. True by default. */
  scale?: boolean;
  /** Whether it learns an offset, `beta`. True by default. */
  center?: boolean;
}

const LAYER_NORM_OPTIONS = { epsilon: is.number({ least: 0 }), scale: is.flag, center: is.flag };

/** For `BatchNorm`. */
export interface BatchNormOptions extends LayerNormOptions {
  /** How much of the moving statistics each training step keeps. 0.99 by default. */
  momentum?: number;
}

const BATCH_NORM_OPTIONS = { ...LAYER_NORM_OPTIONS, momentum: is.orNull(is.number({ least: 0, below: 1 })) };

interface Statistics {
  readonly mean: Tensor | Variable;
  readonly variance: Tensor | Variable;
}

abstract class Normalization extends Layer {
  /** The learned factor, [channels], after the first call. */
  declare gamma: Variable | undefined;
  /** The learned offset, [channels], after the first call. */
  declare beta: Variable | undefined;
  readonly #options: Required<LayerNormOptions>;
  #channels: number | undefined;

  /** @internal */
  constructor(caller: string, options: LayerNormOptions, rules: OptionRules<LayerNormOptions>) {
    super();
    const { epsilon = 1e-3, scale = true, center = true } = checkOptions(caller, options, rules);
    this.#options = { epsilon, scale, center };
    fixProperties(this, {}, Object.keys(rules));
    holdVariables(this, { gamma: scale, beta: center });
  }

  /** @internal */
  protected abstract statistics(x: Tensor, channels: number, options: CallOptions): Statistics;

  protected forward(input: Tensor, options: CallOptions): Tensor {
    const { x, channels } = withChannels(input, 2);
    this.#channels ??= channels;
    requireSameChannels(channels, this.#channels);
    // A half is too coarse for a variance, and for the small steps of a moving average.
    const dtype = widenedHalf(x.dtype);
    const { epsilon, scale, center } = this.#options;
    if (scale) this.gamma ??= this.newVariable("gamma", [channels], ones(), { dtype });
    if (center) this.beta ??= this.newVariable("beta", [channels], zeros(), { dtype });
    const wide = x.cast(dtype);
    const { mean, variance } = this.statistics(wide, channels, options);
    return batchNormalization(wide, mean, variance, { scale: this.gamma, offset: this.beta, epsilon }).cast(x.dtype);
  }
}

/** Standardises each vector along the last axis. */
export class LayerNorm extends Normalization {
  constructor(options: LayerNormOptions = {}, ...surplus: []) {
    super("LayerNorm", options, LAYER_NORM_OPTIONS);
    checkNoSurplus("LayerNorm", surplus);
  }

  /** @internal */
  protected statistics(x: Tensor): Statistics {
    return moments(x, { axis: -1, keepDims: true });
  }
}

/** Standardises each channel: by the batch's statistics in training, and otherwise or if frozen by their moving averages. */
export class BatchNorm extends Normalization {
  /** [channels]. It is not trainable. */
  declare movingMean: Variable | undefined;
  /** [channels]. It is not trainable. */
  declare movingVariance: Variable | undefined;
  readonly #momentum: number;

  constructor(options: BatchNormOptions = {}, ...surplus: []) {
    super("BatchNorm", options, BATCH_NORM_OPTIONS);
    checkNoSurplus("BatchNorm", surplus);
    this.#momentum = options.momentum ?? 0.99;
    holdVariables(this, { movingMean: true, movingVariance: true });
  }

  /** @internal */
  protected statistics(x: Tensor, channels: number, { training }: CallOptions): Statistics {
    const state = { dtype: x.dtype, trainable: false };
    this.movingMean ??= this.newVariable("movingMean", [channels], zeros(), state);
    this.movingVariance ??= this.newVariable("movingVariance", [channels], ones(), state);
    // An empty batch has no statistics, and its NaNs would stay in the averages for good.
    const learns = training && this.trainable && !dimsOf(x).includes(0);
    if (!learns) return { mean: this.movingMean, variance: this.movingVariance };
    const batch = moments(x, { axis: range(0, dimsOf(x).length - 1) });
    this.movingMean.assignAdd(batch.mean.sub(this.movingMean).mul(1 - this.#momentum));
    this.movingVariance.assignAdd(batch.variance.sub(this.movingVariance).mul(1 - this.#momentum));
    return batch;
  }
}
