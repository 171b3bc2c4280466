// Convolutions and pools. Images have their channels last, unless `dataFormat` says otherwise.

import { times } from "../../core/arrays.ts";
import { type IntegersLike, type TensorLike, toIntegers, toTensor, toTensors } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs } from "../../core/op.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { dimsOf } from "../gradient-support.ts";
import { fromChannelsLast, isChannelsFirst } from "../nn/support.ts";

/** One number for all spatial axes, or one for each. */
export type WindowSizes = number | readonly number[];

/** For pools and convolutions. */
export interface WindowOptions {
  /** How far the window moves. By default 1 for a convolution, and the window's size for a pool. */
  strides?: WindowSizes;
  /** VALID, the default, adds none. SAME keeps ceil(size / stride) positions. Pairs are [before, after] by axis. */
  padding?: "VALID" | "SAME" | readonly (readonly [number, number])[];
  /** By default the channels are last. */
  dataFormat?: "NWC" | "NCW" | "NHWC" | "NCHW" | "NDHWC" | "NCDHW";
}

/** For the convolutions. */
export interface ConvolutionOptions extends WindowOptions {
  /** How far apart the filter's taps are. 1 by default. */
  dilations?: WindowSizes;
}

/** For one, two and three spatial axes. The default comes first. */
const FORMATS = [
  ["NWC", "NCW"],
  ["NHWC", "NCHW"],
  ["NDHWC", "NCDHW"],
];
const POOL_RULES = FORMATS.map((formats) => ({
  strides: is.checkedInUse,
  padding: is.checkedInUse,
  dataFormat: is.oneOf(formats),
}));
const CONVOLUTION_RULES = POOL_RULES.map((rules) => ({ ...rules, dilations: is.checkedInUse }));

/** Turns options into attributes. The ops know no window of one dimension, so that becomes one of height 1. */
class Layout {
  private readonly format: string;

  constructor(
    private readonly caller: string,
    readonly dimensions: number,
    private readonly options: WindowOptions,
  ) {
    const { dataFormat = FORMATS[dimensions - 1][0] } = options;
    this.format = dimensions === 1 ? dataFormat.replace("W", "HW") : dataFormat;
  }

  steps(name: string, sizes: WindowSizes = 1): readonly number[] {
    return this.forAllAxes(name, typeof sizes === "number" ? times(this.dimensions, () => sizes) : sizes, 1);
  }

  attrs(defaultStrides?: WindowSizes): Attrs {
    const { strides = defaultStrides, padding = "VALID" } = this.options;
    const attrs = { strides: this.steps("strides", strides), data_format: this.format };
    if (typeof padding === "string") return { ...attrs, padding };
    return { ...attrs, padding: "EXPLICIT", explicit_paddings: this.forAllAxes("padding", padding, [0, 0]).flat() };
  }

  /** Applies an op to an image of as many dimensions as the op expects. */
  apply(x: Tensor, op: (image: Tensor) => Tensor): Tensor {
    const heightAxis = isChannelsFirst(this.format) ? 2 : 1;
    return this.dimensions === 1 ? op(x.expandDims(heightAxis)).squeeze({ axis: heightAxis }) : op(x);
  }

  private forAllAxes<T>(name: string, spatial: readonly T[], neutral: T): readonly T[] {
    if (!Array.isArray(spatial) || spatial.length !== this.dimensions) {
      throw invalidArgument(
        `${this.caller}: ${name} needs an item for each of ${this.dimensions} axes, but got ${describe(spatial)}.`,
      );
    }
    return fromChannelsLast([neutral, ...(this.dimensions === 1 ? [neutral] : []), ...spatial, neutral], this.format);
  }
}

function convolutionLayout(caller: string, dimensions: number, options: ConvolutionOptions): [Layout, Attrs] {
  const layout = new Layout(caller, dimensions, checkOptions(caller, options, CONVOLUTION_RULES[dimensions - 1]));
  return [layout, { ...layout.attrs(), dilations: layout.steps("dilations", options.dilations) }];
}

/** Convolves [batch, width, channels] with a filter [width, channels / groups, filters]. */
export function conv1d(x: TensorLike, filter: TensorLike, options: ConvolutionOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("conv1d", surplus);
  const [layout, attrs] = convolutionLayout("conv1d", 1, options);
  const [signal, weights] = toTensors([x, filter]);
  if ((signal.rank ?? 3) !== 3 || (weights.rank ?? 3) !== 3) {
    const shapes = `${showShape(signal.dims)} and ${showShape(weights.dims)}`;
    throw invalidArgument(`conv1d: the input and the filter must have rank 3, but have shapes ${shapes}.`);
  }
  return layout.apply(signal, (image) => call("Conv2D", [image, weights.expandDims(0)], attrs));
}

/** Convolves [batch, height, width, channels] with a filter [height, width, channels / groups, filters]. */
export function conv2d(x: TensorLike, filter: TensorLike, options: ConvolutionOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("conv2d", surplus);
  return call("Conv2D", toTensors([x, filter]), convolutionLayout("conv2d", 2, options)[1]);
}

/** Like `conv2d`, with a depth before the height. The padding must be VALID or SAME. */
export function conv3d(x: TensorLike, filter: TensorLike, options: ConvolutionOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("conv3d", surplus);
  return call("Conv3D", toTensors([x, filter]), convolutionLayout("conv3d", 3, options)[1]);
}

/** Convolves each channel on its own with a filter [height, width, channels, multiplier]. Both strides are equal. */
export function depthwiseConv2d(
  x: TensorLike,
  filter: TensorLike,
  options: ConvolutionOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("depthwiseConv2d", surplus);
  return call("DepthwiseConv2dNative", toTensors([x, filter]), convolutionLayout("depthwiseConv2d", 2, options)[1]);
}

/**
 * The transpose of the `conv2d` that takes an image of `outputShape` to one like `x`. So the filter is
 * [height, width, output channels, input channels], and strides enlarge the image.
 */
export function conv2dTranspose(
  x: TensorLike,
  filter: TensorLike,
  outputShape: IntegersLike,
  options: ConvolutionOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("conv2dTranspose", surplus);
  const [, attrs] = convolutionLayout("conv2dTranspose", 2, options);
  const [image, weights] = toTensors([x, filter]);
  return call("Conv2DBackpropInput", [toIntegers(outputShape), weights, image], attrs);
}

function pool(caller: string, op: string, input: TensorLike, size: WindowSizes, options: WindowOptions): Tensor {
  const x = toTensor(input);
  const dimensions = dimsOf(x).length - 2;
  if (dimensions < 1 || dimensions > 3) {
    throw invalidArgument(`${caller}: the input must have rank 3 to 5, but has shape ${showShape(x.dims)}.`);
  }
  const layout = new Layout(caller, dimensions, checkOptions(caller, options, POOL_RULES[dimensions - 1]));
  const attrs = { ksize: layout.steps("size", size ?? []), ...layout.attrs(size) };
  return layout.apply(x, (image) => call(dimensions === 3 ? `${op}3D` : op, [image], attrs));
}

/** The maximum of each window, over one to three spatial axes. Over three, the padding must be VALID or SAME. */
export function maxPool(x: TensorLike, size: WindowSizes, options: WindowOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("maxPool", surplus);
  return pool("maxPool", "MaxPool", x, size, options);
}

/** The mean of each window, over one to three spatial axes. The padding is VALID or SAME, and does not count. */
export function avgPool(x: TensorLike, size: WindowSizes, options: WindowOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("avgPool", surplus);
  return pool("avgPool", "AvgPool", x, size, options);
}
