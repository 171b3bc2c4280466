// The regularised incomplete gamma and beta functions, in float64 (DLMF 8.7, 8.9, 8.12 and 8.17).

import { erfc } from "../../../compiler/ir/error-function.ts";
import { digamma, HALF_LOG_TWO_PI, logGamma, STIRLING_START, stirlingRemainder } from "./gamma.ts";
import { isNegligible, sumSeries } from "./series.ts";

/** Series and fractions take about 8 √a steps near x = a. Above this, a uniform expansion takes over. */
const LARGE_SHAPE = 1e6;

/** Enough for the beta function's fraction until both parameters pass 10^12. */
const MOST_STEPS = 100_000;

const hasConverged = (factor: number): boolean => !(Math.abs(factor - 1) > 2 * Number.EPSILON);

/** t - log(1 + t) for t = x/a - 1, without the cancellation near x = a. */
function deviance(a: number, x: number): number {
  const t = (x - a) / a;
  if (Math.abs(t) > 0.25) return t - Math.log(x / a);
  return sumSeries(
    t * t,
    () => -t,
    (k) => 1 / (k + 2),
  );
}

/** x^a e^-x / Γ(a). */
function gammaWeight(a: number, x: number): number {
  if (a < STIRLING_START) return Math.exp(a * Math.log(x) - x - logGamma(a));
  return Math.sqrt(a) * Math.exp(-a * deviance(a, x) - HALF_LOG_TWO_PI - stirlingRemainder(a));
}

interface GammaParts {
  readonly lower: number;
  readonly upper: number;
  /** The derivative of `lower` by the shape, divided by `gammaWeight`. */
  readonly slope: number;
}

function bySeries(a: number, x: number): GammaParts {
  let [term, logSlope] = [1 / a, Math.log(x) - digamma(a + 1)];
  let [sum, slope] = [term, term * logSlope];
  for (let n = 1; !isNegligible(term, sum); n++) {
    term *= x / (a + n);
    logSlope -= 1 / (a + n);
    sum += term;
    slope += term * logSlope;
  }
  const lower = gammaWeight(a, x) * sum;
  return { lower, upper: 1 - lower, slope };
}

/** Legendre's fraction by Lentz's method, with the derivative of each quantity by `a` carried beside it. */
function byFraction(a: number, x: number): GammaParts {
  let [forward, forwardSlope, backward, backwardSlope] = [x + 1 - a, -1, 0, 0];
  let [fraction, logSlope] = [forward, -1 / forward];
  for (let n = 1; n < MOST_STEPS; n++) {
    const [numerator, denominator] = [n * (a - n), x + 2 * n + 1 - a];
    const inverseSlope = n * backward + numerator * backwardSlope - 1;
    backward = 1 / (denominator + numerator * backward);
    backwardSlope = -backward * backward * inverseSlope;
    forwardSlope = n / forward - (numerator * forwardSlope) / forward ** 2 - 1;
    forward = denominator + numerator / forward;
    const slopeStep = forwardSlope / forward + backwardSlope / backward;
    fraction *= forward * backward;
    logSlope += slopeStep;
    if (hasConverged(forward * backward) && hasConverged(1 + slopeStep)) break;
  }
  const upper = gammaWeight(a, x) / fraction;
  return { lower: 1 - upper, upper, slope: (digamma(a) - Math.log(x) + logSlope) / fraction };
}

/** The first terms of Temme's expansion. */
function byExpansion(a: number, x: number): GammaParts {
  const t = (x - a) / a;
  const eta = Math.sign(t) * Math.sqrt(2 * deviance(a, x));
  const skew = Math.abs(t) < 1e-5 ? t / 12 - 1 / 3 : 1 / t - 1 / eta;
  const correction = (skew * gammaWeight(a, x)) / a;
  const deviation = eta * Math.sqrt(a / 2);
  const sampleSlope = (t === 0 ? 1 : ((x / a) * Math.log(x / a)) / (x / a - 1)) + 1 / (6 * a);
  return { lower: erfc(-deviation) / 2 - correction, upper: erfc(deviation) / 2 + correction, slope: -sampleSlope / x };
}

function gammaParts(a: number, x: number): GammaParts {
  if (!(a > 0 && x >= 0)) return { lower: Number.NaN, upper: Number.NaN, slope: Number.NaN };
  if (x === Number.POSITIVE_INFINITY) return { lower: 1, upper: 0, slope: 0 };
  if (x === 0 || a === Number.POSITIVE_INFINITY) return { lower: 0, upper: 1, slope: 0 };
  if (a > LARGE_SHAPE) return byExpansion(a, x);
  return x < a + 1 ? bySeries(a, x) : byFraction(a, x);
}

// At x = 0, TensorFlow gives 0 for these three whatever the shape is.
export const lowerGamma = (a: number, x: number): number => (x === 0 ? 0 : gammaParts(a, x).lower);

export function lowerGammaSlope(a: number, x: number): number {
  const slope = x === 0 ? 0 : gammaParts(a, x).slope;
  return slope === 0 || Number.isNaN(slope) ? slope : slope * gammaWeight(a, x);
}

/** How a gamma sample moves with the shape, while its quantile is held. */
export function gammaSampleSlope(a: number, x: number): number {
  const slope = x === 0 ? 0 : gammaParts(a, x).slope;
  return slope === 0 ? 0 : -slope * x;
}

export const upperGamma = (a: number, x: number): number => gammaParts(a, x).upper;

/** Converges quickly while `x` is below the mean. NaN if it does not converge. */
function betaFraction(a: number, b: number, x: number): number {
  let [fraction, forward, backward] = [1, 1, 0];
  const advance = (numerator: number): number => {
    backward = 1 / (1 + numerator * backward || Number.EPSILON ** 2);
    forward = 1 + numerator / forward || Number.EPSILON ** 2;
    return forward * backward;
  };
  for (let m = 0; m < MOST_STEPS; m++) {
    const odd = advance(-((a + m) / (a + 2 * m)) * ((a + b + m) / (a + 2 * m + 1)) * x);
    const even = advance(((m + 1) / (a + 2 * m + 1)) * ((b - m - 1) / (a + 2 * m + 2)) * x);
    fraction *= odd * even;
    if (hasConverged(odd) && hasConverged(even)) return fraction;
  }
  return Number.NaN;
}

export function incompleteBeta(a: number, b: number, x: number): number {
  if (!(a > 0 && b > 0 && x >= 0 && x <= 1)) return Number.NaN;
  if (x === 0 || x === 1) return x;
  // x^a (1 - x)^b / B(a, b), from gamma weights, whose large logarithms have already cancelled.
  const sum = a + b;
  const weight = gammaWeight(a, sum * x) * (gammaWeight(b, sum * (1 - x)) / gammaWeight(sum, sum));
  if (x < (a + 1) / (sum + 2)) return weight / a / betaFraction(a, b, x);
  return 1 - weight / b / betaFraction(b, a, 1 - x);
}
