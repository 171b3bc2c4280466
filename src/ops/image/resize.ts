// The resizing ops and their gradients: one pass along the height and one along the width.

import { castTo, elementwise, stored } from "../../compiler/ir/map.ts";
import { cast, mul } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, FLOATS, isHalf, widenedHalf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { check, is } from "../../core/rules.ts";
import { type Shape, shapesAgree } from "../../core/shape.ts";
import { typicalOf } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { requireShape } from "../shape-support.ts";
import {
  type Alignment,
  areaSampler,
  cubicSampler,
  FILTERS,
  filterSampler,
  linearSampler,
  nearestSampler,
  type SamplerFactory,
  stepOf,
} from "./samplers.ts";
import {
  ANY,
  heightAndWidthOf,
  INTEGER_PIXELS,
  lerp,
  requestedSize,
  requireImages,
  requirePixels,
  requirePositive,
} from "./support.ts";
import { type Blend, resample, type Sampler, scatterInFloat64, scatterToTaps } from "./taps.ts";

const PIXELS: readonly DType[] = [...INTEGER_PIXELS, ...FLOATS];
const ALIGNMENT = { align_corners: attr.bool(false), half_pixel_centers: attr.bool(false) };
const RESIZING = {
  inputs: { images: "T", size: "int32" },
  outputs: { resized_images: "float32" },
  attrs: { T: attr.type(PIXELS), ...ALIGNMENT },
  hostInputs: ["size"],
  shape: resizedShape,
} as const;

/** One sampler for the rows and one for the columns. */
type Samplers = readonly Sampler[];

function checkAlignment({ align_corners, half_pixel_centers }: Alignment): void {
  if (align_corners && half_pixel_centers) throw invalidArgument("align_corners and half_pixel_centers are both true.");
}

function resizedShape({ images, size }: { images: Operand; size: Operand }, alignment: Alignment): Shape {
  checkAlignment(alignment);
  const [batch, , , channels] = requirePixels("images", images);
  requirePositive("the number of channels", [channels]);
  return [batch, ...requestedSize("size", size), channels];
}

function originalShape({ grads, original_image }: { grads: Operand; original_image: Operand }): Shape {
  const [batch, , , channels] = requirePixels("grads", grads);
  requirePixels("original_image", original_image);
  return requireShape("original_image", original_image, [batch, ANY, ANY, channels]);
}

function samplersOf(factory: SamplerFactory, from: Shape, to: Shape, alignment: Alignment): Samplers {
  return [1, 2].map((axis) => factory(from[axis], to[axis], alignment));
}

function resampleRowsFirst(images: Value, [, height, width]: Shape, [rows, columns]: Samplers): Value {
  return resample(stored(resample(images, 1, height, rows)), 2, width, columns);
}

function scatterBack(grads: Value, shape: Shape, samplers: Samplers, dtype: DType): Value {
  const widened = castTo(grads, widenedHalf(dtype));
  return scatterToTaps(scatterToTaps(widened, 1, shape[1], samplers[0]), 2, shape[2], samplers[1]);
}

const interpolate: Blend = ({ element, weight }) =>
  lerp(cast(element(0), "float32"), cast(element(1), "float32"), weight(1));

defineOp("ResizeBilinear", {
  linear: true,
  ...RESIZING,
  takesOpenSizes: true,
  lower: ({ images }, alignment, { shapes: [shape] }) => {
    if (shapesAgree(images.shape, shape)) return images;
    const [rows, columns] = samplersOf(linearSampler, images.shape, shape, alignment);
    const stretched = resample(images, 2, shape[2], columns, interpolate);
    const readsRowsTwice = 2 * typicalOf(shape[1]) > typicalOf(images.shape[1]);
    return resample(readsRowsTwice ? stored(stretched) : stretched, 1, shape[1], rows, interpolate);
  },
  grad: (dy, { images }, { attrs }) => ({ images: call("ResizeBilinearGrad", [dy, images], attrs) }),
});

defineOp("ResizeBicubic", {
  linear: true,
  ...RESIZING,
  lower: ({ images }, alignment, { shapes: [shape] }) =>
    resampleRowsFirst(images, shape, samplersOf(cubicSampler, images.shape, shape, alignment)),
  grad: (dy, { images }, { attrs }) => ({
    images: isHalf(images.dtype) ? null : call("ResizeBicubicGrad", [dy, images], attrs),
  }),
});

for (const [name, factory, dtypes, grad] of [
  ["ResizeBilinearGrad", linearSampler, FLOATS, null],
  ["ResizeBicubicGrad", cubicSampler, ["float32", "float64"], undefined],
] as const) {
  defineOp(name, {
    inputs: { grads: "float32", original_image: "T" },
    outputs: { output: "T" },
    attrs: { T: attr.type(dtypes), ...ALIGNMENT },
    shapeInputs: ["original_image"],
    takesOpenSizes: factory === linearSampler,
    shape: (inputs, alignment) => {
      checkAlignment(alignment);
      return originalShape(inputs);
    },
    lower: ({ grads }, attrs, { shapes: [shape] }) => {
      const scatter = factory === linearSampler && attrs.T === "float64" ? scatterInFloat64 : scatterBack;
      return scatter(grads, shape, samplersOf(factory, shape, grads.shape, attrs), attrs.T);
    },
    grad,
  });
}

