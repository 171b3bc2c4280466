// Resizing, warping and the choice of boxes.

import { times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { fromElements } from "../../core/literal.ts";
import type { Attrs } from "../../core/op.ts";
import type { Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  as,
  floats,
  immediate,
  kernelsFor,
  numbers,
  type Operands,
  scalar,
  select,
  sizesOf,
  type TfjsKernels,
  traced,
} from "../kernel.ts";

const OPAQUE = 255;

interface Resize {
  readonly size: Shape;
  readonly alignCorners: boolean;
  readonly halfPixelCenters: boolean;
}

const resizeAttrs = ({ alignCorners, halfPixelCenters }: Resize): Attrs => ({
  align_corners: Boolean(alignCorners),
  half_pixel_centers: Boolean(halfPixelCenters),
});

const heightAndWidth = (images: Tensor): Shape => sizesOf(images).slice(1, 3);

interface Warp {
  readonly interpolation: string;
  readonly fillMode: string;
  readonly fillValue: number;
  readonly outputShape?: Shape;
}

function warp(image: Tensor, transforms: Tensor, { interpolation, fillMode, fillValue, outputShape }: Warp): Tensor {
  const inputs = [image, transforms, toIntegers(outputShape ?? heightAndWidth(image)), scalar(fillValue, "float32")];
  return call("ImageProjectiveTransformV3", inputs, {
    interpolation: interpolation.toUpperCase(),
    fill_mode: fillMode.toUpperCase(),
  });
}

interface Rotation {
  readonly radians: number;
  /** For all channels, or for red, green and blue. */
  readonly fillValue: number | readonly number[];
  /** As a share of the width and the height. */
  readonly center: number | readonly number[];
}

function rotate(image: Tensor, { radians, fillValue, center }: Rotation): Tensor {
  const [, height, width, channels] = sizesOf(image);
  const [x, y] = [width, height].map((size, at) => size * (typeof center === "number" ? center : center[at]));
  const [sin, cos] = [Math.sin(radians), Math.cos(radians)];
  const matrix = [cos, -sin, x - x * cos + y * sin, sin, cos, y - x * sin - y * cos, 0, 0];
  const transform = fromElements("float32", [1, 8], matrix);
  const turn = (pixels: Tensor, fill: number): Tensor =>
    warp(pixels, transform, { interpolation: "nearest", fillMode: "constant", fillValue: fill });
  if (typeof fillValue === "number") return turn(image, fillValue);
  const levels = times(channels, (at) => fillValue[at] ?? OPAQUE);
  const colour = fromElements(image.dtype, [channels], levels);
  return select(turn(call("OnesLike", [image]), 0).equal(1), turn(image, 0), colour);
}

interface Crop {
  readonly cropSize: Shape;
  readonly method: string;
  readonly extrapolationValue: number;
}

interface Suppression {
  readonly maxOutputSize: number;
  readonly iouThreshold: number;
  readonly scoreThreshold: number;
  readonly padToMaxOutputSize: boolean;
  readonly softNmsSigma: number;
}

function suppressionInputs({ boxes, scores }: Operands, attrs: Suppression): Tensor[] {
  const most = scalar(Math.min(attrs.maxOutputSize, 2 ** 31 - 1), "int32");
  const thresholds = [attrs.iouThreshold, attrs.scoreThreshold].map((value) => scalar(value, "float32"));
  return [floats(boxes), floats(scores), most, ...thresholds];
}

export const IMAGES: TfjsKernels = {
  ...kernelsFor(["ResizeBilinear", "ResizeNearestNeighbor"], (op) =>
    traced(({ images }, attrs: Resize) => call(op, [numbers(images), toIntegers(attrs.size)], resizeAttrs(attrs))),
  ),
  ResizeBilinearGrad: traced(({ images, dy }, attrs: Resize) =>
    call("ResizeBilinearGrad", [dy, images].map(floats), resizeAttrs(attrs)),
  ),
  ResizeNearestNeighborGrad: traced(({ images, dy }, attrs: Resize) =>
    call("ResizeNearestNeighborGrad", [dy, toIntegers(heightAndWidth(images))], resizeAttrs(attrs)),
  ),
  CropAndResize: traced(({ image, boxes, boxInd }, { cropSize, method, extrapolationValue }: Crop) =>
    call("CropAndResize", [numbers(image), floats(boxes), as("int32", boxInd), toIntegers(cropSize)], {
      method,
      extrapolation_value: extrapolationValue,
    }),
  ),
  FlipLeftRight: traced(({ image }) => call("ReverseV2", [image, toIntegers([2])])),
  Transform: traced(({ image, transforms }, attrs: Warp) => warp(image, transforms, attrs)),
  RotateWithOffset: immediate(({ image }, attrs: Rotation) => rotate(image, attrs)),
  NonMaxSuppressionV3: immediate((inputs, attrs: Suppression) =>
    call("NonMaxSuppressionV3", suppressionInputs(inputs, attrs)),
  ),
  NonMaxSuppressionV4: immediate((inputs, attrs: Suppression) =>
    dispatch("NonMaxSuppressionV4", suppressionInputs(inputs, attrs), {
      pad_to_max_output_size: Boolean(attrs.padToMaxOutputSize),
    }),
  ),
  NonMaxSuppressionV5: immediate((inputs, attrs: Suppression) => {
    const sigma = scalar(attrs.softNmsSigma, "float32");
    return dispatch("NonMaxSuppressionV5", [...suppressionInputs(inputs, attrs), sigma]).slice(0, 2);
  }),
};
