// sin, cos and atan.

import type { Expr } from "../ir/expr.ts";
import {
  abs,
  add,
  and,
  cast,
  div,
  equal,
  fma,
  less,
  lessEqual,
  mul,
  neg,
  roundEven,
  select,
  sub,
  withShortcut,
} from "../ir/math.ts";
import { ATAN, COS, PI_TAIL, SIN } from "./coefficients.ts";
import { formatOf, halfPrecisionOf, odd, polynomial, splitConstant } from "./floats.ts";
import { reduceAngle } from "./turns.ts";

/** x + x³ P(x²). */
function oddSeries(x: Expr, coefficients: readonly number[]): Expr {
  const square = mul(x, x);
  return fma(mul(x, square), polynomial(square, coefficients), x);
}

interface ReducedAngle {
  readonly quarters: Expr;
  readonly radians: Expr;
}

function sineOf({ quarters: own, radians: r }: ReducedAngle, extraQuarters: number): Expr {
  const { type } = formatOf(r);
  const quarters = add(own, extraQuarters);
  const value = select(equal(and(quarters, 1), 0), oddSeries(r, SIN[type]), polynomial(mul(r, r), [1, ...COS[type]]));
  return select(equal(and(quarters, 2), 0), value, neg(value));
}

function reduceAnyAngle(magnitude: Expr): ReducedAngle {
  const { quarters, radians } = reduceAngle(magnitude);
  const isSmall = less(magnitude, 1);
  const nanUnlessFinite = sub(magnitude, magnitude);
  return { quarters: select(isSmall, 0, quarters), radians: select(isSmall, magnitude, add(radians, nanUnlessFinite)) };
}

/**
 * Subtracts multiples of π/2 in three parts (Cody and Waite). The first two products are exact while the multiple has half
 * the precision, and the error of the third shows only where nearly all has cancelled.
 */
function reduceModestAngle(magnitude: Expr): ReducedAngle & { readonly holds: Expr } {
  const format = formatOf(magnitude);
  const half = halfPrecisionOf(format);
  const [leading, third] = splitConstant(Math.PI / 2, PI_TAIL / 2, format.fractionBits + 1);
  const multiple = roundEven(mul(magnitude, 2 / Math.PI));
  const radians = [...splitConstant(leading, 0, half), third].reduce(
    (rest, part) => fma(multiple, -part, rest),
    magnitude,
  );
  const keepsDigits = lessEqual(mul(multiple, 2 ** (2 - format.fractionBits)), abs(radians));
  return { quarters: cast(multiple, "int32"), radians, holds: and(less(magnitude, 2 ** half), keepsDigits) };
}

/** The sine of a magnitude plus some quarter turns. */
function shiftedSine(magnitude: Expr, extraQuarters: number): Expr {
  const modest = reduceModestAngle(magnitude);
  return withShortcut(modest.holds, sineOf(modest, extraQuarters), sineOf(reduceAnyAngle(magnitude), extraQuarters));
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
