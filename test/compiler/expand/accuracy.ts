// Measures an expanded function against its true values, in units of the last place.

import * as fixed from "../../../scripts/fixed-point.ts";
import { scalarFunction } from "../../../src/compiler/ir/alu.ts";
import { alu } from "../../../src/compiler/ir/build.ts";
import type { AluOp, ScalarType } from "../../../src/compiler/ir/expr.ts";
import { times } from "../../../src/core/arrays.ts";
import { isSubnormal, type Program, programOf, RUNNERS } from "./runners.ts";
import { around, randomValue, rounded, rowsOf, uniform } from "./samples.ts";

/** factor * exp(exponent), rounded once unless it is subnormal. */
function timesExp(factor: fixed.Fixed, exponent: fixed.Fixed): number {
  const twos = exponent / fixed.LN2;
  const mantissa = fixed.toNumber(fixed.mul(factor, fixed.exp(exponent - twos * fixed.LN2)));
  return mantissa * 2 ** Number(twos / 2n) * 2 ** Number(twos - twos / 2n);
}

/** Where the reference functions are themselves several units off in float64. Undefined defers to them. */
const PRECISE = {
  erf: (x) => (x > 2 ** -100 && x < 7 ? fixed.toNumber(fixed.erf(fixed.fromNumber(x))) : undefined),
  erfc(x) {
    if (!(x > 0 && x < 28)) return undefined;
    const exact = fixed.fromNumber(x);
    return timesExp(fixed.scaledErfc(exact), -fixed.mul(exact, exact));
  },
  pow(x, y) {
    if (!(x > 0 && Math.abs(y * Math.log(x)) < 750 && Math.abs(y) < 2 ** 70)) return undefined;
    const twos = Math.min(Math.floor(Math.log2(x)), 1023);
    const log = fixed.log(fixed.fromNumber(x / 2 ** twos)) + BigInt(twos) * fixed.LN2;
    return timesExp(fixed.ONE, fixed.mul(log, fixed.fromNumber(y)));
  },
};

function trueValue(op: AluOp, type: ScalarType, [x, y]: number[]): number {
  const reference = scalarFunction(op, "float64", "float64");
  if (type === "float32") return reference(x, y, undefined) as number;
  if (op === "erf" && x < 0) return -trueValue(op, type, [-x]);
  if (op === "pow" && x < 0 && Number.isInteger(y)) return (y % 2 ? -1 : 1) * trueValue(op, type, [-x, y]);
  return PRECISE[op]?.(x, y) ?? reference(x, y, undefined);
}

/** Infinite if a NaN or the sign of a zero is wrong. Infinity counts as the number after the largest. */
function ulpsBetween(actual: number, expected: number, type: ScalarType): number {
  const nearest = rounded(expected, type);
  if (Object.is(actual, nearest) && (type === "float64" || !Number.isFinite(actual) || actual === 0)) return 0;
  const hasWrongSign = Math.sign(1 / actual || actual) !== Math.sign(1 / nearest || nearest);
  if (hasWrongSign || !Number.isFinite(expected)) return Number.POSITIVE_INFINITY;
  const [precision, lowest, limit] = type === "float32" ? [23, -126, 2 ** 128] : [52, -1022, Number.MAX_VALUE];
  const [a, b] = [actual, expected].map((x) => Math.min(Math.abs(x), limit));
  return Math.abs(a - b) / 2 ** (Math.max(Math.floor(Math.log2(b)), lowest) - precision);
}

export interface Worst {
  readonly ulps: number;
  readonly where: string;
}

export function worstError(op: AluOp, type: ScalarType, rows: number[][], program?: Program, runners = RUNNERS): Worst {
  const expected = rows.map((row) => trueValue(op, type, row));
  program ??= programOf(
    rows[0].map(() => type),
    (...operands) => alu(op, operands, type),
  );
  let worst = { ulps: 0, where: "" };
  for (const runner of runners) {
    runner.run(program, rows).forEach((actual: number, at) => {
      const errorFrom = (value: number) => {
        const mayVanish = runner.flushesSubnormals && isSubnormal(value * (1 - 2 ** -21), type);
        return mayVanish && actual === 0 ? 0 : ulpsBetween(actual, value, type);
      };
      const seen = rows[at].map((x) => (runner.flushesSubnormals && isSubnormal(x, type) ? x * 0 : x));
      const isFlushed = seen.some((x, column) => !Object.is(x, rows[at][column]));
      const ulps = Math.min(
        errorFrom(expected[at]),
        isFlushed ? errorFrom(trueValue(op, type, seen)) : Number.POSITIVE_INFINITY,
      );
      if (ulps <= worst.ulps) return;
      worst = { ulps, where: `${op}(${rows[at]}) on ${runner.name} is ${actual}, not ${expected[at]}` };
    });
  }
  return worst;
}

/** The floats that come closest to a multiple of π/2, and where exp and erfc leave the range of each type. */
const HARD_ARGUMENTS = [
  16367173 * 2 ** 72,
  6381956970095103 * 2 ** 797,
  ...times(8, (k) => ((k + 1) * Math.PI) / 4),
  ...[128, -126, -149, -150, 1024, -1022, -1074, -1075].map((twos) => twos * Math.LN2),
  ...[4, 9.2, 10.05, 26.55, 27.2],
];

export function unaryRows(type: ScalarType, count: number): number[][] {
  const hard = HARD_ARGUMENTS.flatMap((x) => around(x, type));
  const spans = [0.01, 0.5, 1, 2, 5, 11, 28, 110, 750];
  const ordinary = spans.flatMap((span) => times(count, () => uniform(-span, span, type)));
  return [...(rowsOf([type], 2 * count) as number[][]), ...[...hard, ...ordinary].map((x) => [x])];
}

/** Bases of every size and next to 1, with exponents that spread the results over the whole range. */
export function powerRows(type: ScalarType, count: number): number[][] {
  const reach = type === "float32" ? 105 : 746;
  const bases = times(count, (at) => [
    Math.abs(randomValue(type) as number),
    uniform(0.5, 2, type),
    rounded(1 + uniform(-1, 1, type) * 2 ** -(at % 50), type),
  ]);
  const spread = bases.flat().map((x) => [x, rounded(uniform(-reach, reach, type) / Math.log(x), type)]);
  const whole = times(count, (at) => [uniform(-9, 9, type), (at % 61) - 30]);
  return [...(rowsOf([type, type], count) as number[][]), ...spread, ...whole];
}
