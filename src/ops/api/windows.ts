// Convolutions and pools over one to three spatial axes, which the public functions and the layers share.

import { times } from "../../core/arrays.ts";
import { type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs } from "../../core/op.ts";
import { checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { productOf, type Size } from "../array/support.ts";
import { dimsOf, sizeOf } from "../gradient-support.ts";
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
  protected readonly format: string;

  constructor(
    private readonly caller: string,
    protected readonly dimensions: number,
    protected readonly options: WindowOptions,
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
    if (this.dimensions > 1) return op(x);
    return op(x.expandDims(this.firstSpatialAxis)).squeeze({ axis: this.firstSpatialAxis });
  }

  protected get firstSpatialAxis(): number {
    return isChannelsFirst(this.format) ? 2 : 1;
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

/** The kinds of convolution, for one set of options. */
export class Convolver extends Layout {
  private readonly settings: Attrs & Record<"strides" | "dilations", readonly number[]>;

  constructor(caller: string, dimensions: number, options: ConvolutionOptions) {
    super(caller, dimensions, checkOptions(caller, options, CONVOLUTION_RULES[dimensions - 1]));
    const [strides, dilations] = [this.steps("strides", options.strides), this.steps("dilations", options.dilations)];
    this.settings = { ...this.attrs(), strides, dilations };
  }

  convolve(x: Tensor, filter: Tensor): Tensor {
    const op = this.dimensions === 3 ? "Conv3D" : "Conv2D";
    return this.apply(x, (image) => call(op, [image, this.lifted(filter)], this.settings));
  }

  depthwise(x: Tensor, filter: Tensor): Tensor {
    // The op wants equal strides, and along a height of 1 any stride gives the same.
    const [given, height] = [this.settings.strides, this.firstSpatialAxis];
    const strides = this.dimensions === 1 ? given.with(height, given[height + 1]) : given;
    const attrs = { ...this.settings, strides };
    return this.apply(x, (image) => call("DepthwiseConv2dNative", [image, this.lifted(filter)], attrs));
  }

  /** The transpose of `convolve`, for an input of the given shape. */
  transpose(x: Tensor, filter: Tensor, shape: Tensor | readonly Size[]): Tensor {
    const op = this.dimensions === 3 ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput";
    const isLifted = this.dimensions === 1 && Array.isArray(shape);
    const sizes = toIntegers(isLifted ? shape.toSpliced(this.firstSpatialAxis, 0, 1) : shape);
    return this.apply(x, (image) => call(op, [sizes, this.lifted(filter), image], this.settings));
  }

  /** Several shapes convolve to that of `x`. This is the one that Keras takes, with or without an output padding. */
  transposedShape(x: Tensor, filter: Tensor, outputPadding?: readonly number[]): readonly Size[] {
    const { padding = "VALID" } = this.options;
    const positions = times(this.dimensions, (at) => {
      const axis = this.firstSpatialAxis + at;
      const axisOfOp = this.dimensions === 1 ? axis + 1 : axis;
      const [stride, extra] = [this.settings.strides[axisOfOp], outputPadding?.[at]];
      const span = (dimsOf(filter)[at] - 1) * this.settings.dilations[axisOfOp] + 1;
      const surplus = sizeFromOne(span, stride, typeof padding === "string" ? padding : padding[at], extra) - stride;
      const enlarged = productOf([sizeOf(x, axis), stride]);
      return typeof enlarged === "number" ? enlarged + surplus : enlarged.add(surplus);
    });
    return fromChannelsLast([sizeOf(x, 0), ...positions, sizeOf(filter, -2)], this.format);
  }

  private lifted(filter: Tensor): Tensor {
    return this.dimensions === 1 ? filter.expandDims(0) : filter;
  }
}

/** What a transposed convolution makes of a single position. Each further one adds a stride. */
function sizeFromOne(span: number, stride: number, padding: string | readonly number[], extra?: number): number {
  if (typeof padding !== "string") return span - padding[0] - padding[1] + (extra ?? 0);
  if (extra === undefined) return padding === "SAME" ? stride : Math.max(span, stride);
  return (padding === "SAME" ? span % 2 : span) + extra;
}

export function pool(caller: string, op: string, input: TensorLike, size: WindowSizes, options: WindowOptions): Tensor {
  const x = toTensor(input);
  const dimensions = dimsOf(x).length - 2;
  if (dimensions < 1 || dimensions > 3) {
    throw invalidArgument(`${caller}: the input must have rank 3 to 5, but has shape ${showShape(x.dims)}.`);
  }
  const layout = new Layout(caller, dimensions, checkOptions(caller, options, POOL_RULES[dimensions - 1]));
  const attrs = { ksize: layout.steps("size", size ?? []), ...layout.attrs(size) };
  return layout.apply(x, (image) => call(dimensions === 3 ? `${op}3D` : op, [image], attrs));
}
