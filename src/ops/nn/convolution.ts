// The convolution ops. Each comes with an op for its input's gradient and one for its filter's. A convolution is
// linear in both operands, so the gradients of any of the three are the other two.

import { fill, transpose } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { range } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, FLOATS, INDICES } from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import type { AttrDef, Attrs, Operand } from "../../core/op.ts";
import { elementCount, type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrSpecs, defineOp } from "../../runtime/define-op.ts";
import { shapeOf } from "../gradient-support.ts";
import { requireShape, shapeOfRank } from "../shape-support.ts";
import { type Convolution, convolve, filterGradient, inputGradient } from "./convolve.ts";
import { channelAxisOf, fromChannelsLast, shapeGivenBy, toChannelsLast, widened } from "./support.ts";
import { checkSteps, EXPLICIT_PADDING, FORMAT_2D, FORMAT_3D, outputsOf, PADDING, slideWindow } from "./window.ts";

interface Settings {
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  readonly padding: string;
  readonly explicit_paddings?: readonly number[];
  readonly data_format: string;
}

type Grouping = Pick<Convolution, "groups" | "channels" | "filters">;

interface Family {
  readonly names: { readonly forward: string; readonly input: string; readonly filter: string };
  readonly rank: number;
  readonly dtypes: readonly DType[];
  readonly attrs: AttrSpecs;
  /** Attributes that only the input's gradient has. */
  readonly sizeAttrs?: { readonly Tshape: AttrSpecs[string] };
  /** TensorFlow's status for a stride or dilation across the batch or the channels. */
  readonly refuseSteps: typeof invalidArgument;
  /** Whether TensorFlow requires the same stride along the height and the width. */
  readonly hasOneStride?: boolean;
  /** Interprets the last two axes of the filter. */
  group(inputChannels: number, filter: Shape): Grouping;
}

function groupByFilterDepth(inputChannels: number, filter: Shape): Grouping {
  const [channels, allFilters] = filter.slice(-2);
  const groups = inputChannels / channels;
  if (channels === 0 || groups % 1 > 0) {
    throw invalidArgument(
      `the input has ${inputChannels} channels, which is not a multiple of the ${channels} that the filter ` +
        `${showShape(filter)} reads.`,
    );
  }
  if (allFilters % groups > 0) {
    throw invalidArgument(`the ${allFilters} filters of ${showShape(filter)} do not divide among ${groups} groups.`);
  }
  // If the input's channels are unknown or none, any grouping gives the same shapes.
  return groups > 0 ? { groups, channels, filters: allFilters / groups } : { groups: 1, channels, filters: allFilters };
}

function groupByChannel(inputChannels: number, filter: Shape): Grouping {
  const [groups, filters] = filter.slice(-2);
  if (!sizesAgree(inputChannels, groups)) {
    throw invalidArgument(
      `the input has ${inputChannels} channels, but the filter ${showShape(filter)} has ${groups}.`,
    );
  }
  return { groups, channels: 1, filters };
}

function describeConvolution(family: Family, input: Shape, filter: Shape, settings: Settings): Convolution {
  const format = settings.data_format;
  const channelAxis = channelAxisOf(family.rank, format);
  for (const name of ["strides", "dilations"] as const) {
    const steps = settings[name];
    checkSteps(name, steps, family.rank);
    if (steps[0] !== 1 || steps[channelAxis] !== 1) {
      throw family.refuseSteps(`${name} must be 1 for the batch and the channels, but got [${steps.join(", ")}].`);
    }
  }
  const taps = fromChannelsLast([1, ...filter.slice(0, -2), 1], format);
  const axes = toChannelsLast(slideWindow(input, { ...settings, taps }, channelAxis), format).slice(1, -1);
  if (family.hasOneStride && axes[0].stride !== axes[1].stride) {
    throw invalidArgument(
      `strides must be equal along the height and the width, but got [${settings.strides.join(", ")}].`,
    );
  }
  return { batch: input[0], axes, ...family.group(input[channelAxis], filter) };
}

