// Fits the polynomials behind the transcendental functions, and writes src/compiler/expand/coefficients.ts.
// Run `npx tsx scripts/fit-polynomials.ts && npm run format`.
//
// Each fit is weighted least squares, reweighted by Lawson's rule until it is nearly minimax. Coefficients are then
// rounded one at a time, lowest first, so that the later ones make up for the rounding of the earlier.

import { writeFileSync } from "node:fs";
import { times } from "../src/core/arrays.ts";
import * as fixed from "./fixed-point.ts";
import { div, type Fixed, fromNumber, LN2, mul, ONE, sqrt, toNumber } from "./fixed-point.ts";

type FloatType = "float32" | "float64";

interface Fit {
  readonly name: string;
  readonly meaning: string;
  readonly terms: Partial<Record<FloatType, number>>;
  readonly range: (type: FloatType) => readonly [number, number];
  /** What P should be. */
  readonly target: (x: Fixed) => Fixed;
  /** The relative error in the function that an error of 1 in P causes. */
  readonly weight: (x: number, target: number) => number;
}

const NODES = 240;
const REWEIGHTINGS = 40;
/** The largest s², where s = (m - 1)/(m + 1) and m lies between √½ and √2. */
const LOG_RANGE = [0, 0.0295] as const;

/** A function of z = x², as a multiple of x. */
const overRoot = (z: Fixed, odd: (x: Fixed) => Fixed): Fixed => div(odd(sqrt(z)), sqrt(z));
const twiceAtanh = (s: Fixed): Fixed => fixed.log(div(ONE + s, ONE - s));
const tanh = (x: Fixed): Fixed => div(fixed.exp(2n * x) - ONE, fixed.exp(2n * x) + ONE);
const erfcOf = (x: number): number => toNumber(fixed.erfc(fromNumber(x)));

/** The weight of P in 1 + x P(x). */
const afterOne = (x: number, target: number): number => x / (1 + x * target);

