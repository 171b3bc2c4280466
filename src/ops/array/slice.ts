// Slices. Every form resolves to one stretch of evenly spaced coordinates along each axis of the input.

import { assemble, pad } from "../../compiler/ir/assemble.ts";
import { broadcastTo, fill, rearrange, slice } from "../../compiler/ir/map.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { range, times } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { checkSizes, isKnown, type Shape, showShape, sizesAgree, UNKNOWN } from "../../core/shape.ts";
import { ceilDiv, isAtMost, isBelow, isSurelyAtMost, larger, minus, plus, scaled, smaller } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";
import { type AttrValues, defineOp } from "../../runtime/define-op.ts";
import { shapeOf, sumToShapeOf, zerosLike } from "../gradient-support.ts";
import { requireShape, vectorValues } from "../shape-support.ts";
import { widened, withShapeOf } from "./support.ts";

interface Stretch {
  readonly start: number;
  readonly step: number;
  readonly length: number;
}

/** What is known of a stretch of a vector of sizes. */
function foldStretch(input: Operand, { start, step, length }: Stretch): number[] | undefined {
  if (input.rank !== 1) return undefined;
  const values = input.partialValues;
  return times(length, (at) => values[start + at * step] ?? UNKNOWN);
}

defineOp("Slice", {
  inputs: { input: "T", begin: "Index", size: "Index" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Index: attr.type(INDICES) },
  hostInputs: ["begin", "size"],
  linear: true,
  takesOpenSizes: true,
  shape: ({ input, begin, size }) => {
    requireShape("begin", begin, [input.rank]);
    requireShape("size", size, [input.rank]);
    const [starts, sizes] = [begin.partialValues, size.partialValues];
    return sizes.map((given, axis) => {
      const whole = isKnown(input.rank) ? input.shape[axis] : UNKNOWN;
      const length = given === -1 ? minus(whole, starts[axis]) : given;
      if (isBelow(starts[axis], 0) || isBelow(length, 0) || isBelow(whole, plus(starts[axis], length))) {
        throw invalidArgument(
          `begin ${showShape(starts)} and size ${showShape(sizes)} do not fit axis ${axis}, which has size ${whole}.`,
        );
      }
      return length;
    });
  },
  foldSizes: ({ input, begin, size }) => {
    const [[start], [length]] = [begin.values, size.values];
    return foldStretch(input, { start, step: 1, length: length === -1 ? input.shape[0] - start : length });
  },
  lower: ({ input, begin }, _, { shapes }) => slice(input, begin.values, shapes[0]),
  grad: (dy, { input, begin }) => {
    const after = shapeOf(input).sub(shapeOf(dy)).cast(begin.dtype).sub(begin);
    return { input: withShapeOf(call("Pad", [dy, call("Pack", [begin, after], { axis: 1 })]), input) };
  },
});

const MASKS = {
  begin_mask: attr.int(0),
  end_mask: attr.int(0),
  ellipsis_mask: attr.int(0),
  new_axis_mask: attr.int(0),
  shrink_axis_mask: attr.int(0),
};

type Masks = AttrValues<typeof MASKS>;
type Bounds = { readonly begin: Operand; readonly end: Operand; readonly strides: Operand };

/** The masks have one bit for each entry of the bounds. */
const MOST_ENTRIES = 31;
const isSet = (mask: number, entry: number): boolean => ((mask >> entry) & 1) === 1;

function masksIn({ begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask }: Masks): Masks {
  return { begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask };
}

const fromStart = (index: number, size: number): number => (isBelow(index, 0) ? plus(index, size) : index);

