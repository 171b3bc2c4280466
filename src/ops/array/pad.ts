// Padding with a constant, or with the mirror image of the edge.

import { assemble, concat, pad } from "../../compiler/ir/assemble.ts";
import { elementwise } from "../../compiler/ir/map.ts";
import { add } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { times, total } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES, NUMBERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, type Shape, showShape, unknownShape } from "../../core/shape.ts";
import { isBelow, minus } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { gatherAlong, shapeOf } from "../gradient-support.ts";
import { requireRank, requireShape } from "../shape-support.ts";
import { mirrored, partAlong, startAlong, withShapeOf } from "./support.ts";

/** The counts before and after each of `axes` axes. */
export function pairsIn(name: string, x: Operand, axes: number): (readonly [number, number])[] {
  requireShape(name, x, [axes, 2]);
  const counts = x.partialValues;
  if (counts.some((count) => isBelow(count, 0)))
    throw invalidArgument(`${name} ${showShape(counts)} has a negative count.`);
  return times(counts.length / 2, (axis) => [counts[2 * axis], counts[2 * axis + 1]]);
}

type Padded = { readonly input: Operand; readonly paddings: Operand };

const paddingsOf = ({ input, paddings }: Padded) => pairsIn("paddings", paddings, input.rank);

function paddedShape(inputs: Padded): Shape {
  const pairs = paddingsOf(inputs);
  if (!isKnown(inputs.input.rank)) return unknownShape(pairs.length);
  return pairs.map(([before, after], axis) => total([before, inputs.input.shape[axis], after]));
}

function padGradient(dy: Tensor, { input, paddings }: { input: Tensor; paddings: Tensor }): { input: Tensor } {
  const before = gatherAlong(paddings, 0, 1);
  return { input: withShapeOf(call("Slice", [dy, before.cast("int32"), shapeOf(input)]), input) };
}

const PAD_ATTRS = { T: attr.type(), Tpaddings: attr.type(INDICES, "int32") };
const PADDING = {
  inputs: { input: "T", paddings: "Tpaddings" },
  outputs: { output: "T" },
  hostInputs: ["paddings"],
} as const;

defineOp("Pad", {
  ...PADDING,
  attrs: { ...PAD_ATTRS, T: attr.type([...NUMBERS, "bool", "string"]) },
  takesOpenSizes: true,
  shape: paddedShape,
  lower: (inputs) => pad(inputs.input, paddingsOf(inputs)),
  grad: padGradient,
});

defineOp("PadV2", {
  ...PADDING,
  inputs: { ...PADDING.inputs, constant_values: "T" },
  attrs: PAD_ATTRS,
  takesOpenSizes: true,
  shape: (inputs) => {
    requireRank("constant_values", inputs.constant_values, 0);
    return paddedShape(inputs);
  },
  lower: (inputs) => pad(inputs.input, paddingsOf(inputs), inputs.constant_values),
  grad: padGradient,
});

const MIRROR_ATTRS = { ...PAD_ATTRS, mode: attr.choice(["REFLECT", "SYMMETRIC"]) };

/** How many elements at each edge a mirror image leaves out. */
const skippedBy = (mode: "REFLECT" | "SYMMETRIC"): number => (mode === "REFLECT" ? 1 : 0);

function checkMirror(inner: Shape, pairs: readonly (readonly number[])[], skipped: number): void {
  pairs.forEach((pair, axis) => {
    const most = minus(inner[axis], skipped);
    if (pair.some((count) => isBelow(most, count))) {
      throw invalidArgument(`axis ${axis} of size ${inner[axis]} is too short to mirror ${showShape(pair)} elements.`);
    }
  });
}

defineOp("MirrorPad", {
  ...PADDING,
  attrs: MIRROR_ATTRS,
  takesOpenSizes: true,
  shape: (inputs, { mode }) => {
    if (isKnown(inputs.input.rank)) checkMirror(inputs.input.shape, paddingsOf(inputs), skippedBy(mode));
    return paddedShape(inputs);
  },
  lower: (inputs, { mode }) =>
    paddingsOf(inputs).reduceRight((x, [before, after], axis) => {
      const skipped = skippedBy(mode);
      const end = minus(x.shape[axis], skipped);
      return concat([mirrored(x, axis, skipped, before), x, mirrored(x, axis, minus(end, after), after)], axis);
    }, inputs.input),
  grad: (dy, { paddings }, { attrs: { mode } }) => ({ input: call("MirrorPadGrad", [dy, paddings], { mode }) }),
});

function addAlong(x: Value, axis: number, start: number, part: Value): Value {
  if (part.size === 0) return x;
  const sum = elementwise([partAlong(x, axis, start, part.shape[axis]), part], add, x.dtype);
  return assemble(x.shape, x.dtype, [
    { value: x, start: [] },
    { value: sum, start: startAlong(x, axis, start) },
  ]);
}

defineOp("MirrorPadGrad", {
  ...PADDING,
  attrs: { ...MIRROR_ATTRS, T: attr.type(NUMBERS) },
  shape: (inputs, { mode }) => {
    const pairs = paddingsOf(inputs);
    const inner = pairs.map(([before, after], axis) => inputs.input.shape[axis] - before - after);
    checkMirror(inner, pairs, skippedBy(mode));
    return inner;
  },
  lower: (inputs, { mode }, { shapes: [inner] }) =>
    paddingsOf(inputs).reduce((x, [before, after], axis) => {
      const [size, skipped] = [inner[axis], skippedBy(mode)];
      const withFront = addAlong(partAlong(x, axis, before, size), axis, skipped, mirrored(x, axis, 0, before));
      return addAlong(withFront, axis, size - skipped - after, mirrored(x, axis, before + size, after));
    }, inputs.input),
  grad: (dy, { paddings }, { attrs: { mode } }) => ({ input: call("MirrorPad", [dy, paddings], { mode }) }),
});
