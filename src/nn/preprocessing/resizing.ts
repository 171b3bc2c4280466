// Layers that bring images to one range and one size, in training and inference alike.

import type { TensorLike } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, integerRange, isFloat } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus, checkOptions, copyOptions } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { type ResizeMethod, resize } from "../../ops/api/image.ts";
import { Layer } from "../module.ts";
import { fixProperties, fixSizes } from "../properties.ts";
import { toFloats } from "./floats.ts";
import { cropWindow, cutMiddle, largestWindow, mapImages, padToAspectRatio, stretchTo } from "./windows.ts";

/** For `Rescaling`. */
export interface RescalingOptions {
  /** Added after scaling: a number, or one for each channel. 0 by default. */
  offset?: number | readonly number[];
}

const FOR_CHANNELS = is.satisfying("a number, or an array of one for each channel", (value) =>
  Array.isArray(value) ? value.length > 0 && value.every(Number.isFinite) : Number.isFinite(value),
);

/** Gives `x * scale + offset`, as float32 for integers. `scale` is a number, or one for each channel. */
export class Rescaling extends Layer<TensorLike> {
  readonly #scale: number | readonly number[];
  readonly #offset: number | readonly number[];

  constructor(scale: number | readonly number[], options: RescalingOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("Rescaling", surplus);
    const { offset = 0 } = checkOptions("Rescaling", options, { offset: FOR_CHANNELS });
    this.#scale = structuredClone(check("Rescaling: scale", scale, FOR_CHANNELS));
    this.#offset = structuredClone(offset);
    fixProperties(this, {}, ["scale", "offset"]);
  }

  protected forward(input: TensorLike): Tensor {
    const scaled = toFloats(input).mul(this.#scale);
    return this.#offset === 0 ? scaled : scaled.add(this.#offset);
  }
}

/** For `Resizing`. */
export interface ResizingOptions {
  /** "bilinear" by default. */
  interpolation?: ResizeMethod;
  /** Whether the filter widens when the image shrinks. */
  antialias?: boolean;
  /** Whether it keeps the aspect ratio by taking the largest part in the middle that has the target's. */
  cropToAspectRatio?: boolean;
  /** Whether it keeps the aspect ratio by adding borders. */
  padToAspectRatio?: boolean;
  /** The value of those borders. 0 by default. */
  fillValue?: number;
}

const RESIZING_OPTIONS = {
  interpolation: is.oneOf([
    "bilinear",
    "nearest",
    "bicubic",
    "area",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "mitchellcubic",
  ]),
  antialias: is.flag,
  cropToAspectRatio: is.flag,
  padToAspectRatio: is.flag,
  fillValue: is.number(),
};

/** Cubic and Lanczos filters overshoot, which must not wrap around. */
function toPixels(resized: Tensor, dtype: DType): Tensor {
  if (resized.dtype === dtype || isFloat(dtype)) return resized.cast(dtype);
  const { min, max } = integerRange(dtype);
  return call("Round", [resized]).maximum(Number(min)).minimum(Number(max)).cast(dtype);
}

/** Resizes one image or a batch. It keeps their dtype, so integers are rounded. */
export class Resizing extends Layer<TensorLike> {
  /** Of the result. */
  declare readonly height: number;
  /** Of the result. */
  declare readonly width: number;
  readonly #options: ResizingOptions;

  constructor(height: number, width: number, options: ResizingOptions = {}, ...surplus: []) {
    super();
    checkNoSurplus("Resizing", surplus);
    this.#options = copyOptions("Resizing", options, RESIZING_OPTIONS);
    fixSizes(this, "Resizing", { height, width }, Object.keys(RESIZING_OPTIONS));
    const { cropToAspectRatio, padToAspectRatio, fillValue } = this.#options;
    if (cropToAspectRatio && padToAspectRatio) {
      throw invalidArgument("Resizing: give cropToAspectRatio or padToAspectRatio, not both.");
    }
    if (fillValue && !padToAspectRatio) throw invalidArgument("Resizing: fillValue needs padToAspectRatio.");
  }

  protected forward(input: TensorLike): Tensor {
    const { interpolation: method, antialias } = this.#options;
    return mapImages(input, (images) =>
      toPixels(resize(this.#frame(images), [this.height, this.width], { method, antialias }), images.dtype),
    );
  }

  #frame(images: Tensor): Tensor {
    const target = [this.height, this.width] as const;
    if (this.#options.cropToAspectRatio) return cutMiddle(images, largestWindow(images, target));
    return this.#options.padToAspectRatio ? padToAspectRatio(images, target, this.#options.fillValue ?? 0) : images;
  }
}

/** Cuts out the middle of one image or a batch, as floats. Of smaller ones, it resizes the largest part that has its aspect ratio. */
export class CenterCrop extends Layer<TensorLike> {
  /** Of the result. */
  declare readonly height: number;
  /** Of the result. */
  declare readonly width: number;

  constructor(height: number, width: number, ...surplus: []) {
    super();
    checkNoSurplus("CenterCrop", surplus);
    fixSizes(this, "CenterCrop", { height, width });
  }

  protected forward(input: TensorLike): Tensor {
    const target = [this.height, this.width] as const;
    return mapImages(input, (images) => stretchTo(cutMiddle(images, cropWindow(images, target)), target));
  }
}
