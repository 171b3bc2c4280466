// The casts that no instruction does: those of bool, of unsigned integers, and between floats and 64-bit integers.

import { numberConstant } from "../ir/build.ts";
import { type Expr, is64Bit, isFloatType, isUnsignedType, type ScalarType } from "../ir/expr.ts";
import {
  abs,
  add,
  and,
  bitcast,
  cast,
  floor,
  fma,
  less,
  lessEqual,
  mul,
  notEqual,
  or,
  roundEven,
  select,
  shiftLeft,
  shiftRight,
  sub,
  trunc,
  xor,
} from "../ir/math.ts";
import { bitsOf, formatOf, patternOf, rounderOf } from "./floats.ts";

const WORD = 2 ** 32;

/** A float64 that holds an integer below 2^51 in magnitude, as a uint64 that wraps. */
export function smallIntegerBits(x: Expr): Expr {
  const format = formatOf(x);
  return sub(bitsOf(add(x, rounderOf(format))), patternOf(rounderOf(format), format));
}

/** A float64 that holds an integer from -2^63 to below 2^64, as a uint64 that wraps. */
export function integerBits(x: Expr): Expr {
  const high = floor(mul(x, 1 / WORD));
  return add(shiftLeft(smallIntegerBits(high), 32), smallIntegerBits(fma(high, -WORD, x)));
}

function floatToBig(x: Expr, to: ScalarType): Expr {
  const fits = and(lessEqual(-(2 ** 63), x), less(x, to === "uint64" ? 2 ** 64 : 2 ** 63));
  return bitcast(select(fits, integerBits(trunc(cast(x, "float64"))), 2n ** 63n), to);
}

/** Wraps into the range of int32 first. That can give 2^31, whose cast has the right bits. */
function floatToUint32(x: Expr): Expr {
  const whole = trunc(x);
  const wrapped = fma(roundEven(mul(whole, 1 / WORD)), -WORD, whole);
  return select(less(abs(x), 2 ** 63), bitcast(cast(wrapped, "int32"), "uint32"), 0);
}

/** Here and below, the parts convert exactly, so their sum is rounded only once. */
function uint32ToFloat(x: Expr, to: ScalarType): Expr {
  if (to === "float64") return add(cast(bitcast(xor(x, 2 ** 31), "int32"), to), 2 ** 31);
  const [high, low] = [shiftRight(x, 16), and(x, 0xffff)].map((half) => cast(bitcast(half, "int32"), "float32"));
  return fma(high, 2 ** 16, low);
}

function bigToFloat64(x: Expr): Expr {
  const high = cast(shiftRight(bitcast(x, "uint64"), 32), isUnsignedType(x.type) ? "uint32" : "int32");
  return fma(cast(high, "float64"), WORD, cast(cast(x, "uint32"), "float64"));
}

/** Rounding twice could misplace a tie, so the bits that float64 would round away are gathered into one that it keeps. */
function bigToFloat32(x: Expr): Expr {
  const spare = 2 ** 11 - 1;
  const sticky = and(or(add(and(x, spare), spare), x), ~spare);
  const nearest = bigToFloat64(x);
  return cast(select(less(abs(nearest), 2 ** 53), nearest, bigToFloat64(sticky)), "float32");
}

export function defineCast(x: Expr, to: ScalarType): Expr {
  if (to === "bool") return notEqual(x, 0);
  if (x.type === "bool") return select(x, numberConstant(1, to), 0);
  if (isFloatType(x.type)) return to === "uint32" ? floatToUint32(x) : floatToBig(x, to);
  if (isFloatType(to)) {
    if (x.type === "uint32") return uint32ToFloat(x, to);
    return to === "float64" ? bigToFloat64(x) : bigToFloat32(x);
  }
  if (is64Bit(x.type) === is64Bit(to)) return bitcast(x, to);
  return bitcast(and(cast(bitcast(x, "int32"), "int64"), WORD - 1), to);
}
