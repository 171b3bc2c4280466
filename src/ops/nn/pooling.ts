// The pooling ops.

import { update } from "../../compiler/ir/assemble.ts";
import { flattenIndex } from "../../compiler/ir/indexing.ts";
import { fill, toIndex } from "../../compiler/ir/map.ts";
import { add, cast, isWithin, sub, toExpr } from "../../compiler/ir/math.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, FLOATS, INDICES, REALS, SIGNED_INTEGERS } from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import { isAtMost, isBelow, minus, plus, scaled } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrSpecs, defineOp } from "../../runtime/define-op.ts";
import { shapeOf, zerosLike } from "../gradient-support.ts";
import { requireShape, shapeOfRank } from "../shape-support.ts";
import { atMaxima, averagePool, averagePoolGradient, maxPool, maxPoolGradient } from "./pool.ts";
import { channelAxisOf, shapeGivenBy } from "./support.ts";
import {
  checkSteps,
  EXPLICIT_PADDING,
  FORMAT_2D,
  FORMAT_3D,
  outputsOf,
  PADDING,
  slideWindow,
  type WindowAxis,
  withoutIdleTaps,
} from "./window.ts";

interface Pool {
  readonly ksize: readonly number[];
  readonly strides: readonly number[];
  readonly padding: string;
  readonly explicit_paddings?: readonly number[];
  readonly data_format?: string;
}

const rankOf = ({ data_format = "NHWC" }: Pool): number => (data_format.includes("D") ? 5 : 4);

/** Only max pooling in two dimensions may pool across channels, and then along no other axis and without overlap. */
function checkPooledAxes(image: Shape, { ksize, strides }: Pool, channelAxis: number, poolsChannels: boolean): void {
  const isPooled = (axis: number): boolean => ksize[axis] > 1 || strides[axis] > 1;
  const shown = `ksize is [${ksize.join(", ")}] and strides [${strides.join(", ")}]`;
  if (isPooled(0)) throw unimplemented(`pooling across the batch is not supported, but ${shown}.`);
  if (!isPooled(channelAxis)) return;
  const taps = ksize[channelAxis];
  const isAlone = ksize.every((_, axis) => axis === channelAxis || !isPooled(axis));
  if (!poolsChannels || !isAlone || taps !== strides[channelAxis] || image[channelAxis] % taps > 0) {
    throw unimplemented(`pooling across the ${image[channelAxis]} channels is not supported where ${shown}.`);
  }
}

function poolAxes(image: Shape, pool: Pool, poolsChannels = false): WindowAxis[] {
  if (pool.data_format === "NCHW_VECT_C") throw invalidArgument("NCHW_VECT_C is only for quantised tensors.");
  const channelAxis = channelAxisOf(image.length, pool.data_format);
  checkSteps("ksize", pool.ksize, image.length);
  checkSteps("strides", pool.strides, image.length);
  checkPooledAxes(image, pool, channelAxis, poolsChannels);
  const axes = slideWindow(image, { ...pool, taps: pool.ksize }, channelAxis);
  const blind = axes.findIndex(
    ({ input, output, taps, stride, before }) =>
      isBelow(0, output) && (isAtMost(taps, before) || isAtMost(plus(before, input), scaled(minus(output, 1), stride))),
  );
  if (blind >= 0) {
    throw invalidArgument(`explicit_paddings [${pool.explicit_paddings}] leave a window of axis ${blind} empty.`);
  }
  return axes.map(withoutIdleTaps);
}

const maxAxes = (image: Shape, pool: Pool): WindowAxis[] => poolAxes(image, pool, image.length === 4);
const imageShape = (name: string, x: Operand, pool: Pool): Shape => shapeOfRank(name, x, rankOf(pool));

const windowAttrs = (rank: number) => ({ ksize: attr.ints(undefined, rank), strides: attr.ints(undefined, rank) });
const PLANAR = { ...windowAttrs(4), padding: PADDING, data_format: FORMAT_2D };
const VOLUMETRIC = { ...windowAttrs(5), padding: PADDING, data_format: FORMAT_3D };

/** The attributes that an op passes on to those that make its gradient. */
function passOn({ ksize, strides, padding, data_format }: Pool) {
  return { ksize, strides, padding, data_format };
}

