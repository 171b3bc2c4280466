// Functions that are defined by an integral, in float64: Dawson's, Fresnel's, Spence's and the exponential integral.

import { BERNOULLI_OVER_FACTORIAL, EULER_GAMMA, polynomialAt, sumSeries } from "./series.ts";

/** Where an exponent is this large, the terms of an asymptotic series become negligible before they grow again. */
const ASYMPTOTIC_EXPONENT = 45;

export function dawson(x: number): number {
  const squared = x * x;
  if (squared > ASYMPTOTIC_EXPONENT) return sumSeries(0.5 / x, (k) => (k - 0.5) / squared);
  const integral = sumSeries(
    x,
    (k) => squared / k,
    (k) => 1 / (2 * k + 1),
  );
  return Math.exp(-squared) * integral;
}

/** Ei, which TensorFlow leaves undefined below zero. */
export function exponentialIntegral(x: number): number {
  if (!(x >= 0)) return Number.NaN;
  if (x < ASYMPTOTIC_EXPONENT) return EULER_GAMMA + Math.log(x) + sumSeries(x, (k) => (x * k) / (k + 1) ** 2);
  const root = Math.exp(x / 2);
  return Number.isFinite(root) ? sumSeries(1 / x, (k) => k / x) * root * root : root;
}

/** The integrals of cos and sin of π t²/2, from the complex error function's continued fraction (DLMF 7.5 and 7.9). */
function fresnelByFraction(x: number): readonly [number, number] {
  if (x > 1 / Number.EPSILON) return [0.5, 0.5];
  const depth = 80;
  let [real, imag] = [4 * depth + 1, -Math.PI * x * x];
  for (let n = depth; n > 0; n--) {
    const scale = (2 * n * (2 * n - 1)) / (real * real + imag * imag);
    [real, imag] = [4 * n - 3 - scale * real, scale * imag - Math.PI * x * x];
  }
  const phase = (Math.PI / 2) * ((x * x) % 4);
  const [cosine, sine, scale] = [Math.cos(phase), Math.sin(phase), x / (real * real + imag * imag)];
  return [0.5 - scale * (cosine * real + sine * imag), 0.5 - scale * (sine * real - cosine * imag)];
}

/** @param part 0 for the cosine's integral, 1 for the sine's. */
export function fresnel(part: 0 | 1, x: number): number {
  if (Math.abs(x) > 1.8) return Math.sign(x) * fresnelByFraction(Math.abs(x))[part];
  const phase = (Math.PI / 2) * x * x;
  return sumSeries(
    x * phase ** part,
    (k) => -(phase * phase) / ((2 * k + part) * (2 * k + part - 1)),
    (k) => 1 / (4 * k + 2 * part + 1),
  );
}

const DILOGARITHM_SERIES = BERNOULLI_OVER_FACTORIAL.map((value, k) => value / (2 * k + 3));

/** The dilogarithm of 1 - e^-u, for |u| up to log 2. */
const dilogarithmAt = (u: number): number => u - (u * u) / 4 + u ** 3 * polynomialAt(u * u, DILOGARITHM_SERIES);

/** The dilogarithm of 1 - x. */
export function spence(x: number): number {
  if (x > 2) return -(Math.log(x) ** 2) / 2 - spence(1 / x);
  if (x >= 0.5) return dilogarithmAt(0 - Math.log(x));
  const crossTerm = x === 0 ? 0 : Math.log(x) * Math.log1p(-x);
  return Math.PI ** 2 / 6 - crossTerm - dilogarithmAt(-Math.log1p(-x));
}
