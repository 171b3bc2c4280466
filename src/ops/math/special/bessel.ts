// Bessel functions of orders 0 and 1, in float64. Large arguments use Hankel's expansion (DLMF 10.17 and 10.40).

import { range, total } from "../../../core/arrays.ts";
import { EULER_GAMMA, isNegligible, sumSeries } from "./series.ts";

export type Order = 0 | 1;

/** From here up, 20 terms of Hankel's expansion are exact to float64. */
const LARGE = 25;
/** Below this, the leading term of each power series is. */
const TINY = 1e-9;

/** Sums the terms of Hankel's expansion, with signs that repeat every four terms. */
function hankelSum(order: Order, x: number, signs: readonly number[]): number {
  let [term, sum] = [1, signs[0]];
  for (let k = 1; k <= 20; k++) {
    term *= (4 * order - (2 * k - 1) ** 2) / (8 * k * x);
    sum += signs[k % 4] * term;
  }
  return sum;
}

const withParity = (order: Order, x: number, value: number): number => (order === 1 && x < 0 ? -value : value);
const shiftedLog = (x: number): number => Math.log(x) - Math.LN2 + EULER_GAMMA;

/** K and Y are not real below zero, where TensorFlow gives their value at the pole. */
const atOrBeyondPole = (x: number): number => (Number.isNaN(x) ? x : Number.POSITIVE_INFINITY);

/** I(x) e^-|x|. */
export function scaledBesselI(order: Order, x: number): number {
  const size = Math.abs(x);
  if (size >= LARGE) {
    return withParity(order, x, hankelSum(order, size, [1, -1, 1, -1]) / Math.sqrt(2 * Math.PI) / Math.sqrt(size));
  }
  return Math.exp(-size) * sumSeries(order === 0 ? 1 : x / 2, (k) => (x * x) / (4 * k * (k + order)));
}

export function besselI(order: Order, x: number): number {
  const root = Math.exp(Math.abs(x) / 2);
  return Number.isFinite(root) ? scaledBesselI(order, x) * root * root : withParity(order, x, root);
}

/** K(x) e^x is the integral of e^(x - x cosh t) cosh(order t), on which the trapezoid rule converges exponentially. */
export function scaledBesselK(order: Order, x: number): number {
  if (!(x > 0)) return atOrBeyondPole(x);
  if (x < TINY) return Math.exp(x) * (order === 0 ? -shiftedLog(x) : 1 / x);
  if (x >= LARGE) return hankelSum(order, x, [1, 1, 1, 1]) * Math.sqrt(Math.PI / 2 / x);
  const step = 1 / 8;
  let [term, sum] = [0.5, 0.5];
  for (let t = step; !isNegligible(term, sum); t += step) {
    term = Math.exp(-2 * x * Math.sinh(t / 2) ** 2) * Math.cosh(order * t);
    sum += term;
  }
  return sum * step;
}

export const besselK = (order: Order, x: number): number => scaledBesselK(order, x) * Math.exp(-Math.max(x, 0));

/** J of each order from 0 up to where it vanishes, by Miller's backward recurrence. J0 + 2 J2 + 2 J4 + ... is 1. */
function besselJOfEachOrder(x: number): number[] {
  if (x < TINY) return [1, x / 2];
  const highest = 2 * Math.ceil(x / 2) + 41;
  const values = new Array<number>(highest + 1).fill(0);
  // Starting this low leaves room for the growth at small x.
  values[highest - 1] = 1e-290;
  for (let n = highest - 1; n > 0; n--) values[n - 1] = ((2 * n) / x) * values[n] - values[n + 1];
  const norm = 2 * total(values.filter((_, n) => n % 2 === 0)) - values[0];
  return values.map((value) => value / norm);
}

/** The phase is expanded into sin x and cos x, since subtracting π/4 from a large x would round. */
function oscillating(order: Order, x: number): { j: number; y: number } {
  if (x === Number.POSITIVE_INFINITY) return { j: 0, y: 0 };
  const [even, odd] = [hankelSum(order, x, [1, 0, -1, 0]), hankelSum(order, x, [0, 1, 0, -1])];
  const [sum, difference] = [Math.sin(x) + Math.cos(x), Math.sin(x) - Math.cos(x)];
  const [cosine, sine] = order === 0 ? [sum, difference] : [difference, -sum];
  const amplitude = Math.sqrt(1 / Math.PI / x);
  return { j: amplitude * (even * cosine - odd * sine), y: amplitude * (even * sine + odd * cosine) };
}

export function besselJ(order: Order, x: number): number {
  const size = Math.abs(x);
  return withParity(order, x, size < LARGE ? besselJOfEachOrder(size)[order] : oscillating(order, size).j);
}

/** Neumann's series for Y0 (DLMF 10.23.16), and its derivative for Y1. */
export function besselY(order: Order, x: number): number {
  if (!(x > 0)) return -atOrBeyondPole(x);
  if (x >= LARGE) return oscillating(order, x).y;
  const j = besselJOfEachOrder(x);
  const terms = range(1, j.length / 2).map(
    (k) => ((-1) ** k / k) * (order === 0 ? -2 * j[2 * k] : j[2 * k - 1] - j[2 * k + 1]),
  );
  const pole = order === 0 ? 0 : j[0] / x;
  return (2 / Math.PI) * (shiftedLog(x) * j[order] - pole + total(terms));
}
