// log and log1p. With x = m 2^k and s = (m - 1)/(m + 1), log x = k ln 2 + 2 atanh s.

import type { Expr } from "../ir/expr.ts";
import { add, cast, div, equal, fma, less, mul, select, sub } from "../ir/math.ts";
import { LOG } from "./coefficients.ts";
import {
  type Decomposed,
  decompose,
  decomposeNormal,
  formatOf,
  INFINITY,
  like,
  negated,
  polynomial,
} from "./floats.ts";

/** With f = m - 1, 2s = f - s f. Starting from f, which is exact, keeps the rounding of s out of the leading term. */
function logOfParts({ mantissa, exponent }: Decomposed): Expr {
  const { type } = formatOf(mantissa);
  const f = sub(mantissa, 1);
  const minusS = div(f, sub(-1, mantissa));
  const square = mul(minusS, minusS);
  const logOfMantissa = fma(minusS, fma(square, polynomial(square, negated(LOG[type])), f), f);
  return fma(cast(exponent, type), Math.LN2, logOfMantissa);
}

/** @param ordinary The logarithm, where `x` is positive and finite. */
function withSpecialValues(x: Expr, ordinary: Expr): Expr {
  const notPositive = select(equal(x, 0), like(x, -INFINITY), Number.NaN);
  return select(less(0, x), select(less(x, INFINITY), ordinary, x), notPositive);
}

export function log(x: Expr): Expr {
  return withSpecialValues(x, logOfParts(decompose(x, Math.SQRT1_2)));
}

/** What rounding took from 1 + x comes back through the slope of the logarithm. */
export function log1p(x: Expr): Expr {
  const sum = add(x, 1);
  const correction = div(sub(x, sub(sum, 1)), sum);
  const ordinary = add(logOfParts(decomposeNormal(sum, Math.SQRT1_2)), correction);
  return select(equal(sum, 1), x, withSpecialValues(sum, ordinary));
}
