// Conversions between float32 and the bit patterns of the 16-bit formats. No step makes a subnormal float32.

import type { Expr } from "../ir/expr.ts";
import {
  abs,
  add,
  and,
  bitcast,
  cast,
  equal,
  less,
  min,
  mul,
  or,
  select,
  shiftLeft,
  shiftRight,
  sub,
} from "../ir/math.ts";

/** How many more fraction bits float32 has than float16. */
const EXTRA_BITS = 13;
const BIAS_DIFFERENCE = 127 - 15;
const SIGN = 0x8000;
const FLOAT16_INFINITY = 0x7c00;
const FLOAT16_NAN = 0x7e00;
const BFLOAT16_NAN = 0x7fc0;

/** Shifts right, rounding to nearest with ties to even, after adding `offset`. */
function dropBits(bits: Expr, count: number, offset = 0): Expr {
  const lastKept = and(shiftRight(bits, count), 1);
  return shiftRight(add(add(bits, offset + 2 ** (count - 1) - 1), lastKept), count);
}

export function fromFloat16(bits: Expr): Expr {
  const magnitude = and(bits, SIGN - 1);
  // Adding the difference twice turns the top exponent into float32's, and scaling back leaves infinity and NaN alone.
  const raised = bitcast(add(shiftLeft(magnitude, EXTRA_BITS), (2 * BIAS_DIFFERENCE) << 23), "float32");
  const subnormal = mul(cast(magnitude, "float32"), 2 ** -24);
  const value = select(less(magnitude, 1 << 10), subnormal, mul(raised, 2 ** -BIAS_DIFFERENCE));
  return bitcast(or(bitcast(value, "int32"), shiftLeft(and(bits, SIGN), 16)), "float32");
}

export function toFloat16(x: Expr): Expr {
  const magnitude = abs(x);
  const normal = min(dropBits(bitcast(magnitude, "int32"), EXTRA_BITS, -BIAS_DIFFERENCE << 23), FLOAT16_INFINITY);
  // The last bit of 0.5 is worth 2^-24, as is that of a subnormal half, so the addition does the rounding.
  const subnormal = sub(bitcast(add(magnitude, 0.5), "int32"), 126 << 23);
  const sign = and(shiftRight(bitcast(x, "int32"), 16), SIGN);
  return select(equal(x, x), or(select(less(magnitude, 2 ** -14), subnormal, normal), sign), FLOAT16_NAN);
}

export const fromBfloat16 = (bits: Expr): Expr => bitcast(shiftLeft(bits, 16), "float32");

export function toBfloat16(x: Expr): Expr {
  return select(equal(x, x), bitcast(dropBits(bitcast(x, "uint32"), 16), "int32"), BFLOAT16_NAN);
}
