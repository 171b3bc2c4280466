// exp, expm1 and tanh. Each takes a multiple of ln 2 off its argument, and makes that power of two from bits.

import type { Expr } from "../ir/expr.ts";
import { abs, add, div, fma, less, max, min, mul, select, sub } from "../ir/math.ts";
import { COTH, EXP, EXPM1, LN2_TAIL } from "./coefficients.ts";
import {
  bitsOf,
  clamp,
  type Format,
  formatOf,
  fromExponentField,
  odd,
  polynomial,
  rounderOf,
  splitConstant,
} from "./floats.ts";

/** ln 2 in two parts. The first is short enough that its product with any exponent is exact. */
export function splitLn2({ fractionBits, exponentBits }: Format): [high: number, low: number] {
  return splitConstant(Math.LN2, LN2_TAIL, fractionBits + 1 - exponentBits);
}

/** n, the integer nearest to `x * factor`, and 2^(n + extraExponent). */
function nearestPower(x: Expr, factor: number, extraExponent: number): { n: Expr; power: Expr } {
  const format = formatOf(x);
  const rounder = rounderOf(format) + format.bias + extraExponent;
  const shifted = fma(x, factor, rounder);
  return { n: sub(shifted, rounder), power: fromExponentField(bitsOf(shifted), format) };
}

/**
 * exp(x + tail), for an x whose exponential is at most a little out of range. `whole` is near the sum.
 *
 * The result is exp(r) 2^n 2^n. Two factors reach the subnormal numbers and infinity with no special case, and making
 * them equal saves more instructions than the wider range of r costs.
 */
export function expInRange(whole: Expr, x: Expr, tail?: Expr): Expr {
  const format = formatOf(x);
  const { n, power } = nearestPower(whole, Math.LOG2E / 2, 0);
  const [high, low] = splitLn2(format);
  const exact = fma(n, -2 * high, x);
  const r = tail ? add(exact, fma(n, -2 * low, tail)) : fma(n, -2 * low, exact);
  return mul(mul(polynomial(r, [1, ...EXP[format.type]]), power), power);
}

/** exp(x + tail), where the tail is a rounding error's worth of x. */
export function expWithTail(unclamped: Expr, tail?: Expr): Expr {
  const format = formatOf(unclamped);
  const x = clamp(unclamped, (format.bias + format.fractionBits + 3) * Math.LN2);
  return expInRange(x, x, tail);
}

export const exp = (x: Expr): Expr => expWithTail(x);

/** 2^n expm1(r) + (2^n - 1), worked out at half its size because 2^n may overflow where the result does not. */
export function expm1(unclamped: Expr): Expr {
  const format = formatOf(unclamped);
  const x = min(max(unclamped, -40), (format.bias + 1.25) * Math.LN2);
  const { n, power } = nearestPower(x, Math.LOG2E, -1);
  const [high, low] = splitLn2(format);
  const r = fma(n, -low, fma(n, -high, x));
  const reduced = fma(mul(r, r), polynomial(r, EXPM1[format.type]), r);
  const half = fma(power, reduced, sub(power, 0.5));
  // Halving would lose the sign of zero and the last bit of the smallest numbers.
  return select(less(abs(x), 2 ** -60), x, add(half, half));
}

/**
 * With x = n ln 2 / 2 + r and c = r coth r, exp(2x) is 2^n (c + r)/(c - r). So tanh x = (u + r)/(u + c), where
 * u = (2^n - 1)(c + r)/2. That is r/c near 0, and never more than 1. An error in r matters less the larger n is, so
 * ln 2 needs no second part.
 */
export function tanh(x: Expr): Expr {
  return odd(x, (magnitude) => {
    const a = min(magnitude, 20);
    const { n, power } = nearestPower(a, 2 * Math.LOG2E, -1);
    const r = fma(n, -Math.LN2 / 2, a);
    const c = polynomial(mul(r, r), [1, ...COTH[formatOf(x).type]]);
    const [growth, sum] = [sub(power, 0.5), add(c, r)];
    return div(fma(growth, sum, r), fma(growth, sum, c));
  });
}
