// The gamma function's relatives, in float64. All come from the Euler-Maclaurin formula, after a shift of the
// argument to where that converges (DLMF 5.11 and 25.11).

import { BERNOULLI_OVER_FACTORIAL, factorial, isNegligible, polynomialAt } from "./series.ts";

/** From here up, the two series below are exact to float64. */
export const STIRLING_START = 10;

const FIRST_BERNOULLI = BERNOULLI_OVER_FACTORIAL.slice(0, 8);

/** log Γ(x) is (x - 1/2) log x - x + log(2π) / 2, plus 1/x times this polynomial in 1/x². */
export const LOG_GAMMA_SERIES: readonly number[] = FIRST_BERNOULLI.map((value, k) => value * factorial(2 * k));

/** ψ(x) is log x - 1/(2x), minus 1/x² times this polynomial in 1/x². */
export const DIGAMMA_SERIES: readonly number[] = FIRST_BERNOULLI.map((value, k) => value * factorial(2 * k + 1));

export const HALF_LOG_TWO_PI = Math.log(2 * Math.PI) / 2;

export const stirlingRemainder = (x: number): number => polynomialAt(1 / (x * x), LOG_GAMMA_SERIES) / x;

/** NaN below zero, from where the shift would take as many steps as `x` is large. */
export function logGamma(x: number): number {
  if (x < 0) return Number.NaN;
  let [shifted, skipped] = [x, 1];
  for (; shifted < STIRLING_START; shifted++) skipped *= shifted;
  const stirling = (shifted - 0.5) * Math.log(shifted) - shifted + HALF_LOG_TWO_PI + stirlingRemainder(shifted);
  return stirling - Math.log(skipped);
}

export function digamma(x: number): number {
  if (x <= 0) return Number.isInteger(x) ? Number.NaN : digamma(1 - x) - Math.PI / Math.tan(Math.PI * (x % 1));
  if (x < STIRLING_START) return digamma(x + 1) - 1 / x;
  return Math.log(x) - 0.5 / x - polynomialAt(1 / (x * x), DIGAMMA_SERIES) / (x * x);
}

function zetaOfPositive(s: number, q: number): number {
  let [sum, base] = [0, q];
  for (; base < s + 20; base++) {
    const term = base === 1 ? 1 : base ** -s;
    sum += term;
    if (isNegligible(term * (1 + base / (s - 1)), sum)) return sum;
  }
  let [corrections, derivative] = [0.5, s / base];
  for (const [k, coefficient] of BERNOULLI_OVER_FACTORIAL.entries()) {
    corrections += coefficient * derivative;
    derivative *= ((s + 2 * k + 1) / base) * ((s + 2 * k + 2) / base);
  }
  return sum + base ** (1 - s) / (s - 1) + corrections * base ** -s;
}

/** Hurwitz's: the sum of (q + k)^-s over k from 0. */
export function zeta(s: number, q: number): number {
  if (s === 1) return Number.POSITIVE_INFINITY;
  if (!(s > 1) || Number.isNaN(q)) return Number.NaN;
  if (q > 0) return zetaOfPositive(s, q);
  if (q === Math.floor(q)) return s % 2 === 0 ? Number.POSITIVE_INFINITY : Number.NaN;
  if (!Number.isInteger(s)) return Number.NaN;
  // The sum over all integers k, less that over the negative ones, costs the same however low q is.
  const sign = s % 2 === 0 ? 1 : -1;
  const overAllIntegers = zetaOfPositive(s, q - Math.floor(q)) + sign * zetaOfPositive(s, Math.ceil(q) - q);
  return overAllIntegers - sign * zetaOfPositive(s, 1 - q);
}

export function polygamma(order: number, x: number): number {
  if (!Number.isInteger(order) || order < 0) return Number.NaN;
  if (order === 0) return digamma(x);
  return (order % 2 === 0 ? -1 : 1) * Math.exp(logGamma(order + 1)) * zeta(order + 1, x);
}
