// TensorFlow.js's way to lay out a window, in TensorFlow's terms. It also pads by a number, and may round the size of the
// result up, which is the same as more padding at the end.

import { times } from "../../core/arrays.ts";
import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Shape } from "../../core/shape.ts";
import type { Rounding } from "../peer.ts";

export interface WindowAttrs {
  readonly strides: number | Shape;
  readonly dilations?: number | Shape;
  /** A list has the counts before and after every axis. */
  readonly pad: "same" | "valid" | number | readonly Shape[];
  readonly dimRoundingMode?: Rounding;
  readonly dataFormat?: string;
}

/** Each list has an item for every axis of the image. */
export interface WindowLayout {
  readonly taps: Shape;
  readonly strides: Shape;
  readonly dilations: Shape;
  readonly padding: "SAME" | "VALID";
  /** What is to be added to the image first, if anything. */
  readonly paddings: readonly Shape[] | undefined;
  readonly isChannelsFirst: boolean;
}

/** @param result The shape of the result, which a gradient knows even where it is not told the rounding. */
export function layOutWindow(image: Shape, size: number | Shape, attrs: WindowAttrs, result?: Shape): WindowLayout {
  const { pad, dimRoundingMode } = attrs;
  const isChannelsFirst = attrs.dataFormat?.startsWith("NC") ?? false;
  const firstSpatial = isChannelsFirst ? 2 : 1;
  const isSpatial = (axis: number): boolean => axis >= firstSpatial && axis < firstSpatial + image.length - 2;
  const forEveryAxis = (steps: number | Shape): Shape =>
    times(image.length, (axis) => {
      if (!isSpatial(axis)) return 1;
      return typeof steps === "number" ? steps : steps[axis - firstSpatial];
    });
  const [taps, strides, dilations] = [size, attrs.strides, attrs.dilations ?? 1].map(forEveryAxis);
  const layout = { taps, strides, dilations, isChannelsFirst, paddings: undefined };
  if (pad === "same" || pad === "valid") return { ...layout, padding: pad === "same" ? "SAME" : "VALID" };
  if (typeof pad !== "number" && !Array.isArray(pad)) {
    throw invalidArgument(`pad must be "same", "valid", a number or a list of pairs, but is ${describe(pad)}.`);
  }

  const paddings = image.map((input, axis) => {
    if (!isSpatial(axis)) return [0, 0];
    const [before, after] = typeof pad === "number" ? [pad, pad] : pad[axis];
    const span = (taps[axis] - 1) * dilations[axis] + 1;
    const steps = result
      ? result[axis] - 1
      : Math[dimRoundingMode ?? "floor"]((before + input + after - span) / strides[axis]);
    return [before, Math.max(after, steps * strides[axis] + span - before - input)];
  });
  return {
    ...layout,
    padding: "VALID",
    paddings: paddings.flat().some((count) => count !== 0) ? paddings : undefined,
  };
}
