// The special functions that probabilistic models train with, as expressions with a fixed number of steps, so that
// they fuse and vectorise. Float32 takes fewer terms than float64.

import type { Expr } from "../../../compiler/ir/expr.ts";
import {
  abs,
  add,
  cos,
  div,
  equal,
  erf,
  erfc,
  exp,
  fma,
  greater,
  less,
  lessEqual,
  log,
  log1p,
  min,
  mul,
  neg,
  roundEven,
  select,
  sin,
  sqrt,
  sub,
  toExpr,
} from "../../../compiler/ir/math.ts";
import { range } from "../../../core/arrays.ts";
import { isInfinite, square, withSignOf } from "../real-functions.ts";
import { DIGAMMA_SERIES, HALF_LOG_TWO_PI, LOG_GAMMA_SERIES, STIRLING_START, zeta } from "./gamma.ts";
import { EULER_GAMMA } from "./series.ts";

const isSingle = (x: Expr): boolean => x.type === "float32";

/** Half of the coefficients are enough for float32. */
function polynomial(x: Expr, coefficients: readonly number[]): Expr {
  const used = isSingle(x) ? coefficients.slice(0, coefficients.length / 2) : coefficients;
  return used.map((coefficient) => toExpr(coefficient, x.type)).reduceRight((sum, next) => fma(sum, x, next));
}

/** Taylor's series of log Γ(2 + t) / t (DLMF 5.7.3). */
const LOG_GAMMA_NEAR_TWO = [1 - EULER_GAMMA, ...range(2, 27).map((k) => ((-1) ** k * zeta(k, 2)) / k)];

/** Steps to the series about 2, which keeps the zeros at 1 and 2 exact. */
function logGammaOfSmall(x: Expr): Expr {
  const nearest = roundEven(x);
  const offset = sub(x, nearest);
  const nearTwo = mul(offset, polynomial(offset, LOG_GAMMA_NEAR_TWO));
  const stepsDown = range(2, STIRLING_START).reduce(
    (factors, k) => select(greater(nearest, k), mul(factors, add(offset, k)), factors),
    toExpr(1, x.type),
  );
  const stepsUp = select(equal(nearest, 0), mul(x, add(x, 1)), x);
  const isBelow = less(nearest, 2);
  const logOfSteps = log(select(isBelow, stepsUp, stepsDown));
  return add(nearTwo, select(isBelow, neg(logOfSteps), logOfSteps));
}

/** π times the distance to the nearest integer: the angle of the reflection formulas, reduced exactly. */
const reducedAngle = (x: Expr): Expr => mul(sub(x, roundEven(x)), Math.PI);

export function logGamma(x: Expr): Expr {
  const size = abs(x);
  const logSize = log(size);
  const remainder = div(polynomial(div(1, square(size)), LOG_GAMMA_SERIES), size);
  const stirling = add(mul(sub(size, 0.5), sub(logSize, 1)), add(remainder, HALF_LOG_TWO_PI - 0.5));
  const ofSize = select(less(size, STIRLING_START), logGammaOfSmall(size), stirling);

  const sine = abs(sin(reducedAngle(x)));
  const reflected = neg(add(add(log(div(sine, Math.PI)), logSize), ofSize));
  const ofNegative = select(equal(sine, 0), Number.POSITIVE_INFINITY, reflected);
  return select(isInfinite(x), size, select(less(x, 0), ofNegative, ofSize));
}

export function digamma(x: Expr): Expr {
  const isReflected = lessEqual(x, 0);
  const positive = select(isReflected, sub(1, x), x);
  const steps = isSingle(x) ? STIRLING_START / 2 : STIRLING_START;
  const shifted = add(positive, steps);
  const inverseSquare = div(1, square(shifted));
  const series = add(div(0.5, shifted), mul(inverseSquare, polynomial(inverseSquare, DIGAMMA_SERIES)));
  const skipped = range(0, steps).reduceRight((sum, k) => add(sum, div(1, add(positive, k))), series);
  const ofPositive = sub(log(shifted), skipped);

  const angle = reducedAngle(x);
  const reflected = select(equal(angle, 0), Number.NaN, sub(ofPositive, div(mul(cos(angle), Math.PI), sin(angle))));
  return select(isReflected, reflected, ofPositive);
}

/**
 * The y at which erf is `x` and erfc is `complement`, so that a tail keeps the digits that 1 - x would lose.
 * With w = -log(1 - x²), y² tends to πw/4 at zero and to w - log(w)/2 in the tail. The guess joins the two, within
 * 2%. Newton's method refines it, in the tail on log erfc, which is nearly a parabola.
 */
function inverseOfErf(x: Expr, complement: Expr): Expr {
  const isCentral = less(x, 0.5);
  const w = neg(select(isCentral, log1p(neg(square(x))), log(mul(complement, add(x, 1)))));
  let y = sqrt(sub(w, mul(log1p(mul(w, 2 - Math.PI / 2)), 0.5)));
  for (let step = 0; step < (isSingle(x) ? 2 : 4); step++) {
    const tail = erfc(y);
    // e^(y²) is applied in halves, and before the small logarithm, so that the far tail stays in range.
    const root = exp(mul(square(y), 0.5));
    const scaled = mul(mul(select(isCentral, sub(x, erf(y)), tail), root), root);
    const tailError = select(greater(tail, 0), mul(scaled, log(div(tail, complement))), 0);
    y = fma(select(isCentral, scaled, tailError), Math.sqrt(Math.PI) / 2, y);
  }
  return select(equal(complement, 0), Number.POSITIVE_INFINITY, y);
}

export const inverseErf = (x: Expr): Expr => withSignOf(x, inverseOfErf(abs(x), sub(1, abs(x))));

/** The quantile function of the standard normal distribution. */
export function normalQuantile(p: Expr): Expr {
  const centred = sub(mul(p, 2), 1);
  return withSignOf(centred, mul(inverseOfErf(abs(centred), mul(min(p, sub(1, p)), 2)), Math.SQRT2));
}
