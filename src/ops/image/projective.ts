// Projective transforms. The eight numbers [a0, a1, a2, b0, b1, b2, c0, c1] say that the output pixel (x, y) shows the
// input at ((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k), where k = c0 x + c1 y + 1.

import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { map, stored, toIndex } from "../../compiler/ir/map.ts";
import * as m from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import { FLOATS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs, Operand } from "../../core/op.ts";
import { type Shape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { scalarLike } from "../gradient-support.ts";
import { requireShape } from "../shape-support.ts";
import { ANY, heightAndWidthOf, requestedSize, requireImages, roundAway } from "./support.ts";

const ATTRS = {
  dtype: attr.type(["uint8", "int32", "int64", ...FLOATS]),
  interpolation: attr.choice(["NEAREST", "BILINEAR"]),
  fill_mode: attr.choice(["CONSTANT", "NEAREST", "REFLECT", "WRAP"], "CONSTANT"),
};
type Warping = AttrValues<typeof ATTRS>;

function reflect(x: Expr, size: number): Expr {
  const period = 2 * size;
  const rest = m.sub(x, m.mul(m.trunc(m.div(x, period)), period));
  const fromBelow = m.select(m.less(rest, -size), m.add(rest, period), m.sub(m.neg(rest), 1));
  const fromAbove = m.select(m.less(rest, size), rest, m.sub(m.sub(period, rest), 1));
  return m.select(m.less(x, 0), fromBelow, fromAbove);
}

/** TensorFlow counts turns of `size - 1` but takes away turns of `size`. */
function wrap(x: Expr, size: number): Expr {
  const turns = m.trunc(m.div(x, size - 1));
  const wrapped = m.sub(x, m.mul(m.select(m.less(x, 0), m.sub(turns, 1), turns), size));
  return m.select(m.or(m.less(x, 0), m.greater(x, size - 1)), wrapped, x);
}

function bringInside(x: Expr, size: number, mode: Warping["fill_mode"]): Expr {
  if (mode === "CONSTANT") return x;
  const moved = mode === "NEAREST" || size <= 1 ? x : mode === "WRAP" ? wrap(x, size) : reflect(x, size);
  return m.min(m.max(moved, 0), size - 1);
}

/** What one output pixel shows, by a function of its transform, row and column. */
type PerPixel = (place: Index[]) => Expr;

/** Gives a pixel's value from its image, its place among the coordinates, and its channel. */
type Sampling = (image: Index, place: Index[], channel: Index) => Expr;

const isLinear = ({ interpolation }: Warping): boolean => interpolation === "BILINEAR";

function sampleAnywhere(images: Value, grid: Shape, coordinates: PerPixel[], filler: Expr, attrs: Warping): Sampling {
  const [, height, width] = images.shape;
  const [ys, xs] = coordinates.map((coordinate) => stored(map(grid, coordinate)));
  return (image, place, channel) => {
    const [y, x] = [ys.at(place), xs.at(place)];
    const pixel = (atY: Expr, atX: Expr): Expr => {
      const inside = images.at([image, toIndex(atY, height), toIndex(atX, width), channel]);
      return m.select(m.and(m.isWithin(atY, height), m.isWithin(atX, width)), inside, filler);
    };
    if (!isLinear(attrs)) return pixel(roundAway(y), roundAway(x));
    const between = (position: Expr, valueAt: (whole: Expr) => Expr): Expr => {
      const before = m.floor(position);
      const after = m.add(before, 1);
      return m.add(m.mul(m.sub(after, position), valueAt(before)), m.mul(m.sub(position, before), valueAt(after)));
    };
    return between(y, (atY) => between(x, (atX) => m.cast(pixel(atY, atX), "float32")));
  };
}

/**
 * For coordinates that lie inside an image of at least two rows and columns. The loop over channels is too short to fill
 * a vector, so all that is the same for a pixel's channels is done before it: that leaves one index and four loads.
 */
function blendInside(images: Value, grid: Shape, [y, x]: PerPixel[]): Sampling {
  const [batch, height, width, channels] = images.shape;
  const top = (place: Index[]): Expr => m.min(m.floor(y(place)), height - 2);
  const left = (place: Index[]): Expr => m.min(m.floor(x(place)), width - 2);
  const corner: PerPixel = (place) => m.add(m.mul(m.cast(top(place), "int32"), width), m.cast(left(place), "int32"));
  const down: PerPixel = (place) => m.sub(y(place), top(place));
  const across: PerPixel = (place) => m.sub(x(place), left(place));
  const [corners, downs, acrosses] = [corner, down, across].map((part) => stored(map(grid, part)));
  const pixels = images.reshape([batch, height * width, channels]);
  const between = (fraction: Expr, [before, after]: Expr[]): Expr =>
    m.add(m.mul(m.sub(1, fraction), before), m.mul(fraction, after));
  return (image, place, channel) => {
    const first = toIndex(corners.at(place), (height - 1) * width - 1);
    const pixel = (offset: number): Expr => m.cast(pixels.at([image, first.add(offset), channel]), "float32");
    const rows = [0, width].map((offset) => between(acrosses.at(place), [pixel(offset), pixel(offset + 1)]));
    return between(downs.at(place), rows);
  };
}

function warp(images: Value, transforms: Value, shape: Shape, filler: Expr, attrs: Warping): Value {
  const [, height, width] = images.shape;
  const isShared = transforms.shape[0] === 1;
  const grid = [transforms.shape[0], shape[1], shape[2]];
  const linear = ([transform, y, x]: Index[], first: number): Expr => {
    const term = (at: number, coordinate: Index): Expr =>
      m.mul(transforms.at([transform, first + at]), m.cast(coordinate, "float32"));
    return m.add(m.add(term(0, x), term(1, y)), first === 6 ? 1 : transforms.at([transform, first + 2]));
  };
  const coordinate = (first: number, size: number): PerPixel => {
    return (place) => bringInside(m.div(linear(place, first), linear(place, 6)), size, attrs.fill_mode);
  };
  const coordinates = [coordinate(3, height), coordinate(0, width)];
  const staysInside = isLinear(attrs) && attrs.fill_mode !== "CONSTANT" && height > 1 && width > 1;
  const sample = staysInside
    ? blendInside(images, grid, coordinates)
    : sampleAnywhere(images, grid, coordinates, filler, attrs);
  const element = ([image, row, column, channel]: Index[]): Expr => {
    const place = [isShared ? image.mul(0) : image, row, column];
    const value = sample(image, place, channel);
    return m.select(m.equal(linear(place, 6), 0), filler, isLinear(attrs) ? m.cast(value, attrs.dtype) : value);
  };
  return map(shape, element, attrs.dtype);
}

function warpedShape(images: Operand, transforms: Operand, size: Operand): Shape {
  const [batch, , , channels] = requireImages("images", images);
  const [count] = requireShape("transforms", transforms, [ANY, 8]);
  if (count !== 1 && !sizesAgree(count, batch)) {
    throw invalidArgument(`there must be one transform, or one for each of ${batch} images, but there are ${count}.`);
  }
  return [batch, ...requestedSize("output_shape", size), channels];
}

/** TensorFlow's gradient is not the exact one: it warps `dy` back by the inverse transform. */
function warpBack(dy: Tensor, images: Tensor, transforms: Tensor, attrs: Attrs): Tensor {
  const corner = toIntegers([0, 0, 0, 1]).reshape([2, 2]);
  const matrices = call("PadV2", [transforms, corner, scalarLike(1, transforms)]).reshape([-1, 3, 3]);
  const inverses = call("MatrixInverse", [matrices]).reshape([-1, 9]);
  const [free, last] = dispatch("SplitV", [inverses, toIntegers([8, 1]), toIntegers(1)], { num_split: 2 });
  const inputs = [dy, free.div(last), heightAndWidthOf(images), scalarLike(0, transforms)];
  return call("ImageProjectiveTransformV3", inputs, attrs);
}

defineOp("ImageProjectiveTransformV2", {
  inputs: { images: "dtype", transforms: "float32", output_shape: "int32" },
  outputs: { transformed_images: "dtype" },
  attrs: ATTRS,
  hostInputs: ["output_shape"],
  shape: ({ images, transforms, output_shape }) => warpedShape(images, transforms, output_shape),
  lower: ({ images, transforms }, attrs, { shapes }) =>
    warp(images, transforms, shapes[0], m.constant(0, attrs.dtype), attrs),
  grad: (dy, { images, transforms }, { attrs }) => ({ images: () => warpBack(dy, images, transforms, attrs) }),
});

defineOp("ImageProjectiveTransformV3", {
  inputs: { images: "dtype", transforms: "float32", output_shape: "int32", fill_value: "float32" },
  outputs: { transformed_images: "dtype" },
  attrs: ATTRS,
  hostInputs: ["output_shape"],
  shape: ({ images, transforms, output_shape, fill_value }) => {
    requireShape("fill_value", fill_value, []);
    return warpedShape(images, transforms, output_shape);
  },
  lower: ({ images, transforms, fill_value }, attrs, { shapes }) =>
    warp(images, transforms, shapes[0], m.cast(fill_value.at([]), attrs.dtype), attrs),
  grad: (dy, { images, transforms }, { attrs }) => ({ images: () => warpBack(dy, images, transforms, attrs) }),
});
