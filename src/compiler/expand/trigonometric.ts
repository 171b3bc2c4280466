// sin, cos and atan.

import type { Expr } from "../ir/expr.ts";
import { abs, add, and, div, equal, fma, less, mul, neg, select, sub } from "../ir/math.ts";
import { ATAN, COS, PI_TAIL, SIN } from "./coefficients.ts";
import { formatOf, odd, polynomial, splitConstant } from "./floats.ts";
import { reduceAngle } from "./turns.ts";

/** x + x³ P(x²). */
function oddSeries(x: Expr, coefficients: readonly number[]): Expr {
  const square = mul(x, x);
  return fma(mul(x, square), polynomial(square, coefficients), x);
}

/** The sine of a magnitude plus some quarter turns. */
function shiftedSine(magnitude: Expr, extraQuarters: number): Expr {
  const { type } = formatOf(magnitude);
  const reduced = reduceAngle(magnitude);
  const isSmall = less(magnitude, 1);
  const quarters = add(select(isSmall, 0, reduced.quarters), extraQuarters);
  const nanUnlessFinite = sub(magnitude, magnitude);
  const r = select(isSmall, magnitude, add(reduced.radians, nanUnlessFinite));
  const value = select(equal(and(quarters, 1), 0), oddSeries(r, SIN[type]), polynomial(mul(r, r), [1, ...COS[type]]));
  return select(equal(and(quarters, 2), 0), value, neg(value));
}

export const sin = (x: Expr): Expr => odd(x, (magnitude) => shiftedSine(magnitude, 0));
export const cos = (x: Expr): Expr => shiftedSine(abs(x), 1);

/** Beyond 1, atan a = π/2 - atan(1/a). */
export function atan(x: Expr): Expr {
  const { type, fractionBits } = formatOf(x);
  const [high, low] = splitConstant(Math.PI / 2, PI_TAIL / 2, fractionBits + 1);
  return odd(x, (a) => {
    const isLarge = less(1, a);
    const angle = oddSeries(select(isLarge, div(1, a), a), ATAN[type]);
    return select(isLarge, sub(high, sub(angle, low)), angle);
  });
}
