// erf and erfc.

import type { Expr } from "../ir/expr.ts";
import { abs, add, div, fma, less, min, mul, select, sub } from "../ir/math.ts";
import { ERF, ERFC, EXP2M1, LOG2_ERFC } from "./coefficients.ts";
import { expInRange } from "./exponential.ts";
import { bitsOf, formatOf, fromExponentField, leadingHalf, negated, odd, polynomial, rounderOf } from "./floats.ts";

/** exp(-a²). The exponential would magnify the rounding of the square by a², so it is kept in two parts. */
function gaussian(a: Expr): Expr {
  const high = leadingHalf(a);
  const large = mul(high, sub(0, high));
  const small = mul(sub(high, a), add(high, a));
  return expInRange(add(large, small), large, small);
}

/** The Gaussian over 1 + 2a, times a factor that stays between 1 and 1.3. */
function erfcOfMagnitude(magnitude: Expr): Expr {
  const { type } = formatOf(magnitude);
  // From here on the result is zero.
  const a = min(magnitude, type === "float32" ? 10.2 : 27.5);
  const u = div(a, add(a, 3));
  // Around 0, the terms of this polynomial would cancel in the tail.
  const factor = fma(u, polynomial(sub(u, 0.5), ERFC[type]), 1);
  return mul(div(factor, fma(a, 2, 1)), gaussian(a));
}

export function erfc(x: Expr): Expr {
  const tail = erfcOfMagnitude(abs(x));
  return select(less(x, 0), sub(2, tail), tail);
}

/**
 * 1 - 2^y, with y = a P(a) = n + r, as (1 - 2^n) - 2^n (2^r - 1). Near 0, n is 0 and nothing cancels, so one formula
 * serves the whole range, with no division.
 */
function erfOfFloat32(magnitude: Expr): Expr {
  const format = formatOf(magnitude);
  const a = min(magnitude, 4);
  const slope = polynomial(a, LOG2_ERFC.float32);
  const rounder = rounderOf(format) + format.bias;
  const shifted = fma(a, slope, rounder);
  const r = fma(a, slope, sub(rounder, shifted));
  const power = fromExponentField(bitsOf(shifted), format);
  return fma(mul(r, power), polynomial(r, negated(EXP2M1.float32)), sub(1, power));
}

function erfOfFloat64(a: Expr): Expr {
  return select(less(a, 1), fma(a, polynomial(mul(a, a), ERF.float64), a), sub(1, erfcOfMagnitude(a)));
}

export const erf = (x: Expr): Expr => odd(x, x.type === "float32" ? erfOfFloat32 : erfOfFloat64);