const FITS: readonly Fit[] = [
  {
    name: "EXP",
    meaning: "exp(r) = 1 + r P(r), for |r| ≤ ln 2.",
    terms: { float32: 7, float64: 13 },
    range: () => [-0.6935, 0.6935],
    target: (r) => div(fixed.exp(r) - ONE, r),
    weight: afterOne,
  },
  {
    name: "EXPM1",
    meaning: "expm1(r) = r + r² P(r), for |r| ≤ ln 2 / 2.",
    terms: { float32: 5, float64: 11 },
    range: () => [-0.3467, 0.3467],
    target: (r) => div(div(fixed.exp(r) - ONE, r) - ONE, r),
    weight: afterOne,
  },
  {
    name: "EXP2M1",
    meaning: "2^r - 1 = r P(r), for |r| ≤ 1/2.",
    terms: { float32: 6 },
    range: () => [-0.5, 0.5],
    target: (r) => div(fixed.exp(mul(r, LN2)) - ONE, r),
    weight: (_, target) => 1 / target,
  },
  {
    name: "COTH",
    meaning: "r coth(r) = 1 + r² P(r²), for |r| ≤ ln 2 / 4.",
    terms: { float32: 2, float64: 5 },
    range: () => [0, 0.0301],
    target: (z) => div(div(ONE, overRoot(z, tanh)) - ONE, z),
    weight: afterOne,
  },
  {
    name: "LOG",
    meaning: "log((1 + s)/(1 - s)) = s (2 + s² P(s²)), for |s| ≤ 3 - √8.",
    terms: { float32: 3, float64: 7 },
    range: () => LOG_RANGE,
    target: (z) => div(overRoot(z, twiceAtanh) - 2n * ONE, z),
    weight: (z) => z / 2,
  },
  {
    name: "PRECISE_LOG",
    meaning: "log((1 + s)/(1 - s)) = ⅔ s (3 + s² + s⁴ P(s²)), for |s| ≤ 3 - √8.",
    terms: { float32: 3, float64: 7 },
    range: () => LOG_RANGE,
    target: (z) => div((3n * overRoot(z, twiceAtanh)) / 2n - 3n * ONE - z, mul(z, z)),
    weight: (z) => (z * z) / 3,
  },
  {
    name: "SIN",
    meaning: "sin(r) = r + r³ P(r²), for |r| ≤ 1.",
    terms: { float32: 4, float64: 7 },
    range: () => [0, 1],
    target: (z) => div(overRoot(z, fixed.sin) - ONE, z),
    weight: afterOne,
  },
  {
    name: "COS",
    meaning: "cos(r) = 1 + r² P(r²), for |r| ≤ 1.",
    terms: { float32: 4, float64: 8 },
    range: () => [0, 1],
    target: (z) => div(fixed.cos(sqrt(z)) - ONE, z),
    weight: afterOne,
  },
  {
    name: "ATAN",
    meaning: "atan(t) = t + t³ P(t²), for |t| ≤ 1.",
    terms: { float32: 8, float64: 20 },
    range: () => [0, 1],
    target: (z) => div(overRoot(z, fixed.atan) - ONE, z),
    weight: afterOne,
  },
  {
    name: "ERF",
    meaning: "erf(x) = x + x P(x²), for |x| ≤ 1.",
    terms: { float64: 12 },
    range: () => [0, 1],
    target: (z) => overRoot(z, fixed.erf) - ONE,
    weight: (_, target) => 1 / (1 + target),
  },
  {
    name: "LOG2_ERFC",
    meaning: "erf(x) = 1 - 2^(x P(x)), for 0 ≤ x ≤ 4.",
    terms: { float32: 8 },
    range: () => [0, 4],
    target: (x) => div(fixed.log(fixed.erfc(x)), mul(x, LN2)),
    // The floor keeps the tail near enough that erf(4) rounds to 1.
    weight: (x) => (Math.LN2 * x * (erfcOf(x) + 2e-7)) / (1 - erfcOf(x)),
  },
  {
    name: "ERFC",
    meaning: "(1 + 2x) exp(x²) erfc(x) = 1 + u P(u - ½), where u = x/(x + 3), for x from 0 until erfc underflows.",
    terms: { float32: 10, float64: 23 },
    range: (type) => [-0.5, type === "float32" ? 0.273 : 0.402],
    target: (centred) => {
      const u = centred + ONE / 2n;
      const x = div(3n * u, ONE - u);
      return div(mul(ONE + 2n * x, fixed.scaledErfc(x)) - ONE, u);
    },
    weight: (centred, target) => afterOne(centred + 0.5, target),
  },
];

interface Sample {
  /** x⁰, x¹, … as far as the normal equations need. */
  readonly powers: readonly Fixed[];
  readonly target: Fixed;
  readonly weight: number;
}

function sample(fit: Fit, type: FloatType, terms: number): Sample[] {
  const [low, high] = fit.range(type);
  return times(NODES, (node) => {
    const x = low + ((high - low) * (1 - Math.cos((Math.PI * (node + 0.5)) / NODES))) / 2;
    const powers = [ONE];
    while (powers.length < 2 * terms) powers.push(mul(powers[powers.length - 1], fromNumber(x)));
    const target = fit.target(powers[1]);
    return { powers, target, weight: Math.abs(fit.weight(x, toNumber(target))) };
  });
}

/** Gauss-Jordan elimination on rows that end in their right-hand side. A positive definite matrix needs no pivots. */
function solve(rows: Fixed[][]): Fixed[] {
  for (let at = 0; at < rows.length; at++) {
    const pivot = rows[at].map((entry) => div(entry, rows[at][at]));
    rows = rows.map((row, other) => (other === at ? pivot : row.map((entry, k) => entry - mul(row[at], pivot[k]))));
  }
  return rows.map((row) => row[rows.length]);
}