/** Python's rules: a negative bound counts from the end, bounds are clamped, and one that is left out is an end. */
function stretchBetween(size: number, begin: number | undefined, end: number | undefined, step: number): Stretch {
  const [lowest, highest] = step > 0 ? [0, size] : [-1, minus(size, 1)];
  const place = (bound: number): number => smaller(larger(fromStart(bound, size), lowest), highest);
  const start = place(begin ?? -step * Infinity);
  const distance = scaled(minus(place(end ?? step * Infinity), start), Math.sign(step));
  const length = larger(ceilDiv(distance, Math.abs(step)), 0);
  return { start: length === 0 ? 0 : start, step: isSurelyAtMost(length, 1) ? 1 : step, length };
}

function stretchAt(size: number, index: number, step: number, axis: number): Stretch {
  if (step < 0) throw invalidArgument(`the stride of a single index must be positive, but is ${step}.`);
  if (isBelow(plus(index, size), 0) || isAtMost(size, index)) {
    throw invalidArgument(`index ${index} is out of range for axis ${axis}, which has size ${size}.`);
  }
  return { start: fromStart(index, size), step: 1, length: 1 };
}

function resolveSlice(whole: Shape, bounds: Bounds, masks: Masks): { stretches: Stretch[]; shape: Shape } {
  const [begin, end, strides] = (["begin", "end", "strides"] as const).map((name) => vectorValues(name, bounds[name]));
  const count = begin.length;
  if (end.length !== count || strides.length !== count || count > MOST_ENTRIES) {
    throw invalidArgument(
      `begin, end and strides must have one length, up to ${MOST_ENTRIES}, ` +
        `but have ${count}, ${end.length} and ${strides.length}.`,
    );
  }
  if ((masks.ellipsis_mask & (masks.ellipsis_mask - 1)) !== 0) throw invalidArgument("only one ellipsis is allowed.");
  const takesAxis = (entry: number): boolean => !isSet(masks.ellipsis_mask | masks.new_axis_mask, entry);
  const indexed = range(0, count).filter(takesAxis).length;
  if (indexed > whole.length) throw invalidArgument(`${indexed} indices are too many for shape ${showShape(whole)}.`);

  const stretches: Stretch[] = [];
  const shape: number[] = [];
  const keepAxes = (end: number): void => {
    for (const length of whole.slice(stretches.length, end)) {
      stretches.push({ start: 0, step: 1, length });
      shape.push(length);
    }
  };
  for (let entry = 0; entry < count; entry++) {
    const [axis, step] = [stretches.length, strides[entry]];
    if (isSet(masks.ellipsis_mask, entry)) keepAxes(axis + whole.length - indexed);
    else if (isSet(masks.new_axis_mask, entry)) shape.push(1);
    else if (step === 0) throw invalidArgument(`the stride along axis ${axis} is 0.`);
    else if (isSet(masks.shrink_axis_mask, entry)) stretches.push(stretchAt(whole[axis], begin[entry], step, axis));
    else {
      const from = isSet(masks.begin_mask, entry) ? undefined : begin[entry];
      const to = isSet(masks.end_mask, entry) ? undefined : end[entry];
      stretches.push(stretchBetween(whole[axis], from, to, step));
      shape.push(stretches[axis].length);
    }
  }
  keepAxes(whole.length);
  return { stretches, shape };
}

const lengthsOf = (stretches: readonly Stretch[]): Shape => stretches.map(({ length }) => length);

function overwrite(base: Value, stretches: readonly Stretch[], part: Value): Value {
  const piece = {
    value: part.reshape(lengthsOf(stretches)),
    start: stretches.map(({ start }) => start),
    steps: stretches.map(({ step }) => step),
  };
  return assemble(base.shape, base.dtype, [{ value: base, start: [] }, piece]);
}

