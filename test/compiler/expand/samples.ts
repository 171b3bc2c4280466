// Values to try: the edges of each type, and seeded random ones.

import { convert, reinterpretBits } from "../../../src/compiler/ir/alu.ts";
import { is64Bit, isFloatType, type ScalarType } from "../../../src/compiler/ir/expr.ts";
import { times } from "../../../src/core/arrays.ts";
import { seededIntegers } from "../../support/check-kernel.ts";
import type { Value } from "./runners.ts";

export const FLOATS = ["float32", "float64"] as const;
export const INTEGERS = ["int32", "uint32", "int64", "uint64"] as const;

const below = seededIntegers(7);
const randomBits = (): bigint => (BigInt(below(2 ** 32)) << 32n) | BigInt(below(2 ** 32));
const bitsTypeOf = (type: ScalarType) => (is64Bit(type) ? "uint64" : "uint32");

export const rounded = (x: number, type: ScalarType): number => convert(x, "float64", type) as number;

export function fromBits(bits: bigint, type: ScalarType): Value {
  return reinterpretBits(convert(bits, "uint64", bitsTypeOf(type)), bitsTypeOf(type), type) as Value;
}

/** A float, and the two on either side of it. */
export function around(x: number, type: ScalarType): number[] {
  const bits = BigInt(reinterpretBits(rounded(x, type), type, bitsTypeOf(type)) as Value);
  return [-1n, 0n, 1n].map((step) => fromBits(bits + step, type) as number);
}

export function uniform(low: number, high: number, type: ScalarType): number {
  return rounded(low + (high - low) * (Number(randomBits()) / 2 ** 64), type);
}

/** Any bit pattern. Integers come in every length. */
export function randomValue(type: ScalarType): Value {
  if (type === "bool") return below(2);
  if (isFloatType(type)) return fromBits(randomBits(), type);
  const magnitude = randomBits() >> BigInt(below(2) ? 0 : below(64));
  return convert(below(2) ? magnitude : -magnitude, "int64", type) as Value;
}

export const randomValues = (count: number, type: ScalarType): Value[] => times(count, () => randomValue(type));

export function edgeValues(type: ScalarType): Value[] {
  if (type === "bool") return [0, 1];
  if (!isFloatType(type)) {
    const powers = [0n, 1n, 3n, 5n, 6n, 16n, 24n, 31n, 32n, 53n, 63n].map((bits) => 1n << bits);
    const values = powers.flatMap((power) => [power - 1n, power, power + 1n, -power]);
    return [...new Set(values.map((value) => convert(value, "int64", type) as Value))];
  }
  const [smallest, normal, largest] =
    type === "float32" ? [2 ** -149, 2 ** -126, 2 ** 128 - 2 ** 104] : [Number.MIN_VALUE, 2 ** -1022, Number.MAX_VALUE];
  const near = [normal, 0.5, 1, 2 ** 23, 2 ** 31, 2 ** 32, 2 ** 63, 2 ** 64].flatMap((x) => around(x, type));
  const magnitudes = [0, smallest, 1.5, 2, 2.5, 3, 10, 2 ** 24, 2 ** 53, largest, Number.POSITIVE_INFINITY, ...near];
  return [Number.NaN, ...magnitudes.flatMap((x) => [x, -x])];
}

/** Every combination of edge values, and then random rows. */
export function rowsOf(types: readonly ScalarType[], randomCount: number): Value[][] {
  const edges = types.reduce((rows, type) => rows.flatMap((row) => edgeValues(type).map((x) => [...row, x])), [[]]);
  return [...edges, ...times(randomCount, () => types.map(randomValue))];
}
