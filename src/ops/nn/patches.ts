// Other ops on the windows of [batch, height, width, channels]: copying them out, and grey-scale dilation.

import type { Expr } from "../../compiler/ir/expr.ts";
import { flattenIndex, type Index } from "../../compiler/ir/indexing.ts";
import { map } from "../../compiler/ir/map.ts";
import { add, allOf, and, cast, constant, equal, isNan, or, select } from "../../compiler/ir/math.ts";
import { reduce } from "../../compiler/ir/reduce.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { lowestFinite, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument, outOfRange, unimplemented } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { countTo, reshapeLike, sizeOf } from "../gradient-support.ts";
import { requireShape, shapeOfRank } from "../shape-support.ts";
import {
  checkSteps,
  inputsOf,
  isInside,
  outputsOf,
  PADDING,
  slideWindow,
  tapPosition,
  tapsOf,
  type WindowAxis,
} from "./window.ts";

const STEPS = attr.ints(undefined, 4);

function checkSpatialSteps(named: Record<string, readonly number[]>, refuseSmall = invalidArgument): void {
  for (const [name, steps] of Object.entries(named)) {
    const shown = `[${steps.join(", ")}]`;
    if (steps[0] !== 1 || steps[3] !== 1) {
      throw unimplemented(`${name} must be 1 for the batch and the channels, but got ${shown}.`);
    }
    if (steps.some((step) => step < 1)) throw refuseSmall(`${name} must be positive, but got ${shown}.`);
    checkSteps(name, steps, 4);
  }
}

const PATCH_ATTRS = {
  ksizes: STEPS,
  strides: STEPS,
  rates: STEPS,
  T: attr.type([...NUMBERS, "bool"]),
  padding: PADDING,
};

function patchAxes(images: Operand, { ksizes, strides, rates, padding }: AttrValues<typeof PATCH_ATTRS>): WindowAxis[] {
  checkSpatialSteps({ ksizes, strides, rates }, outOfRange);
  return slideWindow(shapeOfRank("images", images, 4), { taps: ksizes, strides, dilations: rates, padding }, 3);
}

defineOp("ExtractImagePatches", {
  inputs: { images: "T" },
  outputs: { patches: "T" },
  attrs: PATCH_ATTRS,
  shape: ({ images }, attrs) => {
    const [batch, rows, columns, channels] = outputsOf(patchAxes(images, attrs));
    return [batch, rows, columns, elementCount(attrs.ksizes) * channels];
  },
  lower: ({ images }, attrs) => {
    const axes = patchAxes(images, attrs).slice(1, 3);
    const shape = [images.shape[0], ...outputsOf(axes), ...tapsOf(axes), images.shape[3]];
    const element = ([item, ...index]: Index[]): Expr => {
      const position = tapPosition(axes, index, index.slice(2));
      return select(isInside(position, inputsOf(axes)), images.at([item, ...position, index[4]]), constant(0, attrs.T));
    };
    return map(shape, element, attrs.T);
  },
  // The patches of an image of pixel numbers say where each element came from. Padding gets -1, which the sum drops.
  grad: (dy, { images }, { attrs: { T, ...window } }) => {
    const [batch, height, width, channels] = [0, 1, 2, 3].map((axis) => sizeOf(images, axis));
    const pixels = toIntegers(height).mul(width);
    const numbered = countTo(pixels).add(1);
    const origins = call("ExtractImagePatches", [numbered.reshape([1, height, width, 1])], window).sub(1);
    const taps = dy.reshape([batch, sizeOf(dy, 1), sizeOf(dy, 2), elementCount(window.ksizes), channels]);
    const sums = call("UnsortedSegmentSum", [taps.transpose([1, 2, 3, 0, 4]), origins.squeeze({ axis: 0 }), pixels]);
    return { images: reshapeLike(sums.transpose([1, 0, 2]), images) };
  },
});

const DILATION_ATTRS = { T: attr.type(REALS), strides: STEPS, rates: STEPS, padding: PADDING };

type Dilation = AttrValues<typeof DILATION_ATTRS>;
type Operands<T> = { readonly input: T; readonly filter: T };

