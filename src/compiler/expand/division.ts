// Integer division, which no vector unit has. It rounds toward zero, and gives 0 when the divisor is.

import { type Expr, is64Bit, isUnsignedType } from "../ir/expr.ts";
import {
  abs,
  add,
  bitcast,
  cast,
  div,
  equal,
  lessEqual,
  mul,
  mulHigh,
  select,
  shiftRight,
  sub,
  trunc,
  xor,
} from "../ir/math.ts";
import { integerBits, smallIntegerBits } from "./casts.ts";
import { like } from "./floats.ts";

/**
 * Multiplies a uint32 by a reciprocal that is rounded up, after Granlund and Montgomery. In general the reciprocal has
 * 33 bits, whose first is added separately; a dividend of at most 2^31 needs only 32.
 */
function quotientByReciprocal(a: Expr, divisor: bigint, isAtMostHalfRange: boolean): Expr {
  const bits = divisor.toString(2).length;
  const reciprocal = (precision: number): bigint => (1n << BigInt(precision + bits)) / divisor + 1n;
  if (isAtMostHalfRange) return shiftRight(mulHigh(a, reciprocal(31)), bits - 1);
  const partial = mulHigh(a, reciprocal(32));
  return shiftRight(add(shiftRight(sub(a, partial), 1), partial), bits - 1);
}

/** Two estimates in float64 that never exceed the truth leave the quotient of uint64 values short by 1 at most. */
function quotientByEstimates(a: Expr, b: Expr): Expr {
  const reciprocal = div(1 - 2 ** -50, cast(b, "float64"));
  const estimate = (dividend: Expr): Expr => trunc(mul(cast(dividend, "float64"), reciprocal));
  const first = integerBits(estimate(a));
  const second = add(first, smallIntegerBits(estimate(sub(a, mul(first, b)))));
  return add(second, cast(lessEqual(b, sub(a, mul(second, b))), "uint64"));
}

function unsignedQuotient(a: Expr, b: Expr, isAtMostHalfRange: boolean): Expr {
  if (b.kind !== "constant") return quotientByEstimates(a, b);
  const divisor = BigInt(b.value as number | bigint);
  if ((divisor & (divisor - 1n)) === 0n) return shiftRight(a, divisor.toString(2).length - 1);
  return is64Bit(a.type) ? quotientByEstimates(a, b) : quotientByReciprocal(a, divisor, isAtMostHalfRange);
}

/** All ones where a signed integer is negative, and otherwise zero. */
export function signMaskOf(x: Expr): Expr {
  return is64Bit(x.type) ? bitcast(sub(0, shiftRight(bitcast(x, "uint64"), 63)), x.type) : shiftRight(x, 31);
}

/** Negates where the mask is all ones. */
export const negateWhere = (mask: Expr, x: Expr): Expr => sub(xor(x, mask), mask);

function quotientOfNonzero(a: Expr, b: Expr): Expr {
  if (!is64Bit(a.type) && b.kind !== "constant") {
    // A quotient of words is too far from the next integer for float64 to round it there.
    const whole = trunc(div(cast(a, "float64"), cast(b, "float64")));
    return cast(smallIntegerBits(whole), a.type === "int32" ? "int32" : "uint32");
  }
  if (isUnsignedType(a.type)) return unsignedQuotient(a, b, false);
  const [dividend, divisor] = [a, b].map((x) => bitcast(abs(x), is64Bit(x.type) ? "uint64" : "uint32"));
  const isPositive = b.kind === "constant" && Number(b.value) > 0;
  return negateWhere(
    signMaskOf(isPositive ? a : xor(a, b)),
    bitcast(unsignedQuotient(dividend, divisor, true), a.type),
  );
}

function unlessByZero(b: Expr, compute: () => Expr): Expr {
  if (b.kind === "constant" && Number(b.value) === 0) return like(b, 0);
  return select(equal(b, 0), 0, compute());
}

export const quotient = (a: Expr, b: Expr): Expr => unlessByZero(b, () => quotientOfNonzero(a, b));
export const remainder = (a: Expr, b: Expr): Expr => unlessByZero(b, () => sub(a, mul(quotientOfNonzero(a, b), b)));
