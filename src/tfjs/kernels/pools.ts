// Pools and dilations. Most of TensorFlow's take no explicit padding, so it is added first with a value that never wins.

import { toIntegers } from "../../core/convert.ts";
import { call, dispatch } from "../../core/dispatch.ts";
import type { Attrs } from "../../core/op.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  as,
  floats,
  type Kernel,
  type Kernels,
  numbers,
  padWith,
  replacingNan,
  sizesOf,
  slice,
  traced,
} from "../kernel.ts";
import { type Placement, placeWindow, type WindowAttrs } from "./window.ts";

interface Pool extends WindowAttrs {
  readonly filterSize: number | Shape;
}

function poolAttrs({ taps, strides, padding, isChannelsFirst }: Placement): Attrs {
  return { ksize: taps, strides, padding, ...(isChannelsFirst && { data_format: "NCDHW" }) };
}

const padded = (x: Tensor, { paddings }: Placement, value: number): Tensor =>
  paddings ? padWith(x, paddings, value) : x;

function paddedForMax(x: Tensor, placement: Placement): Tensor {
  const least = x.dtype === "int32" ? -(2 ** 31) : Number.NEGATIVE_INFINITY;
  // In TensorFlow.js a NaN never wins either.
  return padded(replacingNan(x, least), placement, least);
}

function unpadded(gradient: Tensor, { paddings }: Placement, shape: Shape): Tensor {
  return paddings
    ? slice(
        gradient,
        paddings.map(([before]) => before),
        shape,
      )
    : gradient;
}

/** Corrects a mean that counted the padding, by the share of each window that lies in the image. */
function perImageTap(op: string, means: Tensor, x: Tensor, placement: Placement): Tensor {
  if (!placement.paddings) return means;
  const shares = call(op, [padded(call("OnesLike", [floats(x)]), placement, 0)], poolAttrs(placement));
  return call("DivNoNan", [means, shares]);
}

function maxPool(op: string): Kernel {
  return traced(({ x }, attrs: Pool) => {
    const placement = placeWindow(sizesOf(x), attrs.filterSize, attrs);
    const image = op === "MaxPool" ? numbers(x) : floats(x);
    return as(x.dtype, call(op, [paddedForMax(image, placement)], poolAttrs(placement)));
  });
}

function maxPoolGradient(op: string): Kernel {
  return traced(({ dy, input }, attrs: Pool) => {
    const placement = placeWindow(sizesOf(input), attrs.filterSize, attrs, sizesOf(dy));
    const [image, options] = [paddedForMax(floats(input), placement), poolAttrs(placement)];
    const gradient = call(`${op}Grad`, [image, call(op, [image], options), floats(dy)], options);
    return unpadded(gradient, placement, sizesOf(input));
  });
}

function averagePool(op: string): Kernel {
  return traced(({ x }, attrs: Pool) => {
    const placement = placeWindow(sizesOf(x), attrs.filterSize, attrs);
    return perImageTap(op, call(op, [padded(floats(x), placement, 0)], poolAttrs(placement)), x, placement);
  });
}

function averagePoolGradient(op: string): Kernel {
  return traced(({ dy, input }, attrs: Pool) => {
    const placement = placeWindow(sizesOf(input), attrs.filterSize, attrs, sizesOf(dy));
    const shape = toIntegers(sizesOf(padded(input, placement, 0)));
    const gradient = call(`${op}Grad`, [shape, perImageTap(op, floats(dy), input, placement)], poolAttrs(placement));
    return unpadded(gradient, placement, sizesOf(input));
  });
}

/** The indices count in the image, not in its padded copy. */
function maxPoolWithArgmax(x: Tensor, attrs: Pool & { includeBatchInIndex: boolean }): Tensor[] {
  const placement = placeWindow(sizesOf(x), attrs.filterSize, attrs);
  const { paddings } = placement;
  const include_batch_in_index = attrs.includeBatchInIndex;
  const image = paddedForMax(numbers(x), placement);
  const options = { ...poolAttrs(placement), Targmax: "int32", include_batch_in_index };
  const [maxima, indices] = dispatch("MaxPoolWithArgmax", [image], options);
  if (!paddings) return [maxima, indices];
  const [batch, ...rest] = sizesOf(x);
  const shape = [include_batch_in_index ? batch : 1, ...rest];
  const positions = padWith(call("Range", [0, elementCount(shape), 1].map(toIntegers)).reshape(shape), paddings, 0);
  return [maxima, call("GatherV2", [positions.reshape([-1]), indices, toIntegers(0)])];
}

function dilation(op: string): Kernel {
  return traced(({ x, filter, dy }, attrs: WindowAttrs) => {
    const placement = placeWindow(sizesOf(x), sizesOf(filter), attrs);
    const { strides, dilations: rates, padding } = placement;
    const inputs = [paddedForMax(floats(x), placement), floats(filter), ...(dy ? [floats(dy)] : [])];
    const result = call(op, inputs, { strides, rates, padding });
    return op === "Dilation2DBackpropInput" ? unpadded(result, placement, sizesOf(x)) : result;
  });
}

export const POOLS: Kernels = {
  MaxPool: maxPool("MaxPool"),
  MaxPool3D: maxPool("MaxPool3D"),
  MaxPoolGrad: maxPoolGradient("MaxPool"),
  MaxPool3DGrad: maxPoolGradient("MaxPool3D"),
  AvgPool: averagePool("AvgPool"),
  AvgPool3D: averagePool("AvgPool3D"),
  AvgPoolGrad: averagePoolGradient("AvgPool"),
  AvgPool3DGrad: averagePoolGradient("AvgPool3D"),
  MaxPoolWithArgmax: traced(({ x }, attrs: Pool & { includeBatchInIndex: boolean }) => maxPoolWithArgmax(x, attrs)),
  Dilation2D: dilation("Dilation2D"),
  Dilation2DBackpropInput: dilation("Dilation2DBackpropInput"),
  Dilation2DBackpropFilter: dilation("Dilation2DBackpropFilter"),
};
