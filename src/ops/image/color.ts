// Colour spaces and adjustments. Hue, saturation and value each run from 0 to 1.

import { assemble } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import { map } from "../../compiler/ir/map.ts";
import { abs, add, div, equal, floor, greater, less, max, min, mul, select, sub } from "../../compiler/ir/math.ts";
import { reduce } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { product, times } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { FLOATS } from "../../core/dtype.ts";
import { failedPrecondition, invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { scalarLike } from "../gradient-support.ts";
import { requireRank, requireShape } from "../shape-support.ts";

const ADJUSTABLE = attr.type(["float16", "float32"], "float32");

function colorShape(images: Operand, leastRank: number, refuse = invalidArgument): Shape {
  const shape = requireRank("images", images, leastRank, Number.POSITIVE_INFINITY);
  if (sizesAgree(shape[shape.length - 1], 3)) return shape.with(-1, 3);
  throw refuse(`the last axis of images must have 3 channels, but the shape is ${showShape(shape)}.`);
}

/** Each channel is its own map, so that lanes run over pixels and not over three channels. */
function mapPixels(images: Value, convert: (channels: Expr[]) => Expr[]): Value {
  const count = images.size / 3;
  const pixels = images.reshape([count, 3]);
  const planes = times(3, (channel) => ({
    value: map([count], ([pixel]) => convert(times(3, (from) => pixels.at([pixel, from])))[channel], images.dtype),
    start: [channel],
    steps: [3],
  }));
  return assemble([images.size], images.dtype, planes);
}

const clampToUnit = (x: Expr): Expr => min(max(x, 0), 1);

function analyse([red, green, blue]: Expr[]): { hue: Expr; saturation: Expr; highest: Expr; lowest: Expr } {
  const [highest, lowest] = [max(max(red, green), blue), min(min(red, green), blue)];
  const spread = sub(highest, lowest);
  const sixth = div(1 / 6, spread);
  const near = (centre: number, next: Expr, previous: Expr): Expr => add(mul(sixth, sub(next, previous)), centre);
  const notRed = select(equal(green, highest), near(2 / 6, blue, red), near(4 / 6, red, green));
  const signed = select(greater(spread, 0), select(equal(red, highest), near(0, green, blue), notRed), 0);
  const hue = select(less(signed, 0), add(signed, 1), signed);
  return { hue, saturation: select(greater(highest, 0), div(spread, highest), 0), highest, lowest };
}

/** The red, green and blue of a hue at full saturation and value. */
function pureColor(hue: Expr): Expr[] {
  const distance = (centre: number): Expr => abs(sub(mul(hue, 6), centre));
  return [sub(distance(3), 1), sub(2, distance(2)), sub(2, distance(4))].map(clampToUnit);
}

function hsvToRgb([hue, saturation, value]: Expr[]): Expr[] {
  return pureColor(hue).map((pure) => mul(add(sub(1, saturation), mul(saturation, pure)), value));
}

/** Of equal channels the first counts as the highest and the last as the lowest. */
function rgbToHsvGradient(dy: Tensor, rgb: Tensor): Tensor {
  const reorder = (x: Tensor, order: number[]): Tensor => call("GatherV2", [x, toIntegers(order), toIntegers(-1)]);
  const oneHot = (channel: Tensor): Tensor =>
    call("OneHot", [channel, toIntegers(3), scalarLike(1, rgb), scalarLike(0, rgb)]);
  const pick = (weights: Tensor): Tensor => weights.mul(rgb).sum({ axis: -1, keepDims: true });
  const over = (a: Tensor, b: Tensor): Tensor => call("DivNoNan", [a, b]);
  const isPositive = (x: Tensor): Tensor => x.greater(0).cast(rgb.dtype);

  const isHighest = oneHot(rgb.argMax({ axis: -1 }));
  const isLowest = reorder(oneHot(reorder(rgb, [2, 1, 0]).argMin({ axis: -1 })), [2, 1, 0]);
  const turn = reorder(isHighest, [2, 0, 1]).sub(reorder(isHighest, [1, 2, 0]));
  const [highest, lowest] = [pick(isHighest), pick(isLowest)];
  const spread = highest.sub(lowest);

  const hueSlope = over(turn.sub(over(pick(turn), spread).mul(isHighest.sub(isLowest))), spread.mul(6));
  const saturationSlope = over(over(lowest, highest).mul(isHighest).sub(isLowest), highest);
  const [dHue, dSaturation, dValue] = dispatch("Split", [toIntegers(-1), dy], { num_split: 3 });
  return dHue
    .mul(hueSlope.mul(isPositive(highest)))
    .add(dSaturation.mul(saturationSlope.mul(isPositive(rgb))))
    .add(dValue.mul(isHighest));
}

const CONVERSION = {
  inputs: { images: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(FLOATS, "float32") },
  shape: ({ images }: { images: Operand }) => colorShape(images, 1, failedPrecondition),
};

defineOp("RGBToHSV", {
  ...CONVERSION,
  lower: ({ images }) =>
    mapPixels(images, (rgb) => {
      const { hue, saturation, highest } = analyse(rgb);
      return [hue, saturation, highest];
    }),
  grad: (dy, { images }) => ({ images: rgbToHsvGradient(dy, images) }),
});

defineOp("HSVToRGB", { ...CONVERSION, lower: ({ images }) => mapPixels(images, hsvToRgb), grad: null });

defineOp("AdjustHue", {
  inputs: { images: "T", delta: "float32" },
  outputs: { output: "T" },
  attrs: { T: ADJUSTABLE },
  shape: ({ images, delta }) => {
    requireShape("delta", delta, []);
    return colorShape(images, 3);
  },
  lower: ({ images, delta }) =>
    mapPixels(images, (rgb) => {
      const { hue, highest, lowest } = analyse(rgb);
      const turned = add(hue, delta.at([]));
      return pureColor(sub(turned, floor(turned))).map((pure) => add(lowest, mul(pure, sub(highest, lowest))));
    }),
});

defineOp("AdjustSaturation", {
  inputs: { images: "T", scale: "float32" },
  outputs: { output: "T" },
  attrs: { T: ADJUSTABLE },
  shape: ({ images, scale }) => {
    requireShape("scale", scale, []);
    return colorShape(images, 3);
  },
  lower: ({ images, scale }) =>
    mapPixels(images, (rgb) => {
      const { hue, saturation, highest } = analyse(rgb);
      return hsvToRgb([hue, clampToUnit(mul(saturation, scale.at([]))), highest]);
    }),
});

defineOp("AdjustContrastv2", {
  inputs: { images: "T", contrast_factor: "float32" },
  outputs: { output: "T" },
  attrs: { T: ADJUSTABLE },
  shape: ({ images, contrast_factor }) => {
    requireShape("contrast_factor", contrast_factor, []);
    return requireRank("images", images, 3, Number.POSITIVE_INFINITY);
  },
  lower: ({ images, contrast_factor }) => {
    if (images.size === 0) return images;
    const [height, width, channels] = images.shape.slice(-3);
    const [batch, area] = [product(images.shape.slice(0, -3)), height * width];
    const pixels = images.reshape([batch, area, channels]);
    const sums = reduce("add", [batch, channels], [area], ([image, channel], [at]) => pixels.at([image, at, channel]));
    return map(pixels.shape, ([image, at, channel]) => {
      const mean = div(sums.at([image, channel]), area);
      return add(mul(sub(pixels.at([image, at, channel]), mean), contrast_factor.at([])), mean);
    });
  },
});
