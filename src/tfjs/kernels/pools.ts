// Pools and dilations. Most of TensorFlow's take no explicit padding, so it is added first with a value that never wins.

import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import type { Attrs } from "../../core/op.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  as,
  floats,
  kernelsFor,
  numbers,
  padWith,
  replacingNan,
  sizesOf,
  slice,
  type TfjsKernel,
  type TfjsKernels,
  traced,
} from "../kernel.ts";
import { layOutWindow, type WindowAttrs, type WindowLayout } from "./window.ts";

interface Pool extends WindowAttrs {
  readonly filterSize: number | Shape;
}

function poolAttrs({ taps, strides, padding, isChannelsFirst }: WindowLayout): Attrs {
  return { ksize: taps, strides, padding, ...(isChannelsFirst && { data_format: "NCDHW" }) };
}

const padded = (x: Tensor, { paddings }: WindowLayout, value: number): Tensor =>
  paddings ? padWith(x, paddings, value) : x;

function paddedForMax(x: Tensor, layout: WindowLayout): Tensor {
  const least = x.dtype === "int32" ? -(2 ** 31) : Number.NEGATIVE_INFINITY;
  // In TensorFlow.js a NaN never wins either.
  return padded(replacingNan(x, least), layout, least);
}

function unpadded(gradient: Tensor, { paddings }: WindowLayout, shape: Shape): Tensor {
  const start = paddings?.map(([before]) => before);
  return start ? slice(gradient, start, shape) : gradient;
}

/** Corrects a mean that counted the padding, by the share of each window that lies in the image. */
function perImageTap(op: string, means: Tensor, x: Tensor, layout: WindowLayout): Tensor {
  if (!layout.paddings) return means;
  const shares = call(op, [padded(call("OnesLike", [floats(x)]), layout, 0)], poolAttrs(layout));
  return call("DivNoNan", [means, shares]);
}

function maxPool(op: string): TfjsKernel {
  return traced(({ x }, attrs: Pool) => {
    const layout = layOutWindow(sizesOf(x), attrs.filterSize, attrs);
    const image = op === "MaxPool" ? numbers(x) : floats(x);
    return as(x.dtype, call(op, [paddedForMax(image, layout)], poolAttrs(layout)));
  });
}

function maxPoolGradient(op: string): TfjsKernel {
  return traced(({ dy, input }, attrs: Pool) => {
    const layout = layOutWindow(sizesOf(input), attrs.filterSize, attrs, sizesOf(dy));
    const [image, options] = [paddedForMax(floats(input), layout), poolAttrs(layout)];
    const gradient = call(`${op}Grad`, [image, call(op, [image], options), floats(dy)], options);
    return unpadded(gradient, layout, sizesOf(input));
  });
}

function averagePool(op: string): TfjsKernel {
  return traced(({ x }, attrs: Pool) => {
    const layout = layOutWindow(sizesOf(x), attrs.filterSize, attrs);
    return perImageTap(op, call(op, [padded(floats(x), layout, 0)], poolAttrs(layout)), x, layout);
  });
}

function averagePoolGradient(op: string): TfjsKernel {
  return traced(({ dy, input }, attrs: Pool) => {
    const layout = layOutWindow(sizesOf(input), attrs.filterSize, attrs, sizesOf(dy));
    const shape = toIntegers(sizesOf(padded(input, layout, 0)));
    const gradient = call(`${op}Grad`, [shape, perImageTap(op, floats(dy), input, layout)], poolAttrs(layout));
    return unpadded(gradient, layout, sizesOf(input));
  });
}

/** The indices count in the image, not in its padded copy. */
function maxPoolWithArgmax(x: Tensor, attrs: Pool & { includeBatchInIndex: boolean }): Tensor[] {
  const layout = layOutWindow(sizesOf(x), attrs.filterSize, attrs);
  const { paddings } = layout;
  const include_batch_in_index = attrs.includeBatchInIndex;
  const image = paddedForMax(numbers(x), layout);
  const options = { ...poolAttrs(layout), Targmax: "int32", include_batch_in_index };
  const [maxima, indices] = dispatch("MaxPoolWithArgmax", [image], options);
  if (!paddings) return [maxima, indices];
  const [batch, ...rest] = sizesOf(x);
  const shape = [include_batch_in_index ? batch : 1, ...rest];
  const positions = padWith(call("Range", [0, elementCount(shape), 1].map(toIntegers)).reshape(shape), paddings, 0);
  return [maxima, call("GatherV2", [positions.reshape([-1]), indices, toIntegers(0)])];
}

function dilation(op: string): TfjsKernel {
  return traced(({ x, filter, dy }, attrs: WindowAttrs) => {
    const layout = layOutWindow(sizesOf(x), sizesOf(filter), attrs);
    const { strides, dilations: rates, padding } = layout;
    const inputs = [paddedForMax(floats(x), layout), floats(filter), ...(dy ? [floats(dy)] : [])];
    const result = call(op, inputs, { strides, rates, padding });
    return op === "Dilation2DBackpropInput" ? unpadded(result, layout, sizesOf(x)) : result;
  });
}

export const POOLS: TfjsKernels = {
  ...kernelsFor(["MaxPool", "MaxPool3D"], maxPool),
  MaxPoolGrad: maxPoolGradient("MaxPool"),
  MaxPool3DGrad: maxPoolGradient("MaxPool3D"),
  ...kernelsFor(["AvgPool", "AvgPool3D"], averagePool),
  AvgPoolGrad: averagePoolGradient("AvgPool"),
  AvgPool3DGrad: averagePoolGradient("AvgPool3D"),
  MaxPoolWithArgmax: traced(({ x }, attrs: Pool & { includeBatchInIndex: boolean }) => maxPoolWithArgmax(x, attrs)),
  ...kernelsFor(["Dilation2D", "Dilation2DBackpropInput", "Dilation2DBackpropFilter"], dilation),
};