for (const [name, window] of [
  ["AvgPool", PLANAR],
  ["AvgPool3D", VOLUMETRIC],
] as const) {
  const attrs = { ...window, T: attr.type(FLOATS) };
  // The type checker cannot follow a computed key, so it is told one of the names.
  const input = (name === "AvgPool" ? "value" : "input") as "input";

  defineOp(name, {
    inputs: { [input]: "T" } as { input: string },
    outputs: { output: "T" },
    attrs,
    takesOpenSizes: true,
    shape: (inputs, pool) => outputsOf(poolAxes(imageShape(input, inputs[input], pool), pool)),
    lower: (inputs, pool) => averagePool(inputs[input], poolAxes(inputs[input].shape, pool)),
    grad: (dy, inputs, { attrs }) => ({ [input]: call(`${name}Grad`, [shapeOf(inputs[input]), dy], attrs) }),
  });

  defineOp(`${name}Grad`, {
    inputs: { orig_input_shape: "int32", grad: "T" },
    outputs: { output: "T" },
    attrs,
    hostInputs: ["orig_input_shape"],
    takesOpenSizes: true,
    shape: ({ orig_input_shape, grad }, pool) => {
      const image = shapeGivenBy("orig_input_shape", orig_input_shape, rankOf(pool));
      requireShape("grad", grad, outputsOf(poolAxes(image, pool)));
      return image;
    },
    lower: ({ grad }, pool, { shapes }) => averagePoolGradient(grad, poolAxes(shapes[0], pool)),
    grad: (dx, _, { attrs }) => ({ grad: call(name, [dx], attrs) }),
  });
}

/** Max pooling's three ops: the pool, its gradient, and the gradient of that, which picks from the input's shape. */
interface MaxFamily {
  readonly names: readonly [pool: string, gradient: string, picker: string];
  readonly attrs: readonly [pool: AttrSpecs, gradient: AttrSpecs, picker: AttrSpecs];
  /** Whether `ksize` and `strides` are inputs rather than attributes. */
  readonly takesWindow?: boolean;
}

type WindowInputs<T> = { readonly ksize?: T; readonly strides?: T };

function defineMaxPool({ names, attrs: [poolAttrs, gradientAttrs, pickerAttrs], takesWindow }: MaxFamily): void {
  const [poolName, gradientName, pickerName] = names;
  const window = (takesWindow ? { ksize: "int32", strides: "int32" } : {}) as { ksize: string; strides: string };
  const hostInputs = Object.keys(window) as (keyof typeof window)[];
  const poolOf = ({ ksize, strides }: WindowInputs<Operand>, attrs: object): Pool =>
    ({ ...attrs, ...(ksize && strides && { ksize: ksize.values, strides: strides.values }) }) as Pool;
  const callRelative = (name: string, tensors: Tensor[], { ksize, strides }: WindowInputs<Tensor>, attrs: object) => {
    const pool = attrs as Pool;
    if (ksize && strides) {
      return call(name, [...tensors, ksize, strides], { padding: pool.padding, data_format: pool.data_format });
    }
    if (pool.padding !== "EXPLICIT") return call(name, tensors, passOn(pool));
    if (name === pickerName) throw unimplemented("max pooling with EXPLICIT padding has no second derivative.");
    return call(name, tensors, { ...passOn(pool), explicit_paddings: pool.explicit_paddings });
  };

  defineOp(poolName, {
    inputs: { input: "T", ...window },
    outputs: { output: "T" },
    attrs: poolAttrs,
    hostInputs,
    takesOpenSizes: true,
    shape: (inputs, attrs) => {
      const pool = poolOf(inputs, attrs);
      return outputsOf(maxAxes(imageShape("input", inputs.input, pool), pool));
    },
    lower: (inputs, attrs) => maxPool(inputs.input, maxAxes(inputs.input.shape, poolOf(inputs, attrs))),
    grad: (dy, inputs, { attrs, outputs }) => ({
      input: callRelative(gradientName, [inputs.input, outputs.output, dy], inputs, attrs),
    }),
  });

  for (const [name, ownAttrs, transposed] of [
    [gradientName, gradientAttrs, pickerName],
    [pickerName, pickerAttrs, gradientName],
  ] as const) {
    const original = "TInput" in ownAttrs ? "TInput" : "T";
    const picks = name === pickerName;
    defineOp(name, {
      inputs: { orig_input: original, orig_output: original, grad: "T", ...window },
      outputs: { output: "T" },
      attrs: ownAttrs,
      hostInputs,
      takesOpenSizes: true,
      shape: (inputs, attrs) => {
        const pool = poolOf(inputs, attrs);
        const image = imageShape("orig_input", inputs.orig_input, pool);
        const pooled = outputsOf(maxAxes(image, pool));
        requireShape("orig_output", inputs.orig_output, pooled);
        requireShape("grad", inputs.grad, picks ? image : pooled);
        return picks ? pooled : image;
      },
      lower: (inputs, attrs) => {
        const { orig_input, grad } = inputs;
        const axes = maxAxes(orig_input.shape, poolOf(inputs, attrs));
        return picks ? atMaxima(orig_input, axes, (at) => grad.at(at)) : maxPoolGradient(orig_input, grad, axes);
      },
      grad: (dy, inputs, { attrs }) => ({
        orig_input: () => zerosLike(inputs.orig_input),
        orig_output: () => zerosLike(inputs.orig_output),
        grad: () => callRelative(transposed, [inputs.orig_input, inputs.orig_output, dy], inputs, attrs),
      }),
    });
  }
}

