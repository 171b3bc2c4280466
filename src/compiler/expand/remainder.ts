// The exact remainder of floats, as C's fmod, in a fixed number of steps.
//
// With integers a and m, x = a 2^i and y = m 2^j leave (a 2^(i - j) mod m) 2^j. The power of two is taken modulo m by
// repeated squaring. Residues are floats that hold integers, from about -m/2 to m/2.

import type { Expr } from "../ir/expr.ts";
import {
  abs,
  add,
  and,
  div,
  equal,
  fma,
  less,
  lessEqual,
  mul,
  roundEven,
  select,
  shiftRight,
  sub,
} from "../ir/math.ts";
import { decompose, formatOf, halfPrecisionOf, INFINITY, like, powerOfTwo, timesSignOf } from "./floats.ts";

/** Veltkamp's split, into two numbers of half the precision. */
function split(x: Expr): [high: Expr, low: Expr] {
  const format = formatOf(x);
  const scaled = mul(x, 2 ** (format.fractionBits + 1 - halfPrecisionOf(format)) + 1);
  const high = sub(scaled, sub(scaled, x));
  return [high, sub(x, high)];
}

/** Dekker's product: the rounded value, and exactly what rounding left out. */
function exactProduct(a: Expr, b: Expr): [rounded: Expr, error: Expr] {
  const [[aHigh, aLow], [bHigh, bLow]] = [split(a), split(b)];
  const rounded = mul(a, b);
  return [rounded, fma(aLow, bLow, fma(aLow, bHigh, fma(aHigh, bLow, sub(mul(aHigh, bHigh), rounded))))];
}

/** For |a| up to 2m, where the multiple of m is exact. */
function residue(a: Expr, m: Expr): Expr {
  return sub(a, mul(roundEven(div(a, m)), m));
}

/** A number between -m and m that is congruent to the product of two residues. */
function multiplyResidues(a: Expr, b: Expr, m: Expr): Expr {
  const [product, productError] = exactProduct(a, b);
  const [multiple, multipleError] = exactProduct(roundEven(div(product, m)), m);
  return add(sub(product, multiple), sub(productError, multipleError));
}

function residueOfPowerOfTwo(exponent: Expr, m: Expr): Expr {
  const format = formatOf(m);
  // The bits of the exponent above these give a power that is below m/2 already.
  const squarings = format.type === "float32" ? 4 : 6;
  let power = powerOfTwo(shiftRight(exponent, squarings), format);
  for (let bit = squarings - 1; bit >= 0; bit--) {
    const factor = select(equal(and(exponent, 1 << bit), 0), like(m, 1), 2);
    power = residue(mul(multiplyResidues(power, power, m), factor), m);
  }
  return power;
}

/** For finite x ≥ y > 0. */
function remainderOfMagnitudes(x: Expr, y: Expr): Expr {
  const format = formatOf(x);
  const [dividend, divisor] = [decompose(x, 1), decompose(y, 1)];
  const toInteger = 2 ** format.fractionBits;
  const m = mul(divisor.mantissa, toInteger);
  const power = residueOfPowerOfTwo(sub(dividend.exponent, divisor.exponent), m);
  const signed = multiplyResidues(residue(mul(dividend.mantissa, toInteger), m), power, m);
  const mantissa = mul(add(signed, select(less(signed, 0), m, 0)), 1 / toInteger);
  // A subnormal divisor's power of two takes two factors.
  const half = shiftRight(divisor.exponent, 1);
  return mul(mul(mantissa, powerOfTwo(half, format)), powerOfTwo(sub(divisor.exponent, half), format));
}

export function floatRemainder(x: Expr, y: Expr): Expr {
  const [a, b] = [abs(x), abs(y)];
  const isDefined = and(less(a, INFINITY), less(0, b));
  return select(isDefined, select(lessEqual(b, a), timesSignOf(x, remainderOfMagnitudes(a, b)), x), Number.NaN);
}
