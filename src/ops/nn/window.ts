// The geometry of a window that slides over an image, which convolutions and pools share.

import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { allOf, isWithin } from "../../compiler/ir/math.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Shape } from "../../core/shape.ts";
import { ceilDiv, floorDiv, isBelow, larger, leastOf, minus, mostOf, plus, scaled } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";

/** Along one axis, tap t of window o reads position `o * stride + t * dilation - before`. */
export interface WindowAxis {
  readonly input: number;
  readonly output: number;
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  readonly before: number;
}

export interface Window {
  /** Each list has one item for every axis of the image, the batch and the channels included. */
  readonly taps: readonly number[];
  readonly strides: readonly number[];
  readonly dilations?: readonly number[];
  readonly padding: string;
  /** The counts before and after each axis, in turn. */
  readonly explicit_paddings?: readonly number[];
}

export const PADDING = attr.choice(["SAME", "VALID"]);
export const EXPLICIT_PADDING = {
  padding: attr.choice(["SAME", "VALID", "EXPLICIT"]),
  explicit_paddings: attr.ints([]),
};
export const FORMAT_2D = attr.choice(["NHWC", "NCHW"], "NHWC");
export const FORMAT_3D = attr.choice(["NDHWC", "NCDHW"], "NDHWC");

const LARGEST_STEP = 2 ** 31 - 1;

/** Checks a list of window sizes, strides or dilations. */
export function checkSteps(name: string, steps: readonly number[], rank: number): void {
  if (steps.length !== rank || steps.some((step) => step < 1 || step > LARGEST_STEP)) {
    throw invalidArgument(`${name} must be ${rank} positive 32-bit integers, but got [${steps.join(", ")}].`);
  }
}

function checkPaddings({ padding, explicit_paddings: counts = [] }: Window, rank: number, channelAxis: number): void {
  const shown = `[${counts.join(", ")}]`;
  if (padding !== "EXPLICIT") {
    if (counts.length > 0) throw invalidArgument(`explicit_paddings is ${shown}, but padding is ${padding}.`);
  } else if (counts.length !== 2 * rank || counts.some((count) => count < 0 || count > LARGEST_STEP)) {
    throw invalidArgument(`explicit_paddings must be ${2 * rank} counts from 0 up, but got ${shown}.`);
  } else if (counts.some((count, at) => count > 0 && [0, channelAxis].includes(at >> 1))) {
    throw invalidArgument(`explicit_paddings must be 0 for the batch and the channels, but got ${shown}.`);
  }
}

/** From the start of the first window to the end of the last. */
export const reachOf = (windows: number, stride: number, span: number): number =>
  plus(scaled(minus(windows, 1), stride), span);

/** Places the window along every axis of an image. Sizes that are unknown while tracing stay so. */
export function slideWindow(image: Shape, window: Window, channelAxis: number): WindowAxis[] {
  checkPaddings(window, image.length, channelAxis);
  return image.map((input, axis) => {
    const [taps, stride, dilation] = [window.taps[axis], window.strides[axis], window.dilations?.[axis] ?? 1];
    const span = (taps - 1) * dilation + 1;
    if (window.padding === "SAME") {
      const output = ceilDiv(input, stride);
      const before = floorDiv(larger(minus(reachOf(output, stride, span), input), 0), 2);
      return { input, output, taps, stride, dilation, before };
    }
    const [before = 0, after = 0] = window.explicit_paddings?.slice(2 * axis) ?? [];
    // TensorFlow's division truncates, so a window that is only a little too large gives an empty result.
    const room = plus(input, before + after - span + stride);
    const output = isBelow(room, 0) ? Math.trunc(room / stride) + 0 : floorDiv(room, stride);
    if (isBelow(output, 0)) {
      throw invalidArgument(
        `the window spans ${span} elements, but axis ${axis} of the input has only ${before + input + after}.`,
      );
    }
    return { input, output, taps, stride, dilation, before };
  });
}

/** Drops the taps that read padding in every window, so that the work is bounded by the image. */
export function withoutIdleTaps(axis: WindowAxis): WindowAxis {
  const { input, output, taps, stride, dilation, before } = axis;
  const first = Math.max(Math.ceil((leastOf(before) - Math.max(mostOf(output) - 1, 0) * stride) / dilation), 0);
  const end = Math.min(Math.ceil(mostOf(plus(before, input)) / dilation), taps);
  return { ...axis, before: minus(before, first * dilation), taps: Math.max(end - first, 0) };
}

export const inputsOf = (axes: readonly WindowAxis[]): number[] => axes.map(({ input }) => input);
export const outputsOf = (axes: readonly WindowAxis[]): number[] => axes.map(({ output }) => output);
export const tapsOf = (axes: readonly WindowAxis[]): number[] => axes.map(({ taps }) => taps);

/** The position in the image that a tap of a window reads. It may lie in the padding. */
export function tapPosition(axes: readonly WindowAxis[], window: readonly Index[], tap: readonly Index[]): Index[] {
  return axes.map(({ stride, dilation, before }, at) => window[at].mul(stride).add(tap[at].mul(dilation)).sub(before));
}

export function isInside(position: readonly Index[], shape: Shape): Expr {
  return allOf(position.map((coordinate, axis) => isWithin(coordinate, shape[axis])));
}
