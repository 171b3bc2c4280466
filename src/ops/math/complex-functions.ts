// Elementary functions of complex expressions, with C's branch cuts. On a cut, the sign of a zero picks the side.
// The inverse functions follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).

import type { Expr } from "../../compiler/ir/expr.ts";
import * as math from "../../compiler/ir/math.ts";
import { add, complex, div, equal, imagPart, less, mul, neg, realPart, select, sub } from "../../compiler/ir/math.ts";
import * as real from "./real-functions.ts";

type ComplexFunction = (z: Expr) => Expr;

const partsOf = (z: Expr): [Expr, Expr] => [realPart(z), imagPart(z)];
const timesI = (z: Expr): Expr => complex(neg(imagPart(z)), realPart(z));
const overI = (z: Expr): Expr => complex(imagPart(z), neg(realPart(z)));

/** Leaves the imaginary part alone, where adding a complex zero would lose the sign of -0. */
const shifted = (z: Expr, by: number): Expr => complex(add(realPart(z), by), imagPart(z));

/** Turns a hyperbolic function that is odd into its circular twin, and back. */
const rotated =
  (f: ComplexFunction): ComplexFunction =>
  (z) =>
    overI(f(timesI(z)));

/** A product in which a zero `factor` wins over a `size` that has overflowed. */
const scaled = (size: Expr, factor: Expr): Expr => select(equal(factor, 0), factor, mul(size, factor));

export const abs: ComplexFunction = (z) => real.hypot(...partsOf(z));
export const angle: ComplexFunction = (z) => real.atan2(imagPart(z), realPart(z));

export function exp(z: Expr): Expr {
  const [x, y] = partsOf(z);
  const size = math.exp(x);
  return complex(mul(size, math.cos(y)), scaled(size, math.sin(y)));
}

export function expm1(z: Expr): Expr {
  const [x, y] = partsOf(z);
  const oneMinusCosine = mul(real.square(math.sin(mul(y, 0.5))), 2);
  return complex(sub(mul(math.expm1(x), math.cos(y)), oneMinusCosine), scaled(math.exp(x), math.sin(y)));
}

export const log: ComplexFunction = (z) => complex(math.log(abs(z)), angle(z));

export function log1p(z: Expr): Expr {
  const [x, y] = partsOf(z);
  const plain = log(shifted(z, 1));
  const nearZero = mul(math.log1p(add(mul(x, add(x, 2)), real.square(y))), 0.5);
  const isSmall = less(math.max(math.abs(x), math.abs(y)), 0.5);
  return complex(select(isSmall, nearZero, realPart(plain)), imagPart(plain));
}

export function sqrt(z: Expr): Expr {
  const [x, y] = partsOf(z);
  const larger = math.sqrt(add(mul(math.abs(x), 0.5), mul(abs(z), 0.5)));
  const quotient = select(equal(larger, 0), larger, div(math.abs(y), mul(larger, 2)));
  const smaller = select(real.isInfinite(y), larger, quotient);
  const isLeft = less(x, 0);
  return complex(select(isLeft, smaller, larger), real.withSignOf(y, select(isLeft, larger, smaller)));
}

/** At zero it is infinite, with no direction. */
export function rsqrt(z: Expr): Expr {
  const inverse = div(1, sqrt(z));
  return complex(select(equal(z, 0), Number.POSITIVE_INFINITY, realPart(inverse)), imagPart(inverse));
}

export function pow(base: Expr, exponent: Expr): Expr {
  const vanishes = math.and(equal(base, 0), math.greater(realPart(exponent), 0));
  return select(equal(exponent, 0), 1, select(vanishes, 0, exp(mul(exponent, log(base)))));
}

export function sinh(z: Expr): Expr {
  const [x, y] = partsOf(z);
  return complex(mul(real.sinh(x), math.cos(y)), scaled(real.cosh(x), math.sin(y)));
}

export function cosh(z: Expr): Expr {
  const [x, y] = partsOf(z);
  return complex(mul(real.cosh(x), math.cos(y)), scaled(real.sinh(x), math.sin(y)));
}

/** Written with the real tanh, since sinh over cosh would be NaN once both overflow. */
export function tanh(z: Expr): Expr {
  const [x, y] = partsOf(z);
  const [tanhX, sine, cosine] = [math.tanh(x), math.sin(y), math.cos(y)];
  const numerator = complex(tanhX, div(mul(sine, cosine), real.square(real.cosh(x))));
  return div(numerator, add(real.square(cosine), real.square(mul(tanhX, sine))));
}

export const sin = rotated(sinh);
export const cos: ComplexFunction = (z) => cosh(timesI(z));
export const tan = rotated(tanh);

export function asin(z: Expr): Expr {
  const [below, above] = [sqrt(shifted(neg(z), 1)), sqrt(shifted(z, 1))];
  const sinhOfImag = imagPart(mul(math.conjugate(below), above));
  return complex(real.atan2(realPart(z), realPart(mul(below, above))), real.asinh(sinhOfImag));
}

export function acos(z: Expr): Expr {
  const [below, above] = [sqrt(shifted(neg(z), 1)), sqrt(shifted(z, 1))];
  const sinhOfImag = imagPart(mul(math.conjugate(above), below));
  return complex(mul(real.atan2(realPart(below), realPart(above)), 2), real.asinh(sinhOfImag));
}

export function acosh(z: Expr): Expr {
  const [below, above] = [sqrt(shifted(z, -1)), sqrt(shifted(z, 1))];
  const sinhOfReal = realPart(mul(math.conjugate(below), above));
  return complex(real.asinh(sinhOfReal), mul(real.atan2(imagPart(below), realPart(above)), 2));
}

export const asinh = rotated(asin);
export const atanh: ComplexFunction = (z) => mul(sub(log1p(z), log1p(neg(z))), 0.5);
export const atan = rotated(atanh);