const POOLED_TYPE = attr.type([...FLOATS, ...SIGNED_INTEGERS, "uint8", "uint16"], "float32");
const POOLED_FORMAT = attr.choice(["NHWC", "NCHW", "NCHW_VECT_C"], "NHWC");
const SHORT_FLOATS: readonly DType[] = ["float16", "bfloat16", "float32"];

defineMaxPool({
  names: ["MaxPool", "MaxPoolGrad", "MaxPoolGradGrad"],
  attrs: [
    { T: POOLED_TYPE, ...windowAttrs(4), ...EXPLICIT_PADDING, data_format: POOLED_FORMAT },
    { ...windowAttrs(4), ...EXPLICIT_PADDING, data_format: FORMAT_2D, T: attr.type(REALS, "float32") },
    { ...PLANAR, T: attr.type(REALS) },
  ],
});

defineMaxPool({
  names: ["MaxPoolV2", "MaxPoolGradV2", "MaxPoolGradGradV2"],
  attrs: [
    { T: POOLED_TYPE, padding: PADDING, data_format: POOLED_FORMAT },
    { padding: PADDING, data_format: FORMAT_2D, T: attr.type(REALS, "float32") },
    { padding: PADDING, data_format: FORMAT_2D, T: attr.type(REALS) },
  ],
  takesWindow: true,
});

defineMaxPool({
  names: ["MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad"],
  attrs: [
    { ...VOLUMETRIC, T: attr.type(SHORT_FLOATS) },
    { ...VOLUMETRIC, T: attr.type(SHORT_FLOATS, "float32"), TInput: attr.type(SHORT_FLOATS, "float32") },
    { ...VOLUMETRIC, T: attr.type(REALS) },
  ],
});

defineOp("MaxPoolWithArgmax", {
  inputs: { input: "T" },
  outputs: { output: "T", argmax: "Targmax" },
  attrs: {
    ...windowAttrs(4),
    Targmax: attr.type(INDICES, "int64"),
    padding: PADDING,
    include_batch_in_index: attr.bool(false),
    T: attr.type(REALS),
  },
  shape: ({ input }, pool) => {
    const pooled = outputsOf(poolAxes(imageShape("input", input, pool), pool));
    return [pooled, pooled];
  },
  lower: ({ input }, pool) => {
    const axes = poolAxes(input.shape, pool);
    const first = pool.include_batch_in_index ? 0 : 1;
    const argmax = atMaxima(input, axes, (at) => toExpr(flattenIndex(at.slice(first), input.shape.slice(first))));
    return [maxPool(input, axes), argmax];
  },
  grad: ([dy], { input }, { attrs, outputs }) => ({
    input: dy && call("MaxPoolGradWithArgmax", [input, dy, outputs.argmax], attrs),
  }),
});

defineOp("MaxPoolGradWithArgmax", {
  inputs: { input: "T", grad: "T", argmax: "Targmax" },
  outputs: { output: "T" },
  attrs: {
    ...windowAttrs(4),
    padding: PADDING,
    include_batch_in_index: attr.bool(false),
    Targmax: attr.type(INDICES),
    T: attr.type(REALS),
  },
  shape: ({ input, grad, argmax }, pool) => {
    const image = imageShape("input", input, pool);
    const pooled = outputsOf(poolAxes(image, pool));
    requireShape("grad", grad, pooled);
    requireShape("argmax", argmax, pooled);
    return image;
  },
  // The indices are the caller's and may point anywhere in their image, so this gradient alone scatters.
  lower: ({ input, grad, argmax }, { include_batch_in_index }, lowerer) => {
    const [batch, imageSize] = [input.shape[0], elementCount(input.shape.slice(1))];
    const itemStride = include_batch_in_index ? imageSize : 0;
    lowerer.require(
      argmax,
      (index, [item]) => isWithin(sub(index, cast(item.mul(itemStride), argmax.dtype)), imageSize),
      saying`argmax[${AT}] is ${ELEMENT}, which is outside its image of ${imageSize} elements.`,
    );
    return update(fill([batch, imageSize], 0, grad.dtype), grad.shape, [1, 2, 3], (window, sums) => {
      const at = [window[0], toIndex(sub(argmax.at(window), cast(window[0].mul(itemStride), argmax.dtype)), imageSize)];
      return { at, value: add(sums.at(at), grad.at(window)) };
    });
  },
});
