// pow, as exp(y log |x|). The exponential magnifies an error in the logarithm up to 750 times, so the logarithm is
// carried in pairs of floats, which have half as many bits again.

import type { Expr } from "../ir/expr.ts";
import { abs, add, and, cast, div, equal, fma, less, mul, not, or, select, sqrt, sub, trunc } from "../ir/math.ts";
import { PRECISE_LOG } from "./coefficients.ts";
import { expWithTail, splitLn2 } from "./exponential.ts";
import {
  clamp,
  decompose,
  formatOf,
  halfPrecisionOf,
  INFINITY,
  leadingHalf,
  like,
  polynomial,
  splitConstant,
  timesSignOf,
} from "./floats.ts";

/** `high + low`. The high part has half the precision, so the product of two is exact without a fused multiply-add. */
interface Pair {
  readonly high: Expr;
  readonly low: Expr;
}

/** `large + middle + small`, where only the last may have been rounded. */
function pairOfSum(large: Expr, middle: Expr, small: Expr): Pair {
  const high = leadingHalf(add(large, add(middle, small)));
  return { high, low: add(add(sub(large, high), middle), small) };
}

/** An exact leading product, and the rest. */
function productParts(a: Pair, b: Pair): [large: Expr, small: Expr] {
  return [mul(a.high, b.high), fma(a.low, b.high, mul(add(a.high, a.low), b.low))];
}

function product(a: Pair, b: Pair): Pair {
  const [large, small] = productParts(a, b);
  const high = leadingHalf(add(large, small));
  return { high, low: add(sub(large, high), small) };
}

/** (m - 1)/(m + 1): a first quotient, and then the quotient of what that leaves. */
function atanhArgument(m: Expr): Pair {
  const [numerator, denominator] = [sub(m, 1), add(m, 1)];
  const denominatorHigh = leadingHalf(denominator);
  const denominatorLow = sub(m, sub(denominatorHigh, 1));
  const inverse = div(1, denominator);
  const high = leadingHalf(mul(numerator, inverse));
  const left = sub(sub(numerator, mul(high, denominatorHigh)), mul(high, denominatorLow));
  return { high, low: mul(left, inverse) };
}

/** For a positive finite x. */
function preciseLog(x: Expr): Pair {
  const format = formatOf(x);
  const { mantissa, exponent } = decompose(x, Math.SQRT1_2);
  const s = atanhArgument(mantissa);
  const [squareLarge, squareSmall] = productParts(s, s);
  const square = add(squareLarge, squareSmall);
  const higherTerms = fma(mul(square, square), polynomial(square, PRECISE_LOG[format.type]), squareSmall);
  const series = product(s, pairOfSum(like(x, 3), squareLarge, higherTerms));

  const [high, low] = splitConstant(2 / 3, 2 ** -53 / 3, halfPrecisionOf(format));
  const [large, small] = productParts({ high: like(x, high), low: like(x, low) }, series);
  const k = cast(exponent, format.type);
  const [ln2High, ln2Low] = splitLn2(format);
  return pairOfSum(mul(k, ln2High), large, fma(k, ln2Low, small));
}

/** For x ≥ 0 or NaN. The result is unspecified where pow gives 1 by definition. */
function powerOfMagnitude(x: Expr, unclamped: Expr): Expr {
  // Any larger exponent overflows or underflows just the same, even on the neighbours of 1.
  const y = clamp(unclamped, 2 ** 70);
  const high = leadingHalf(y);
  const [large, small] = productParts(preciseLog(x), { high, low: sub(y, high) });
  const sum = add(large, small);
  // The tail is large only where the sum is far out of range, and there it must not bring the result back.
  const tail = clamp(add(sub(large, sum), small), 2 ** -10);
  const isZero = equal(x, 0);
  const isOrdinary = and(less(x, INFINITY), not(isZero));
  return expWithTail(select(isOrdinary, sum, mul(y, select(isZero, -INFINITY, x))), tail);
}

const squared = (x: Expr): Expr => mul(x, x);

/** Unlike sqrt, pow gives +0 for -0 and infinity for -infinity. */
const squareRoot = (x: Expr): Expr => select(equal(x, -INFINITY), INFINITY, add(sqrt(x), 0));

/** Beyond these exponents, repeated multiplication is less accurate than the general method. */
const BY_EXPONENT = new Map<unknown, (x: Expr) => Expr>([
  [-2, (x) => squared(div(1, x))],
  [-1, (x) => div(1, x)],
  [-0.5, (x) => div(1, squareRoot(x))],
  [0, (x) => like(x, 1)],
  [0.5, squareRoot],
  [1, (x) => x],
  [2, squared],
  [3, (x) => mul(squared(x), x)],
  [4, (x) => squared(squared(x))],
]);

const isInteger = (x: Expr): Expr => equal(trunc(x), x);

export function pow(x: Expr, y: Expr): Expr {
  const shortcut = y.kind === "constant" && BY_EXPONENT.get(y.value);
  if (shortcut) return shortcut(x);

  const magnitude = powerOfMagnitude(abs(x), y);
  const isWhole = isInteger(y);
  const ofWhole = select(isInteger(mul(y, 0.5)), magnitude, timesSignOf(x, magnitude));
  const ofFraction = select(and(less(x, 0), less(-INFINITY, x)), Number.NaN, magnitude);
  return select(or(equal(x, 1), equal(y, 0)), 1, select(isWhole, ofWhole, ofFraction));
}