defineOp("ResizeArea", {
  ...RESIZING,
  attrs: { T: attr.type(PIXELS), align_corners: attr.bool(false) },
  lower: ({ images }, alignment, { shapes: [shape] }) => {
    const sums = resampleRowsFirst(images, shape, samplersOf(areaSampler, images.shape, shape, alignment));
    const area = stepOf(images.shape[1], shape[1], alignment) * stepOf(images.shape[2], shape[2], alignment);
    return elementwise([sums], (sum) => mul(sum, 1 / Math.fround(area)));
  },
});

defineOp("ResizeNearestNeighbor", {
  linear: true,
  ...RESIZING,
  outputs: { resized_images: "T" },
  takesOpenSizes: true,
  lower: ({ images }, attrs, { shapes: [shape] }) => {
    const [rows, columns] = samplersOf(nearestSampler, images.shape, shape, attrs);
    const copy: Blend = ({ element }) => element(0);
    return resample(resample(images, 2, shape[2], columns, copy, attrs.T), 1, shape[1], rows, copy, attrs.T);
  },
  grad: (dy, { images }, { attrs }) => ({
    images: call("ResizeNearestNeighborGrad", [dy, heightAndWidthOf(images)], attrs),
  }),
});

defineOp("ResizeNearestNeighborGrad", {
  inputs: { grads: "T", size: "int32" },
  outputs: { output: "T" },
  attrs: { T: attr.type(["uint8", "int8", "int32", ...FLOATS]), ...ALIGNMENT },
  hostInputs: ["size"],
  takesOpenSizes: true,
  shape: ({ grads, size }) => {
    const [batch, , , channels] = requireImages("grads", grads);
    return [batch, ...requestedSize("size", size), channels];
  },
  lower: ({ grads }, attrs, { shapes: [shape] }) =>
    scatterBack(grads, shape, samplersOf(nearestSampler, shape, grads.shape, attrs), attrs.T),
});

const FILTERING = { kernel_type: attr.string("lanczos3"), antialias: attr.bool(true) };
type Filtering = AttrValues<typeof FILTERING>;

interface Placing {
  readonly scale: Operand;
  readonly translation: Operand;
}

function checkFiltering({ scale, translation }: Placing, { kernel_type }: Filtering): void {
  check("kernel_type", kernel_type.toLowerCase(), is.oneOf(Object.keys(FILTERS)));
  requireShape("scale", scale, [2]);
  requireShape("translation", translation, [2]);
}

function filterSamplers(original: Shape, { scale, translation }: Placing, attrs: Filtering): Samplers {
  if (!scale.values.every((factor) => factor > 0)) {
    throw invalidArgument(`scale must be positive, but is [${scale.values.join(", ")}].`);
  }
  return [0, 1].map((axis) =>
    filterSampler(original[axis + 1], FILTERS[attrs.kernel_type.toLowerCase()], {
      scale: scale.values[axis],
      translation: translation.values[axis],
      antialias: attrs.antialias,
    }),
  );
}

// The scale decides how many taps a pixel has, so it is compiled in.
defineOp("ScaleAndTranslate", {
  inputs: { images: "T", size: "int32", scale: "float32", translation: "float32" },
  outputs: { resized_images: "float32" },
  attrs: { T: attr.type(PIXELS), ...FILTERING },
  hostInputs: ["size", "scale", "translation"],
  shape: (inputs, attrs) => {
    checkFiltering(inputs, attrs);
    return resizedShape(inputs, { align_corners: false });
  },
  lower: (inputs, attrs, { shapes: [shape] }) =>
    resampleRowsFirst(inputs.images, shape, filterSamplers(inputs.images.shape, inputs, attrs)),
  grad: (dy, { images, scale, translation }, { attrs: { kernel_type, antialias } }) => {
    const inputs = [dy, images.cast("float32"), scale, translation];
    return { images: call("ScaleAndTranslateGrad", inputs, { kernel_type, antialias }).cast(images.dtype) };
  },
});

defineOp("ScaleAndTranslateGrad", {
  inputs: { grads: "T", original_image: "T", scale: "float32", translation: "float32" },
  outputs: { output: "T" },
  attrs: { T: attr.type(["float32"]), ...FILTERING },
  hostInputs: ["scale", "translation"],
  shapeInputs: ["original_image"],
  shape: (inputs, attrs) => {
    checkFiltering(inputs, attrs);
    return originalShape(inputs);
  },
  lower: (inputs, attrs, { shapes: [shape] }) =>
    scatterBack(inputs.grads, shape, filterSamplers(shape, inputs, attrs), attrs.T),
});