function residual({ powers, target }: Sample, coefficients: readonly Fixed[]): Fixed {
  return coefficients.reduce((rest, coefficient, k) => rest - mul(coefficient, powers[k]), target);
}

/** The best coefficients that begin with `chosen`. */
function leastSquares(samples: Sample[], emphasis: number[], terms: number, chosen: Fixed[]): Fixed[] {
  const weights = samples.map(({ weight }, at) => fromNumber(weight * weight * emphasis[at]));
  const rests = samples.map((one, at) => mul(weights[at], residual(one, chosen)));
  const moment = (factors: Fixed[], k: number): Fixed =>
    samples.reduce((sum, { powers }, at) => sum + mul(factors[at], powers[k]), 0n);
  const moments = times(2 * terms, (k) => moment(weights, k));
  const free = times(terms - chosen.length, (k) => chosen.length + k);
  return [...chosen, ...solve(free.map((row) => [...free.map((k) => moments[row + k]), moment(rests, row)]))];
}

function errorsOf(samples: Sample[], coefficients: Fixed[]): number[] {
  return samples.map((one) => Math.abs(toNumber(residual(one, coefficients))) * one.weight);
}

function fitPolynomial(fit: Fit, type: FloatType, terms: number): string {
  const samples = sample(fit, type, terms);
  let emphasis = samples.map(() => 1);
  for (let round = 0; round < REWEIGHTINGS; round++) {
    const errors = errorsOf(samples, leastSquares(samples, emphasis, terms, []));
    const worst = Math.max(...errors);
    emphasis = emphasis.map((old, at) => (old * errors[at]) / worst);
  }
  const chosen: Fixed[] = [];
  while (chosen.length < terms) {
    const next = toNumber(leastSquares(samples, emphasis, terms, chosen)[chosen.length]);
    chosen.push(fromNumber(type === "float32" ? Math.fround(next) : next));
  }
  const written = chosen.map(toNumber).map((value) => (type === "float32" ? Number(value.toPrecision(9)) : value));
  const error = Math.max(...errorsOf(samples, chosen));
  return `// Relative error ${error.toExponential(1)}.\n${type}: [${written.join(", ")}],`;
}

function declareFit(fit: Fit): string {
  const tables = Object.entries(fit.terms).map(([type, terms]) => fitPolynomial(fit, type as FloatType, terms));
  return `/** ${fit.meaning} */\nexport const ${fit.name} = {\n${tables.join("\n")}\n};`;
}

function declareTail(name: "LN2" | "PI", exact: Fixed): string {
  const tail = toNumber(exact - fromNumber(Math[name]));
  return `/** What Math.${name} lacks. */\nexport const ${name}_TAIL = ${tail};`;
}

/** Enough for the largest float64 exponent and the six words that follow it. */
function declareTurnsPerRadian(): string {
  const words = 37;
  const bits = BigInt(32 * words);
  const value = (1n << (2n * bits + 64n)) / (2n * fixed.piWithBits(bits + 64n));
  const hex = times(words, (at) => `0x${BigInt.asUintN(32, value >> (bits - BigInt(32 * at + 32))).toString(16)}`);
  return `/** The bits of 1/2π after the point, 32 at a time. */\nexport const TURNS_PER_RADIAN = [${hex.join(", ")}];`;
}

const HEADER = `// Written by scripts/fit-polynomials.ts, which derives every number here in BigInt arithmetic. Do not edit.
// Coefficients of each P are listed from the constant term up. Errors are those of the fit, before any rounding.`;

const declarations = [
  ...FITS.map(declareFit),
  declareTail("LN2", LN2),
  declareTail("PI", fixed.PI),
  declareTurnsPerRadian(),
];
const output = new URL("../src/compiler/expand/coefficients.ts", import.meta.url);
writeFileSync(output, `${[HEADER, ...declarations].join("\n\n")}\n`);
