// Functions of real expressions, composed from the compiler's few. Each keeps its relative accuracy near zero, and
// overflows only where its result does.

import type { Expr } from "../../compiler/ir/expr.ts";
import {
  abs,
  add,
  and,
  atan,
  div,
  equal,
  exp,
  expm1,
  greater,
  less,
  log1p,
  max,
  min,
  mul,
  neg,
  or,
  select,
  sqrt,
  sub,
} from "../../compiler/ir/math.ts";

/** Above this, 1 is lost when added even in float64; and its square still fits in float32. */
const HUGE = 1e18;

export const square = (x: Expr): Expr => mul(x, x);
export const isInfinite = (x: Expr): Expr => equal(abs(x), Number.POSITIVE_INFINITY);
export const isFiniteValue = (x: Expr): Expr => less(abs(x), Number.POSITIVE_INFINITY);

/** True of -0 too. It reads no bits, since generated code has no 64-bit integers to read them into. */
const hasMinusSign = (x: Expr): Expr => or(less(x, 0), less(div(1, x), 0));

/** Gives `magnitude`, which is not negative, the sign of `model`. */
export const withSignOf = (model: Expr, magnitude: Expr): Expr =>
  select(hasMinusSign(model), neg(magnitude), magnitude);

/** `smaller / larger`, but without the NaN of 0/0 and of infinity over infinity. */
function ratioOfMagnitudes(a: Expr, b: Expr): Expr {
  return select(equal(a, b), select(equal(a, 0), a, 1), div(a, b));
}

export function hypot(x: Expr, y: Expr): Expr {
  const [smaller, larger] = [min(abs(x), abs(y)), max(abs(x), abs(y))];
  const length = mul(larger, sqrt(add(square(ratioOfMagnitudes(smaller, larger)), 1)));
  return select(or(isInfinite(x), isInfinite(y)), Number.POSITIVE_INFINITY, length);
}

export function atan2(y: Expr, x: Expr): Expr {
  const acute = atan(ratioOfMagnitudes(abs(y), abs(x)));
  return withSignOf(y, select(hasMinusSign(x), sub(Math.PI, acute), acute));
}

export const asin = (x: Expr): Expr => atan(div(x, sqrt(mul(sub(1, x), add(1, x)))));
export const acos = (x: Expr): Expr => mul(atan(sqrt(div(sub(1, x), add(1, x)))), 2);

/** With g = e^(|x|/2) - 1, sinh |x| = g (g + 2) (1 + e^-|x|) / 2. The half exponent puts off overflow. */
export function sinh(x: Expr): Expr {
  const growth = expm1(mul(abs(x), 0.5));
  const decay = div(1, square(add(growth, 1)));
  return withSignOf(x, mul(mul(mul(growth, 0.5), add(growth, 2)), add(decay, 1)));
}

export function cosh(x: Expr): Expr {
  const root = exp(mul(abs(x), 0.5));
  return add(mul(mul(root, 0.5), root), div(0.5, square(root)));
}

/** log(1 + excess), or log(2x) where x is so large that the excess would overflow. */
function logOfOnePlus(excess: Expr, x: Expr): Expr {
  const isHuge = greater(x, HUGE);
  const logarithm = log1p(select(isHuge, x, excess));
  return select(isHuge, add(logarithm, Math.LN2), logarithm);
}

export function asinh(x: Expr): Expr {
  const excess = add(abs(x), div(square(x), add(sqrt(add(square(x), 1)), 1)));
  return withSignOf(x, logOfOnePlus(excess, abs(x)));
}

export function acosh(x: Expr): Expr {
  const beyondOne = sub(x, 1);
  return logOfOnePlus(add(beyondOne, mul(sqrt(beyondOne), sqrt(add(x, 1)))), x);
}

export function atanh(x: Expr): Expr {
  return withSignOf(x, mul(log1p(div(mul(abs(x), 2), sub(1, abs(x)))), 0.5));
}

/** log(e^a + e^b). Equal infinities are kept apart, since their difference is NaN. */
export function logAddExp(a: Expr, b: Expr): Expr {
  const larger = max(a, b);
  return select(and(equal(a, b), isInfinite(a)), a, add(larger, log1p(exp(sub(min(a, b), larger)))));
}
