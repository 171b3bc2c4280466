// What each vector op does to one lane, in plain arithmetic. Typed arrays round and wrap the results.

import type { VectorOp } from "../../src/compiler/vector/code.ts";

export type LaneType = "f32" | "f64" | "i32" | "i64";
export type Lane = number | bigint;

export interface LaneOp {
  readonly input: LaneType;
  readonly output: LaneType;
  readonly compute: (...lanes: Lane[]) => Lane;
}

export const LANE_ARRAYS = { f32: Float32Array, f64: Float64Array, i32: Int32Array, i64: BigInt64Array };

function roundToEven(x: number): number {
  const nearest = Math.round(x);
  const rounded = nearest - x === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest;
  return rounded === 0 ? x * 0 : rounded;
}

/** A finite number as an integer and the power of two that scales it. */
function decompose(x: number): [bigint, number] {
  let exponent = 0;
  for (; !Number.isInteger(x); x *= 2) exponent--;
  return [BigInt(x), exponent];
}

/** `a * b + c`, rounded once to `precision` bits. */
function fusedMultiplyAdd(a: number, b: number, c: number, precision: number): number {
  if (!Number.isFinite(a) || !Number.isFinite(b) || a === 0 || b === 0) return a * b + c;
  if (!Number.isFinite(c)) return c;
  const [[aDigits, aExponent], [bDigits, bExponent], [cDigits, cExponent]] = [a, b, c].map(decompose);
  const exponent = Math.min(aExponent + bExponent, cExponent);
  const sum =
    ((aDigits * bDigits) << BigInt(aExponent + bExponent - exponent)) + (cDigits << BigInt(cExponent - exponent));
  const magnitude = sum < 0n ? -sum : sum;
  const excess = Math.max(0, magnitude.toString(2).length - precision);
  const unit = 1n << BigInt(excess);
  const twiceDropped = (magnitude % unit) * 2n;
  const kept = magnitude / unit;
  const roundsUp = twiceDropped > unit || (twiceDropped === unit && kept % 2n === 1n);
  const half = (exponent + excess) >> 1;
  return (sum < 0n ? -1 : 1) * Number(roundsUp ? kept + 1n : kept) * 2 ** half * 2 ** (exponent + excess - half);
}

function family(prefix: LaneType, output: LaneType, functions) {
  return Object.entries(functions).map(([name, compute]) => [`${prefix}.${name}`, { input: prefix, output, compute }]);
}

function floatOps(type: "f32" | "f64", fused: boolean) {
  const [round, precision, yes, no] = type === "f32" ? [Math.fround, 24, -1, 0] : [Number, 53, -1n, 0n];
  const arithmetic = family(type, type, {
    add: (a, b) => a + b,
    sub: (a, b) => a - b,
    mul: (a, b) => a * b,
    div: (a, b) => a / b,
    sqrt: Math.sqrt,
    fma: (a, b, c) => (fused ? fusedMultiplyAdd(a, b, c, precision) : round(a * b) + c),
    min: (a, b) => (a < b ? a : b),
    max: (a, b) => (a > b ? a : b),
    floor: Math.floor,
    ceil: Math.ceil,
    trunc: Math.trunc,
    nearest: roundToEven,
  });
  const comparisons = family(type, type === "f32" ? "i32" : "i64", {
    eq: (a, b) => (a === b ? yes : no),
    ne: (a, b) => (a !== b ? yes : no),
    lt: (a, b) => (a < b ? yes : no),
    le: (a, b) => (a <= b ? yes : no),
  });
  return [...arithmetic, ...comparisons];
}

function integerOps(type: "i32" | "i64") {
  const [yes, no] = type === "i32" ? [-1, 0] : [-1n, 0n];
  return family(type, type, {
    add: (a, b) => a + b,
    sub: (a, b) => a - b,
    mul: type === "i32" ? Math.imul : (a, b) => a * b,
    eq: (a, b) => (a === b ? yes : no),
    lt: (a, b) => (a < b ? yes : no),
    and: (a, b) => a & b,
    or: (a, b) => a | b,
    xor: (a, b) => a ^ b,
    select: (mask, a, b) => (mask ? a : b),
  });
}

/** Every op. `fused` says whether "fma" rounds once. The length of `compute` is the number of operands. */
export function laneOps(fused: boolean): Record<VectorOp, LaneOp> {
  return Object.fromEntries([
    ...floatOps("f32", fused),
    ...floatOps("f64", fused),
    ...integerOps("i32"),
    ...integerOps("i64"),
    ...family("i32", "i32", {
      min: Math.min,
      max: Math.max,
      mulHighUnsigned: (a, b) => Number((BigInt(a >>> 0) * BigInt(b >>> 0)) >> 32n),
      shiftLeft: (a, count) => a << count,
      shiftRight: (a, count) => a >>> count,
      shiftRightSigned: (a, count) => a >> count,
    }),
    ...family("i32", "f32", { toF32: Number }),
    ...family("i32", "f64", { toF64: Number }),
    ...family("i32", "i64", { toI64: BigInt }),
    ...family("f32", "i32", { toI32: Math.trunc }),
    ...family("f32", "f64", { toF64: Number }),
    ...family("f64", "i32", { toI32: Math.trunc }),
    ...family("f64", "f32", { toF32: Number }),
    ...family("i64", "i32", { toI32: (a) => Number(BigInt.asIntN(32, a)) }),
  ]);
}
