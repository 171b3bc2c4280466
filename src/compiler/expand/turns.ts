// Reduces an angle of any size to quarter turns and a remainder, by Payne and Hanek's method.
//
// An angle is an integer m times 2^e. Of the bits of 2^e/2π, those before the point add only whole turns, and those
// far after it add nothing that shows. So m is multiplied, as an integer, by a window of the bits of 1/2π that e
// chooses. Numbers here are lists of uint32 words, the most significant first.

import { times } from "../../core/arrays.ts";
import { numberConstant } from "../ir/build.ts";
import type { Expr } from "../ir/expr.ts";
import {
  add,
  and,
  bitcast,
  cast,
  equal,
  fma,
  less,
  mul,
  mulHigh,
  or,
  select,
  shiftLeft,
  shiftRight,
  sub,
} from "../ir/math.ts";
import { PI_TAIL, TURNS_PER_RADIAN } from "./coefficients.ts";
import { decomposeNormal, type Format, formatOf, significandOf, splitConstant } from "./floats.ts";

/** No float32 is within 2^-33 turns of a right angle, and no float64 within 2^-64; these words leave enough bits. */
const FRACTION_WORDS = { float32: 2, float64: 4 };

const word = (value: number | bigint): Expr => numberConstant(value, "uint32");

const TURN_BITS = TURNS_PER_RADIAN.reduce((bits, next) => (bits << 32n) | BigInt(next), 0n);

/** `count` words after the point of 2^(exponent - fractionBits)/2π, for an exponent from 0 to the bias. */
function windowAt(exponent: Expr, count: number, { fractionBits, bias }: Format): Expr[] {
  const starts = (bias + 1) / 32;
  const bitsAfterWord = (at: number): number => 32 * (TURNS_PER_RADIAN.length - 1 - at) + fractionBits;
  let words = times(starts + count, (at) => word(TURN_BITS >> BigInt(bitsAfterWord(at))));
  for (let step = starts / 2; step >= 1; step /= 2) {
    const stays = equal(and(exponent, 32 * step), 0);
    words = times(step + count, (at) => select(stays, words[at], words[at + step]));
  }
  // A multiplication shifts across words, and WebAssembly has no quick shift by a count for each lane.
  const scale = shiftLeft(word(1), exponent);
  return times(count, (at) => or(mul(words[at], scale), mulHigh(words[at + 1], scale)));
}

/** The first `count` words after the point of `integer * 0.fraction`, to within a few units of the last. */
function fractionOfProduct(integer: readonly Expr[], fraction: readonly Expr[], count: number): Expr[] {
  const result: Expr[] = [];
  let carry = word(0);
  for (let column = count - 1; column >= 0; column--) {
    let sum = carry;
    carry = word(0);
    for (const [place, factor] of integer.toReversed().entries()) {
      for (const term of [mul(factor, fraction[column + place]), mulHigh(factor, fraction[column + place + 1])]) {
        const isFirst = sum.kind === "constant";
        sum = add(sum, term);
        if (!isFirst) carry = add(carry, cast(less(sum, term), "uint32"));
      }
    }
    result[column] = sum;
  }
  return result;
}

/** A signed word and the fraction after it. Each digit converts exactly, so what cancels does so without error. */
function toFloat(whole: Expr, fraction: readonly Expr[], { type }: Format): { value: Expr; unit: number } {
  const halves = (next: Expr): Expr[] =>
    [shiftRight(next, 16), and(next, 0xffff)].map((half) => bitcast(half, "int32"));
  const [digits, base] = type === "float32" ? [fraction.flatMap(halves), 2 ** 16] : [fraction, 2 ** 32];
  const value = digits.reduce((sum, digit) => fma(sum, base, cast(digit, type)), cast(whole, type));
  return { value, unit: base ** -digits.length };
}

/** For a finite angle from 1 up: a uint32 from 0 to 3, and radians from -π/4 to π/4. */
export function reduceAngle(angle: Expr): { quarters: Expr; radians: Expr } {
  const format = formatOf(angle);
  const significand = significandOf(angle);
  const parts = format.type === "float32" ? [significand] : [shiftRight(significand, 32), significand];
  const integer = parts.map((part) => cast(part, "uint32"));
  const count = FRACTION_WORDS[format.type];
  const exponent = bitcast(decomposeNormal(angle, 1).exponent, "uint32");
  const [first, ...rest] = fractionOfProduct(integer, windowAt(exponent, count + integer.length, format), count);

  const quarters = shiftRight(add(first, 2 ** 29), 30);
  const { value, unit } = toFloat(bitcast(sub(first, shiftLeft(quarters, 30)), "int32"), rest, format);
  const [high, low] = splitConstant(Math.PI, PI_TAIL, format.fractionBits + 1).map((part) => part * unit * 2 ** -31);
  return { quarters, radians: fma(value, high, mul(value, low)) };
}