function outputShape({ batch, axes, groups, filters }: Convolution, { data_format }: Settings): Shape {
  return fromChannelsLast([batch, ...outputsOf(axes), groups * filters], data_format);
}

function channelsLast(image: Value, { data_format }: Settings): Value {
  return widened(transpose(image, toChannelsLast(range(0, image.rank), data_format)));
}

/** Lays an image that was computed with its channels last out as `shape`. */
function inFormat(image: Value, shape: Shape, { data_format }: Settings): Value {
  const permutation = fromChannelsLast(range(0, shape.length), data_format);
  return transpose(image.reshape(toChannelsLast(shape, data_format)), permutation);
}

/** An empty sum is zero, so with an empty operand or result there is nothing to compute. */
function unlessEmpty(operands: readonly Value[], shape: Shape, compute: () => Value): Value {
  const isEmpty = elementCount(shape) === 0 || operands.some((operand) => operand.size === 0);
  return isEmpty ? fill(shape, 0, operands[0].dtype) : compute();
}

type DeclaredSettings = { readonly [Name in keyof Settings]-?: AttrDef<Settings[Name]> };

const attrsOf = (family: Family) => ({ T: attr.type(family.dtypes), ...(family.attrs as DeclaredSettings) });

/** Calls of the three ops of a family, each of which has the other two as its gradients. */
function callsOf(family: Family, given: Attrs) {
  const { names } = family;
  const attrs = Object.fromEntries(Object.keys(attrsOf(family)).map((name) => [name, given[name]]));
  return {
    forward: (x: Tensor, filter: Tensor) => call(names.forward, [x, filter], attrs),
    ofInput: (x: Tensor, filter: Tensor, dy: Tensor) => call(names.input, [shapeOf(x), filter, dy], attrs),
    ofFilter: (x: Tensor, filter: Tensor, dy: Tensor) => call(names.filter, [x, shapeOf(filter), dy], attrs),
  };
}

function checkGradient(family: Family, input: Shape, filter: Shape, dy: Operand, settings: Settings): void {
  requireShape("out_backprop", dy, outputShape(describeConvolution(family, input, filter, settings), settings));
}

function defineForward(family: Family): void {
  const { names, rank } = family;
  defineOp(names.forward, {
    inputs: { input: "T", filter: "T" },
    outputs: { output: "T" },
    attrs: attrsOf(family),
    costly: true,
    takesOpenSizes: true,
    shape: ({ input, filter }, settings) => {
      const [image, weights] = [shapeOfRank("input", input, rank), shapeOfRank("filter", filter, rank)];
      if (names.forward === "Conv3D" && weights.includes(0)) {
        throw invalidArgument(`the filter ${showShape(weights)} must not be empty.`);
      }
      return outputShape(describeConvolution(family, image, weights, settings), settings);
    },
    lower: ({ input, filter }, settings, { shapes: [shape] }) =>
      unlessEmpty([input, filter], shape, () => {
        const convolution = describeConvolution(family, input.shape, filter.shape, settings);
        return inFormat(convolve(channelsLast(input, settings), widened(filter), convolution), shape, settings);
      }),
    grad: (dy, { input, filter }, { attrs }) => ({
      input: () => callsOf(family, attrs).ofInput(input, filter, dy),
      filter: () => callsOf(family, attrs).ofFilter(input, filter, dy),
    }),
  });
}

