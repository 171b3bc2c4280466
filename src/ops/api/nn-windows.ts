// Convolutions and pools. Images have their channels last, unless `dataFormat` says otherwise.

import { type IntegersLike, type TensorLike, toIntegers, toTensors } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Size } from "../array/support.ts";
import { choose, dimsOf, gatherAlong, valuesOf } from "../gradient-support.ts";
import { toChannelsLast } from "../nn/support.ts";
import { ensureShape } from "./array-shape.ts";
import { type ConvolutionOptions, Convolver, pool, type WindowOptions, type WindowSizes } from "./windows.ts";

export type { ConvolutionOptions, WindowOptions, WindowSizes };

/** Convolves [batch, width, channels] with a filter [width, channels / groups, filters]. */
export function conv1d(x: TensorLike, filter: TensorLike, options: ConvolutionOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("conv1d", surplus);
  const convolver = new Convolver("conv1d", 1, options);
  const [signal, weights] = toTensors([x, filter]);
  if ((signal.rank ?? 3) !== 3 || (weights.rank ?? 3) !== 3) {
    const shapes = `${showShape(signal.dims)} and ${showShape(weights.dims)}`;
    throw invalidArgument(`conv1d: the input and the filter must have rank 3, but have shapes ${shapes}.`);
  }
  return convolver.convolve(signal, weights);
}

/** Convolves [batch, height, width, channels] with a filter [height, width, channels / groups, filters]. */
export function conv2d(x: TensorLike, filter: TensorLike, options: ConvolutionOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("conv2d", surplus);
  const [image, weights] = toTensors([x, filter]);
  return new Convolver("conv2d", 2, options).convolve(image, weights);
}

/** Like `conv2d`, with a depth before the height. The padding must be VALID or SAME. */
export function conv3d(x: TensorLike, filter: TensorLike, options: ConvolutionOptions = {}, ...surplus: []): Tensor {
  checkNoSurplus("conv3d", surplus);
  const [volume, weights] = toTensors([x, filter]);
  return new Convolver("conv3d", 3, options).convolve(volume, weights);
}

/** Convolves each channel on its own with a filter [height, width, channels, multiplier]. Both strides are equal. */
export function depthwiseConv2d(
  x: TensorLike,
  filter: TensorLike,
  options: ConvolutionOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("depthwiseConv2d", surplus);
  const [image, weights] = toTensors([x, filter]);
  return new Convolver("depthwiseConv2d", 2, options).depthwise(image, weights);
}

/** A null stands for a size that tracing does not know. Only the batch's is sure to be the one that -1 gives. */
function withOpenBatch(outputShape: IntegersLike): IntegersLike {
  if (!Array.isArray(outputShape)) return outputShape;
  const sizes =
    outputShape.length === 4 ? outputShape.with(0, outputShape[0] === null ? -1 : outputShape[0]) : outputShape;
  if (!sizes.includes(null)) return sizes;
  throw invalidArgument(
    `conv2dTranspose: only the batch may be null in outputShape, but that is ${describe(outputShape)}. ` +
      "Take the sizes from tf.shape, or use -1 for those that the strides give.",
  );
}

/** Replaces each -1, one size at a time, so that tracing keeps those that it knows. */
function completed(sizes: Tensor, defaults: readonly Size[]): Size[] {
  if (!sizes.isSymbolic) return valuesOf(sizes).map((size, axis) => (size === -1 ? defaults[axis] : size));
  return defaults.map((usual, axis) => {
    const size = gatherAlong(sizes, axis).cast("int32");
    if (size.isSymbolic) return choose(size.equal(-1), usual, size);
    return valuesOf(size)[0] === -1 ? usual : size;
  });
}

/**
 * The transpose of the `conv2d` that takes an image of `outputShape` to one like `x`. So the filter is
 * [height, width, output channels, input channels], and strides enlarge the image.
 * @param outputShape A size of -1 follows from `x`, the filter and the options, as in `nn.Conv2DTranspose`. So does a
 * batch of null.
 */
export function conv2dTranspose(
  x: TensorLike,
  filter: TensorLike,
  outputShape: IntegersLike,
  options: ConvolutionOptions = {},
  ...surplus: []
): Tensor {
  checkNoSurplus("conv2dTranspose", surplus);
  const convolver = new Convolver("conv2dTranspose", 2, options);
  const [image, weights] = toTensors([x, filter]).map((operand) =>
    operand.dims ? operand : ensureShape(operand, [null, null, null, null]),
  );
  const sizes = toIntegers(withOpenBatch(outputShape));
  const count = sizes.rank === 1 ? dimsOf(sizes)[0] : undefined;
  // The op takes the height and the width alone too, and refuses anything else.
  if (image.rank !== 4 || weights.rank !== 4 || (count !== 2 && count !== 4)) {
    return convolver.transpose(image, weights, sizes);
  }
  const whole = convolver.transposedShape(image, weights);
  const defaults = count === 4 ? whole : toChannelsLast(whole, options.dataFormat).slice(1, 3);
  return convolver.transpose(image, weights, completed(sizes, defaults));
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
