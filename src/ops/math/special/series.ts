// What the special functions share: summing a series, and the Bernoulli numbers.

import { product, range, total } from "../../../core/arrays.ts";

export const EULER_GAMMA = 0.5772156649015329;

/** Whether adding `term` would leave `sum` as it is. True of NaN, so that every loop on it ends. */
export const isNegligible = (term: number, sum: number): boolean =>
  !(Math.abs(term) > (Number.EPSILON / 4) * Math.abs(sum));

/** Sums `weight(k) * t(k)` from k = 0, where t(0) is `first` and t(k) is `ratio(k) * t(k - 1)`. */
export function sumSeries(first: number, ratio: (k: number) => number, weight = (_: number) => 1): number {
  let [term, sum] = [first, first * weight(0)];
  for (let k = 1; !isNegligible(term, sum); k++) {
    term *= ratio(k);
    sum += term * weight(k);
  }
  return sum;
}

export const factorial = (n: number): number => product(range(1, n + 1));

/** The polynomial with these coefficients, the constant first. */
export const polynomialAt = (x: number, coefficients: readonly number[]): number =>
  coefficients.reduceRight((sum, coefficient) => sum * x + coefficient, 0);

/** By Euler's recurrence for the even values of zeta, in which all terms have one sign. */
function bernoulliOverFactorials(count: number): number[] {
  const found = [1 / 12];
  for (let n = 2; n <= count; n++) {
    found.push(-total(found.map((value, at) => value * found[n - 2 - at])) / (2 * n + 1));
  }
  return found;
}

/** B(2k) / (2k)! for k = 1, 2, ... */
export const BERNOULLI_OVER_FACTORIAL: readonly number[] = bernoulliOverFactorials(14);