function defineInputGradient(family: Family): void {
  const { names, rank } = family;
  defineOp(names.input, {
    inputs: { input_sizes: family.sizeAttrs ? "Tshape" : "int32", filter: "T", out_backprop: "T" },
    outputs: { output: "T" },
    attrs: { ...attrsOf(family), ...family.sizeAttrs },
    hostInputs: ["input_sizes"],
    costly: true,
    takesOpenSizes: true,
    shape: ({ input_sizes, filter, out_backprop }, settings) => {
      const weights = shapeOfRank("filter", filter, rank);
      // Conv2DBackpropInput may be given the height and the width alone.
      const isSpatial = names.forward === "Conv2D" && input_sizes.partialValues.length === 2;
      const sizes = shapeGivenBy("input_sizes", input_sizes, isSpatial ? 2 : rank);
      const [batch] = shapeOfRank("out_backprop", out_backprop, rank);
      const image = isSpatial ? fromChannelsLast([batch, ...sizes, weights[2]], settings.data_format) : sizes;
      checkGradient(family, image, weights, out_backprop, settings);
      return image;
    },
    lower: ({ filter, out_backprop }, settings, { shapes: [shape] }) =>
      unlessEmpty([filter, out_backprop], shape, () => {
        const convolution = describeConvolution(family, shape, filter.shape, settings);
        const gradient = inputGradient(widened(filter), channelsLast(out_backprop, settings), convolution);
        return inFormat(gradient, shape, settings);
      }),
    grad: (dx, { filter, out_backprop }, { attrs }) => ({
      filter: () => callsOf(family, attrs).ofFilter(dx, filter, out_backprop),
      out_backprop: () => callsOf(family, attrs).forward(dx, filter),
    }),
  });
}

function defineFilterGradient(family: Family): void {
  const { names, rank } = family;
  defineOp(names.filter, {
    inputs: { input: "T", filter_sizes: "int32", out_backprop: "T" },
    outputs: { output: "T" },
    attrs: { ...attrsOf(family), T: attr.type(FLOATS) },
    hostInputs: ["filter_sizes"],
    costly: true,
    takesOpenSizes: true,
    shape: ({ input, filter_sizes, out_backprop }, settings) => {
      const weights = shapeGivenBy("filter_sizes", filter_sizes, rank);
      checkGradient(family, shapeOfRank("input", input, rank), weights, out_backprop, settings);
      return weights;
    },
    lower: ({ input, out_backprop }, settings, { shapes: [shape] }) =>
      unlessEmpty([input, out_backprop], shape, () => {
        const convolution = describeConvolution(family, input.shape, shape, settings);
        return filterGradient(channelsLast(input, settings), channelsLast(out_backprop, settings), convolution);
      }),
    grad: (dw, { input, out_backprop }, { attrs }) => ({
      input: () => callsOf(family, attrs).ofInput(input, dw, out_backprop),
      out_backprop: () => callsOf(family, attrs).forward(input, dw),
    }),
  });
}

function defineConvolution(family: Family): void {
  defineForward(family);
  defineInputGradient(family);
  defineFilterGradient(family);
}

const PLANAR = { ...EXPLICIT_PADDING, data_format: FORMAT_2D, dilations: attr.ints([1, 1, 1, 1]) };

defineConvolution({
  names: { forward: "Conv2D", input: "Conv2DBackpropInput", filter: "Conv2DBackpropFilter" },
  rank: 4,
  dtypes: [...FLOATS, "int32"],
  attrs: { strides: attr.ints(), use_cudnn_on_gpu: attr.bool(true), ...PLANAR },
  refuseSteps: unimplemented,
  group: groupByFilterDepth,
});

defineConvolution({
  names: { forward: "Conv3D", input: "Conv3DBackpropInputV2", filter: "Conv3DBackpropFilterV2" },
  rank: 5,
  dtypes: FLOATS,
  attrs: {
    strides: attr.ints(undefined, 5),
    padding: PADDING,
    data_format: FORMAT_3D,
    dilations: attr.ints([1, 1, 1, 1, 1]),
  },
  sizeAttrs: { Tshape: attr.type(INDICES, "int32") },
  refuseSteps: invalidArgument,
  group: groupByFilterDepth,
});

defineConvolution({
  names: {
    forward: "DepthwiseConv2dNative",
    input: "DepthwiseConv2dNativeBackpropInput",
    filter: "DepthwiseConv2dNativeBackpropFilter",
  },
  rank: 4,
  dtypes: FLOATS,
  attrs: { strides: attr.ints(), ...PLANAR },
  refuseSteps: invalidArgument,
  hasOneStride: true,
  group: groupByChannel,
});
