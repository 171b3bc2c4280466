// Layers that apply a kernel, add a bias and then an activation.

import { times } from "../../core/arrays.ts";
import { toIntegers, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { widenedHalf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions, type OptionRules } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { biasAdd } from "../../ops/api/nn.ts";
import {
  type ConvolutionOptions,
  conv1d,
  conv2d,
  depthwiseConv2d,
  type WindowSizes,
} from "../../ops/api/nn-windows.ts";
import { dimsOf, sizeOf } from "../../ops/gradient-support.ts";
import { glorotUniform, type Initializer, zeros } from "../initializers.ts";
import { Layer } from "../module.ts";
import type { Regularizer } from "../penalties.ts";
import { fixProperties, fixSizes, holdVariables } from "../properties.ts";
import { ACTIVATION, type Activation, toActivation } from "./activations.ts";
import { requireSameChannels, withChannels } from "./channels.ts";

/** For `Dense`, and for the convolutional layers. */
export interface DenseOptions {
  /** Applied last. None by default. */
  activation?: Activation;
  /** True by default. */
  useBias?: boolean;
  /** glorotUniform by default. */
  kernelInitializer?: Initializer;
  /** zeros by default. */
  biasInitializer?: Initializer;
  /** A penalty on the kernel. None by default. */
  kernelRegularizer?: Regularizer;
  /** A penalty on the bias. None by default. */
  biasRegularizer?: Regularizer;
  /** A penalty on the result, which is divided by the size of the batch. None by default. */
  activityRegularizer?: Regularizer;
}

const DENSE_OPTIONS = {
  activation: ACTIVATION,
  useBias: is.flag,
  kernelInitializer: is.callback,
  biasInitializer: is.callback,
  kernelRegularizer: is.callback,
  biasRegularizer: is.callback,
  activityRegularizer: is.callback,
};

abstract class KernelLayer extends Layer {
  /** After the first call. It has Keras's layout. */
  declare kernel: Variable | undefined;
  /** After the first call, unless `useBias` is false. */
  declare bias: Variable | undefined;
  readonly #activation: (x: Tensor) => Tensor;
  readonly #kernelInitializer: Initializer;
  readonly #biasInitializer: Initializer | undefined;
  readonly #regularizers: Partial<Record<"kernel" | "bias" | "activity", Regularizer>>;
  #channels: number | undefined;

  /** @internal */
  constructor(caller: string, options: DenseOptions, rules: OptionRules<DenseOptions>) {
    super();
    checkOptions(caller, options, rules);
    const { useBias = true, kernelInitializer = glorotUniform(), biasInitializer = zeros() } = options;
    this.#activation = toActivation(options.activation ?? "linear");
    this.#kernelInitializer = kernelInitializer;
    this.#biasInitializer = useBias ? biasInitializer : undefined;
    const { kernelRegularizer: kernel, biasRegularizer: bias, activityRegularizer: activity } = options;
    if (bias && !useBias) throw invalidArgument(`${caller}: there is a biasRegularizer, but useBias is false.`);
    this.#regularizers = { kernel, bias, activity };
    fixProperties(this, {}, Object.keys(rules));
    holdVariables(this, { kernel: true, bias: useBias });
  }

  /** @internal */
  protected kernelFor(x: Tensor, channels: number, shape: Shape): Variable {
    this.#channels ??= channels;
    requireSameChannels(channels, this.#channels);
    const options = { dtype: x.dtype, regularizer: this.#regularizers.kernel };
    this.kernel ??= this.newVariable("kernel", shape, this.#kernelInitializer, options);
    return this.kernel;
  }

  /** @internal */
  protected finish(y: Tensor): Tensor {
    if (this.#biasInitializer) {
      const options = { dtype: y.dtype, regularizer: this.#regularizers.bias };
      this.bias ??= this.newVariable("bias", dimsOf(y).slice(-1), this.#biasInitializer, options);
    }
    const result = this.#activation(this.bias ? biasAdd(y, this.bias) : y);
    const { activity } = this.#regularizers;
    if (activity) {
      const penalty = toTensor(activity(result.cast(widenedHalf(result.dtype))));
      this.addLoss(call("DivNoNan", [penalty, toIntegers(sizeOf(result, 0)).cast(penalty.dtype)]));
    }
    return result;
  }
}

/** Maps the last axis of [batch, ..., features] to `units` values. */
export class Dense extends KernelLayer {
  /** The last size of the result. */
  declare readonly units: number;

  constructor(units: number, options: DenseOptions = {}, ...surplus: []) {
    super("Dense", options, DENSE_OPTIONS);
    checkNoSurplus("Dense", surplus);
    fixSizes(this, "Dense", { units });
  }

  protected forward(input: Tensor): Tensor {
    const { x, channels } = withChannels(input, 2);
    return this.finish(x.matMul(this.kernelFor(x, channels, [channels, this.units])));
  }
}

type Sliding = Omit<ConvolutionOptions, "dataFormat">;

/** For `Conv1D` and `Conv2D`. */
export interface ConvOptions extends DenseOptions, Sliding {
  /** Into how many independent groups the channels and the filters are split. 1 by default. */
  groups?: number;
}

/** For `DepthwiseConv2D`. */
export interface DepthwiseConvOptions extends DenseOptions, Sliding {
  /** How many filters each channel has. 1 by default. */
  depthMultiplier?: number;
}

const SLIDING_OPTIONS = { strides: is.checkedInUse, padding: is.checkedInUse, dilations: is.checkedInUse };
const CONV_OPTIONS = { ...DENSE_OPTIONS, ...SLIDING_OPTIONS, groups: is.orNull(is.integer(1)) };
const DEPTHWISE_OPTIONS = { ...DENSE_OPTIONS, ...SLIDING_OPTIONS, depthMultiplier: is.orNull(is.integer(1)) };

function windowShape(caller: string, size: WindowSizes, dimensions: number): Shape {
  const sizes = Array.isArray(size) ? size : times(dimensions, () => size);
  if (sizes.length !== dimensions) {
    throw invalidArgument(`${caller}: kernelSize must be a number or ${dimensions} of them, but is ${describe(size)}.`);
  }
  return sizes.map((taps) => check(`${caller}: kernelSize`, taps, is.integer(1)));
}

const slidingOf = ({ strides, padding, dilations }: Sliding): Sliding => ({ strides, padding, dilations });

abstract class Convolution extends KernelLayer {
  /** The channels of the result. */
  declare readonly filters: number;
  readonly #groups: number;
  readonly #window: Shape;
  readonly #sliding: Sliding;

  /** @internal */
  constructor(dimensions: 1 | 2, filters: number, kernelSize: WindowSizes, options: ConvOptions) {
    const caller = `Conv${dimensions}D`;
    super(caller, options, CONV_OPTIONS);
    this.#groups = options.groups ?? 1;
    this.#window = windowShape(caller, kernelSize, dimensions);
    this.#sliding = slidingOf(options);
    fixSizes(this, caller, { filters }, ["kernelSize"]);
  }

  protected forward(input: Tensor): Tensor {
    const rank = this.#window.length + 2;
    const { x, channels } = withChannels(input, rank, rank);
    if (channels % this.#groups > 0) {
      throw invalidArgument(`the input's ${channels} channels do not divide among ${this.#groups} groups.`);
    }
    const kernel = this.kernelFor(x, channels, [...this.#window, channels / this.#groups, this.filters]);
    return this.finish((rank === 3 ? conv1d : conv2d)(x, kernel, this.#sliding));
  }
}

/** Convolves [batch, width, channels]. */
export class Conv1D extends Convolution {
  constructor(filters: number, kernelSize: WindowSizes, options: ConvOptions = {}, ...surplus: []) {
    super(1, filters, kernelSize, options);
    checkNoSurplus("Conv1D", surplus);
  }
}

/** Convolves [batch, height, width, channels]. */
export class Conv2D extends Convolution {
  constructor(filters: number, kernelSize: WindowSizes, options: ConvOptions = {}, ...surplus: []) {
    super(2, filters, kernelSize, options);
    checkNoSurplus("Conv2D", surplus);
  }
}

/** Convolves each channel of [batch, height, width, channels] on its own. */
export class DepthwiseConv2D extends KernelLayer {
  readonly #multiplier: number;
  readonly #window: Shape;
  readonly #sliding: Sliding;

  constructor(kernelSize: WindowSizes, options: DepthwiseConvOptions = {}, ...surplus: []) {
    const caller = "DepthwiseConv2D";
    super(caller, options, DEPTHWISE_OPTIONS);
    checkNoSurplus("DepthwiseConv2D", surplus);
    this.#multiplier = options.depthMultiplier ?? 1;
    this.#window = windowShape(caller, kernelSize, 2);
    this.#sliding = slidingOf(options);
    fixProperties(this, {}, ["kernelSize"]);
  }

  protected forward(input: Tensor): Tensor {
    const { x, channels } = withChannels(input, 4, 4);
    const kernel = this.kernelFor(x, channels, [...this.#window, channels, this.#multiplier]);
    return this.finish(depthwiseConv2d(x, kernel, this.#sliding));
  }
}