defineOp("StridedSlice", {
  inputs: { input: "T", begin: "Index", end: "Index", strides: "Index" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Index: attr.type(["int16", ...INDICES]), ...MASKS },
  hostInputs: ["begin", "end", "strides"],
  linear: true,
  takesOpenSizes: true,
  shape: ({ input, ...bounds }, masks) => resolveSlice(input.shape, bounds, masks).shape,
  foldSizes: ({ input, ...bounds }, masks) =>
    input.rank === 1 ? foldStretch(input, resolveSlice(input.shape, bounds, masks).stretches[0]) : undefined,
  lower: ({ input, ...bounds }, masks) => {
    const { stretches } = resolveSlice(input.shape, bounds, masks);
    return rearrange(input, lengthsOf(stretches), (index) =>
      stretches.map(({ start, step }, axis) => index[axis].mul(step).add(start)),
    );
  },
  grad: (dy, { input, begin, end, strides }, { attrs }) => {
    const bounds = [begin, end, strides].map(widened);
    const shape = shapeOf(input).cast(bounds[0].dtype);
    return { input: withShapeOf(call("StridedSliceGrad", [shape, ...bounds, dy], masksIn(attrs)), input) };
  },
});

defineOp("StridedSliceGrad", {
  inputs: { shape: "Index", begin: "Index", end: "Index", strides: "Index", dy: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Index: attr.type(INDICES), ...MASKS },
  hostInputs: ["shape", "begin", "end", "strides"],
  takesOpenSizes: true,
  shape: ({ shape, dy, ...bounds }, masks) => {
    const whole = checkSizes(vectorValues("shape", shape));
    requireShape("dy", dy, resolveSlice(whole, bounds, masks).shape);
    return whole;
  },
  lower: ({ shape, dy, ...bounds }, masks) => {
    const whole = shape.values;
    const { stretches } = resolveSlice(whole, bounds, masks);
    if (stretches.some(({ step }) => step !== 1)) return overwrite(fill(whole, 0, dy.dtype), stretches, dy);
    const paddings = stretches.map(({ start, length }, axis) => [start, minus(whole[axis], plus(start, length))]);
    return pad(dy.reshape(lengthsOf(stretches)), paddings);
  },
  grad: (dy, { begin, end, strides }, { attrs }) => ({
    dy: call("StridedSlice", [dy, begin, end, strides], masksIn(attrs)),
  }),
});

/** The shape of a value that is broadcast to a slice, without the leading sizes of 1 that the slice has no axes for. */
function assignedShape(value: Shape, sliced: Shape): Shape {
  const fits = (size: number, axis: number): boolean =>
    size === 1 || sizesAgree(size, sliced[axis - value.length + sliced.length] ?? 1);
  if (value.every(fits)) return value.slice(Math.max(value.length - sliced.length, 0));
  throw invalidArgument(`cannot assign a value of shape ${showShape(value)} to a slice of shape ${showShape(sliced)}.`);
}

defineOp("TensorStridedSliceUpdate", {
  inputs: { input: "T", begin: "Index", end: "Index", strides: "Index", value: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(), Index: attr.type(INDICES), ...MASKS },
  hostInputs: ["begin", "end", "strides"],
  takesOpenSizes: true,
  shape: ({ input, value, ...bounds }, masks) => {
    const { shape } = resolveSlice(input.shape, bounds, masks);
    if (isKnown(value.rank)) assignedShape(value.shape, shape);
    return input.shape;
  },
  lower: ({ input, value, ...bounds }, masks) => {
    const { stretches, shape } = resolveSlice(input.shape, bounds, masks);
    return overwrite(input, stretches, broadcastTo(value.reshape(assignedShape(value.shape, shape)), shape));
  },
  grad: (dy, { begin, end, strides, value }, { attrs }) => {
    const operands = [dy, begin, end, strides];
    return {
      input: () => call("TensorStridedSliceUpdate", [...operands, zerosLike(value)], masksIn(attrs)),
      value: () => {
        const sliced = call("StridedSlice", operands, masksIn(attrs));
        const missing = Math.max((value.rank ?? 0) - (sliced.rank ?? Infinity), 0);
        const aligned = range(0, missing).reduce((x) => x.expandDims(0), sliced);
        return sumToShapeOf(aligned, value);
      },
    };
  },
});
