// Evenly spaced numbers.

import { map } from "../../compiler/ir/map.ts";
import { add, cast, div, equal, mul, select, sub } from "../../compiler/ir/math.ts";
import { Value } from "../../compiler/ir/value.ts";
import { type DType, FLOATS, INDICES, isFloat, SIGNED_INTEGERS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { bfloat16ToNumber, float16ToNumber, numberToBfloat16, numberToFloat16 } from "../../core/half.ts";
import type { Operand } from "../../core/op.ts";
import { UNKNOWN } from "../../core/shape.ts";
import { ceilDiv, fixed, isOpen, minus, scaled } from "../../core/size.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { countValue, requireRank, soleValue } from "../shape-support.ts";

type Bound = number | bigint;

/** An integer comes as a bigint, since `values` rounds beyond 2^53. Undefined if tracing does not know it. */
function boundOf(name: string, x: Operand): Bound | undefined {
  requireRank(name, x, 0, 1);
  const value = soleValue(name, x);
  if (x instanceof Value && x.primitive.kind === "literal") {
    return isFloat(x.dtype) ? value : BigInt(x.primitive.elements[0] as Bound);
  }
  if (isFloat(x.dtype)) return Number.isNaN(value) ? undefined : value;
  return Number.isSafeInteger(value) ? BigInt(value) : undefined;
}

function roundTo(dtype: DType, value: number): number {
  if (dtype === "float16") return float16ToNumber(numberToFloat16(value));
  if (dtype === "bfloat16") return bfloat16ToNumber(numberToBfloat16(value));
  return dtype === "float32" ? Math.fround(value) : value;
}

/** Floats round after each step as TensorFlow's do, which decides whether a last element near the limit is there. */
function stepsBetween(start: Bound, limit: Bound, delta: Bound, dtype: DType): number {
  if (typeof delta === "number") {
    return Math.ceil(Math.abs(roundTo(dtype, roundTo(dtype, Number(limit) - Number(start)) / delta)));
  }
  const distance = BigInt(limit) - BigInt(start);
  return Number(distance / delta) + (distance % delta === 0n ? 0 : 1);
}

/** Where it never reaches the limit, the count is negative, and the error comes once the sizes are fixed. */
function openStepsOf({ start, limit, delta }: Readonly<Record<"start" | "limit" | "delta", Operand>>): number {
  const step = fixed(delta.values[0]);
  return step === 0 ? -1 : ceilDiv(scaled(minus(limit.values[0], start.values[0]), Math.sign(step)), Math.abs(step));
}

defineOp("Range", {
  inputs: { start: "Tidx", limit: "Tidx", delta: "Tidx" },
  outputs: { output: "Tidx" },
  attrs: { Tidx: attr.type([...FLOATS, ...SIGNED_INTEGERS, "uint16", "uint32"], "int32") },
  hostInputs: ["start", "limit", "delta"],
  takesOpenSizes: true,
  shape: (inputs, { Tidx }) => {
    const [start, limit, delta] = Object.entries(inputs).map(([name, x]) => boundOf(name, x));
    if (Object.values(inputs).some((x) => isOpen(x.partialValues[0]))) return [openStepsOf(inputs)];
    if (start === undefined || limit === undefined || delta === undefined) return [UNKNOWN];
    const headsForLimit = delta > 0 ? start <= limit : delta < 0 && start >= limit;
    const steps = headsForLimit ? stepsBetween(start, limit, delta, Tidx) : Number.NaN;
    if (!Number.isSafeInteger(steps)) throw invalidArgument(`steps of ${delta} from ${start} never reach ${limit}.`);
    return [steps];
  },
  lower: ({ start, delta }, { Tidx }, { shapes }) => {
    const [first, step] = [start, delta].map((x) => x.reshape([]).at([]));
    return map(shapes[0], ([at]) => add(first, cast(mul(cast(at, Tidx), step), Tidx)), Tidx);
  },
  grad: null,
});

defineOp("LinSpace", {
  inputs: { start: "T", stop: "T", num: "Tidx" },
  outputs: { output: "T" },
  attrs: { T: attr.type(FLOATS), Tidx: attr.type(INDICES, "int32") },
  hostInputs: ["num"],
  shape: ({ start, stop, num }) => {
    requireRank("start", start, 0);
    requireRank("stop", stop, 0);
    const count = countValue("num", num);
    if (count === 0) throw invalidArgument("num must be at least 1, but is 0.");
    return [count];
  },
  lower: ({ start, stop }, { T }, { shapes: [[count]] }) => {
    if (count === 1) return start;
    const [first, last] = [start.at([]), stop.at([])];
    const step = div(sub(last, first), count - 1);
    return map([count], ([at]) => {
      const between = add(first, mul(step, cast(at, T === "float64" ? T : "float32")));
      return select(equal(at, count - 1), last, select(equal(at, 0), first, between));
    });
  },
  grad: null,
});