function dilationAxes({ input, filter }: Operands<Operand>, { strides, rates, padding }: Dilation): WindowAxis[] {
  checkSpatialSteps({ strides, rates });
  const [image, [height, width, channels]] = [shapeOfRank("input", input, 4), shapeOfRank("filter", filter, 3)];
  if (!sizesAgree(image[3], channels)) {
    throw invalidArgument(`the input ${showShape(image)} has ${image[3]} channels, but the filter has ${channels}.`);
  }
  return slideWindow(image, { taps: [1, height, width, 1], strides, dilations: rates, padding }, 3);
}

/** What a tap offers its window. In the padding that is the lowest finite number, as in TensorFlow. */
function offer({ input, filter }: Operands<Value>, axes: readonly WindowAxis[], window: Index[], tap: Index[]): Expr {
  const { dtype } = input;
  const position = tapPosition(axes, window, tap);
  const sum = cast(add(input.at(position), filter.at([tap[1], tap[2], window[3]])), dtype);
  return select(isInside(position, input.shape), sum, constant(lowestFinite(dtype), dtype));
}

function dilate(operands: Operands<Value>, axes: readonly WindowAxis[]): Value {
  return reduce("max", outputsOf(axes), tapsOf(axes), (window, tap) => offer(operands, axes, window, tap));
}

/** Gives a function for the part of `dy` that a tap of a window gets: all for the first maximum, else none. */
function shares(operands: Operands<Value>, dy: Value, axes: readonly WindowAxis[]) {
  const [peaks, taps] = [dilate(operands, axes), tapsOf(axes)];
  const winners = reduce("min", outputsOf(axes), taps, (window, tap) => {
    const offered = offer(operands, axes, window, tap);
    const isPeak = or(equal(offered, peaks.at(window)), isNan(offered));
    const wins = and(isPeak, isInside(tapPosition(axes, window, tap), inputsOf(axes)));
    return select(wins, flattenIndex(tap, taps), elementCount(taps));
  });
  return (window: Index[], tap: Index[]): Expr =>
    select(equal(winners.at(window), flattenIndex(tap, taps)), dy.at(window), 0);
}

defineOp("Dilation2D", {
  inputs: { input: "T", filter: "T" },
  outputs: { output: "T" },
  attrs: DILATION_ATTRS,
  shape: (operands, attrs) => outputsOf(dilationAxes(operands, attrs)),
  lower: (operands, attrs) => dilate(operands, dilationAxes(operands, attrs)),
  grad: (dy, { input, filter }, { attrs }) => ({
    input: () => call("Dilation2DBackpropInput", [input, filter, dy], attrs),
    filter: () => call("Dilation2DBackpropFilter", [input, filter, dy], attrs),
  }),
});

function checkedShape(result: Operand, inputs: Operands<Operand> & { out_backprop: Operand }, attrs: Dilation): Shape {
  requireShape("out_backprop", inputs.out_backprop, outputsOf(dilationAxes(inputs, attrs)));
  return result.shape;
}

defineOp("Dilation2DBackpropInput", {
  inputs: { input: "T", filter: "T", out_backprop: "T" },
  outputs: { in_backprop: "T" },
  attrs: DILATION_ATTRS,
  shape: (inputs, attrs) => checkedShape(inputs.input, inputs, attrs),
  lower: (inputs, attrs) => {
    const axes = dilationAxes(inputs, attrs);
    const shareOf = shares(inputs, inputs.out_backprop, axes);
    return reduce("add", inputsOf(axes), tapsOf(axes), (position, tap) => {
      const starts = axes.map(({ before, dilation }, at) => position[at].add(before).sub(tap[at].mul(dilation)));
      const window = axes.map(({ stride }, at) => starts[at].div(stride));
      const isOnGrid = allOf(axes.map(({ stride }, at) => equal(starts[at].mod(stride), 0)));
      return select(and(isOnGrid, isInside(window, outputsOf(axes))), shareOf(window, tap), 0);
    });
  },
});

defineOp("Dilation2DBackpropFilter", {
  inputs: { input: "T", filter: "T", out_backprop: "T" },
  outputs: { filter_backprop: "T" },
  attrs: DILATION_ATTRS,
  shape: (inputs, attrs) => checkedShape(inputs.filter, inputs, attrs),
  lower: (inputs, attrs) => {
    const axes = dilationAxes(inputs, attrs);
    const shareOf = shares(inputs, inputs.out_backprop, axes);
    return reduce("add", [...tapsOf(axes), inputs.filter.shape[2]], outputsOf(axes).slice(0, 3), (index, window) =>
      shareOf([...window, index[4]], index.slice(0, 4)),
    );
  },
});
