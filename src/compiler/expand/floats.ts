// The two float formats, and the steps that every function of floats shares.

import { reinterpretBits } from "../ir/alu.ts";
import { numberConstant } from "../ir/build.ts";
import type { Expr } from "../ir/expr.ts";
import {
  abs,
  add,
  and,
  bitcast,
  cast,
  fma,
  less,
  max,
  min,
  mul,
  or,
  select,
  shiftLeft,
  shiftRight,
  sub,
  xor,
} from "../ir/math.ts";

export interface Format {
  readonly type: "float32" | "float64";
  readonly bitsType: "uint32" | "uint64";
  readonly fractionBits: number;
  readonly exponentBits: number;
  readonly bias: number;
}

const FLOAT32: Format = { type: "float32", bitsType: "uint32", fractionBits: 23, exponentBits: 8, bias: 127 };
const FLOAT64: Format = { type: "float64", bitsType: "uint64", fractionBits: 52, exponentBits: 11, bias: 1023 };

export const INFINITY = Number.POSITIVE_INFINITY;

export const formatOf = (x: Expr): Format => (x.type === "float32" ? FLOAT32 : FLOAT64);

/** A constant of the same type as `x`. */
export const like = (x: Expr, value: number | bigint): Expr => numberConstant(value, x.type);

export const bitsOf = (x: Expr): Expr => bitcast(x, formatOf(x).bitsType);

export function patternOf(value: number, { type, bitsType }: Format): bigint {
  return BigInt(reinterpretBits(value, type, bitsType) as number | bigint);
}

/** NaN passes through. */
export const clamp = (x: Expr, limit: number): Expr => min(max(x, -limit), limit);

const signBitOf = (x: Expr): Expr => and(bitsOf(x), patternOf(-0, formatOf(x)));

/** Negates `x` where `source` has its sign bit set. */
export const timesSignOf = (source: Expr, x: Expr): Expr => bitcast(xor(bitsOf(x), signBitOf(source)), x.type);

/** An odd function, from its values at |x|. */
export const odd = (x: Expr, atMagnitude: (magnitude: Expr) => Expr): Expr => timesSignOf(x, atMagnitude(abs(x)));

/** Horner's rule, with the constant term listed first. */
export function polynomial(x: Expr, coefficients: readonly number[]): Expr {
  return coefficients.map((value) => like(x, value)).reduceRight((sum, coefficient) => fma(sum, x, coefficient));
}

export const negated = (coefficients: readonly number[]): number[] => coefficients.map((value) => -value);

/** Adding this to a much smaller number rounds it to an integer, which lands in the low bits of the sum. */
export const rounderOf = ({ fractionBits }: Format): number => 1.5 * 2 ** fractionBits;

/** The power of two whose biased exponent is the low bits of an integer. */
export function fromExponentField(field: Expr, { type, fractionBits }: Format): Expr {
  return bitcast(shiftLeft(field, fractionBits), type);
}

/** 2^n, for an int32 that gives a normal number. */
export function powerOfTwo(n: Expr, format: Format): Expr {
  return fromExponentField(cast(add(n, format.bias), format.bitsType), format);
}

/** A constant as a part of `bits` significant bits and the rest. `tail` is what `value` lacks of the constant. */
export function splitConstant(value: number, tail: number, bits: number): [high: number, low: number] {
  const unit = 2 ** (Math.floor(Math.log2(value)) + 1 - bits);
  const high = Math.round(value / unit) * unit;
  return [high, value - high + tail];
}

/** How many significant bits two numbers may have if their product is to be exact. */
export const halfPrecisionOf = ({ fractionBits }: Format): number => (fractionBits + 1) >> 1;

/** The leading half of the significant bits. */
export function leadingHalf(x: Expr): Expr {
  const format = formatOf(x);
  const dropped = format.fractionBits + 1 - halfPrecisionOf(format);
  return bitcast(and(bitsOf(x), -(2 ** dropped)), x.type);
}

/** A positive finite number as `mantissa * 2^exponent`. The exponent is an int32. */
export interface Decomposed {
  readonly mantissa: Expr;
  readonly exponent: Expr;
}

/** @param offset The pattern of the lowest mantissa, plus whatever is to be taken off the exponent field. */
function decomposeBits(x: Expr, lowest: number, offset: Expr | bigint): Decomposed {
  const format = formatOf(x);
  const bits = sub(bitsOf(x), offset);
  const mantissa = bitcast(add(and(bits, 2 ** format.fractionBits - 1), patternOf(lowest, format)), x.type);
  const highWord = cast(x.type === "float64" ? shiftRight(bits, 32) : bits, "int32");
  return { mantissa, exponent: shiftRight(highWord, 31 - format.exponentBits) };
}

/** The mantissa lies in [lowest, 2 lowest). */
export function decomposeNormal(x: Expr, lowest: number): Decomposed {
  return decomposeBits(x, lowest, patternOf(lowest, formatOf(x)));
}

/** The same, for a number that may be subnormal. */
export function decompose(x: Expr, lowest: number): Decomposed {
  const format = formatOf(x);
  const scale = 2 ** format.fractionBits;
  const isSubnormal = less(x, 2 ** (1 - format.bias));
  const offsetFor = (value: number): Expr => numberConstant(patternOf(value, format), format.bitsType);
  const offset = select(isSubnormal, offsetFor(lowest * scale), offsetFor(lowest));
  return decomposeBits(select(isSubnormal, mul(x, scale), x), lowest, offset);
}

/** The significant bits of a normal number, the hidden one included, as an unsigned integer. */
export function significandOf(x: Expr): Expr {
  const hidden = 2 ** formatOf(x).fractionBits;
  return or(and(bitsOf(x), hidden - 1), hidden);
}
