// Philox as expressions. One pass of a kernel computes one block and stores all the numbers that it gives.

import type { Expr } from "../../compiler/ir/expr.ts";
import { Index, newCounter } from "../../compiler/ir/indexing.ts";
import { rearrange, slice } from "../../compiler/ir/map.ts";
import * as math from "../../compiler/ir/math.ts";
import { resultFor, Value } from "../../compiler/ir/value.ts";
import { times } from "../../core/arrays.ts";
import { type DType, FRACTION_BITS, isBigInteger } from "../../core/dtype.ts";
import { ceilDiv, scaled } from "../../core/size.ts";
import { KEY_STEPS, LEAST_UNIFORM, MULTIPLIERS, ROUNDS, SEED_KEY } from "./philox.ts";

const { add, and, bitcast, cast, constant, mul, or, xor } = math;

/** Two words of key and the four of the first counter, all uint32. */
export interface Stream {
  readonly key: readonly Expr[];
  readonly counter: readonly Expr[];
  /** Whether the numbers need not be in TensorFlow's order, which saves a pass. */
  readonly anyOrder?: boolean;
}

const word = (value: number): Expr => constant(value, "uint32");

/** The words of a vector of 32- or 64-bit integers, as they lie in memory. */
export function storedWords(x: Value, count: number): Expr[] {
  const words = x.reinterpret("uint32", [x.size * (isBigInteger(x.dtype) ? 2 : 1)]);
  return times(count, (at) => words.at([at]));
}

function encrypt(firstKey: readonly Expr[], counter: readonly Expr[]): readonly Expr[] {
  let words = counter;
  for (let round = 0; round < ROUNDS; round++) {
    const key = firstKey.map((half, at) => add(half, round * KEY_STEPS[at]));
    words = [
      xor(xor(math.mulHigh(words[2], MULTIPLIERS[1]), words[1]), key[0]),
      mul(words[2], MULTIPLIERS[1]),
      xor(xor(math.mulHigh(words[0], MULTIPLIERS[0]), words[3]), key[1]),
      mul(words[0], MULTIPLIERS[0]),
    ];
  }
  return words;
}

/** Adds one word to a number of several, the low one first. */
export function addToCounter(counter: readonly Expr[], amount: Expr): Expr[] {
  let carry = amount;
  return counter.map((part) => {
    const sum = add(part, carry);
    carry = math.select(math.less(sum, part), word(1), word(0));
    return sum;
  });
}

/**
 * Computes `count` groups of elements, each in one pass so that its members share work. The vector has the first member
 * of every group, then every second one, and so on: only contiguous stores are vectorised.
 */
export function mapGroups(count: number, dtype: DType, group: (index: Index) => readonly Expr[]): Value {
  const loop = newCounter(count);
  const index = Index.of(loop);
  const elements = group(index);
  const stores = elements.map((element, at) => ({
    position: index.add(scaled(at, count)),
    value: math.encode(element, dtype),
  }));
  const shape = [scaled(count, elements.length)];
  const passes = [{ loops: [loop], ordered: [], stores }];
  return new Value(dtype, shape, { kind: "assemble", ...resultFor(dtype, shape), passes });
}

function seedWords(seed: Value): Expr[] {
  if (isBigInteger(seed.dtype)) return storedWords(seed, 4);
  const signOf = (low: Expr): Expr => bitcast(math.shiftRight(bitcast(low, "int32"), 31), "uint32");
  return storedWords(seed, 2).flatMap((low) => [low, seed.dtype === "int32" ? signOf(low) : word(0)]);
}

/** The stream whose key and upper counter are the four words of `state`. */
export function streamOfState(state: Value): Stream {
  const [key0, key1, counter2, counter3] = storedWords(state, 4);
  return { key: [key0, key1], counter: [word(0), word(0), counter2, counter3] };
}

export function streamOfSeed(seed: Value): Stream {
  return streamOfState(mapGroups(1, "uint32", () => encrypt(SEED_KEY.map(word), seedWords(seed))));
}

/** Turns the four words of a block into four elements, or two of a 64-bit dtype. */
export type Distribution = (words: readonly Expr[], dtype: DType) => readonly Expr[];

/** The first `size` numbers of a stream, as a vector. */
export function sample(stream: Stream, size: number, dtype: DType, distribution: Distribution): Value {
  const perBlock = isBigInteger(dtype) || dtype === "float64" ? 2 : 4;
  const blocks = ceilDiv(size, perBlock);
  const whole = mapGroups(blocks, dtype, (block) => {
    const counter = addToCounter(stream.counter, bitcast(math.toExpr(block), "uint32"));
    return distribution(encrypt(stream.key, counter), dtype);
  });
  if (stream.anyOrder) return slice(whole, [0], [size]);
  return rearrange(whole, [size], ([at]) => [at.mod(perBlock).mul(blocks).add(at.div(perBlock))]);
}

function pairsOf(items: readonly Expr[]): Expr[][] {
  return times(items.length / 2, (at) => items.slice(2 * at, 2 * at + 2));
}

/** Unsigned integers of the width of the dtype. */
export const uniformBits: Distribution = (words, dtype) => {
  if (!isBigInteger(dtype)) return words;
  return pairsOf(words).map(([low, high]) => or(cast(low, "uint64"), math.shiftLeft(cast(high, "uint64"), 32)));
};

/** The low bits of a word as a fraction in [0, 1). Every step is exact. */
function fraction(bits: Expr, width: number, dtype: DType): Expr {
  return mul(cast(bitcast(and(bits, 2 ** width - 1), "int32"), dtype), 2 ** -width);
}

export const uniformFloats: Distribution = (words, dtype) => {
  if (dtype !== "float64") return words.map((bits) => fraction(bits, FRACTION_BITS[dtype] ?? 23, "float32"));
  return pairsOf(words).map(([high, low]) => add(fraction(high, 20, dtype), mul(cast(low, dtype), 2 ** -52)));
};

/** Box-Muller. Halves are rounded from float32. */
export const standardNormals: Distribution = (words, dtype) =>
  pairsOf(uniformFloats(words, dtype === "float64" ? dtype : "float32")).flatMap(([first, second]) => {
    const radius = math.sqrt(mul(math.log(math.max(first, LEAST_UNIFORM)), -2));
    const angle = mul(second, 2 * Math.PI);
    return [mul(math.sin(angle), radius), mul(math.cos(angle), radius)];
  });
