// Rejection samplers. They consume a Philox stream in TensorFlow's order, so that a seed gives TensorFlow's numbers.

import { product, range, times } from "../../core/arrays.ts";
import { type Philox, Variates } from "./philox.ts";

/** Hands out numbers that are made two at a time, the second one first. */
class ReversedPairs {
  private spare: number | undefined = undefined;

  constructor(private readonly make: () => number) {}

  clear(): void {
    this.spare = undefined;
  }

  next(): number {
    const { spare } = this;
    this.spare = spare === undefined ? this.make() : undefined;
    return spare ?? this.make();
  }
}

/** The float64 numbers for the attempts at one sample. Each sample starts at a block of its own. */
export class Attempts {
  private readonly variates: Variates;
  readonly uniforms = new ReversedPairs(() => this.variates.uniform());
  readonly normals = new ReversedPairs(() => this.variates.normal());

  constructor(generator: Philox) {
    this.variates = new Variates(generator, true);
  }

  begin(sampleNumber: number, blocksPerSample = 256): void {
    this.variates.seek(sampleNumber * blocksPerSample);
    this.uniforms.clear();
    this.normals.clear();
  }
}

/** Marsaglia and Tsang, "A simple method for generating gamma variables", 2000. */
export function sampleGamma(attempts: Attempts, sampleNumber: number, alpha: number): number {
  const { uniforms, normals } = attempts;
  attempts.begin(sampleNumber);
  if (alpha === 1) return -Math.log1p(-uniforms.next());
  // Below 1, a sample for alpha + 1 is scaled down.
  const d = alpha < 1 ? alpha + 2 / 3 : alpha - 1 / 3;
  const c = 1 / 3 / Math.sqrt(d);
  for (;;) {
    const x = normals.next();
    if (1 + c * x <= 0) continue;
    const v = (1 + c * x) ** 3;
    const u = uniforms.next();
    if (u < 1 - 0.0331 * x ** 4 || Math.log(u) < 0.5 * x * x + d * (1 - v + Math.log(v))) {
      return alpha < 1 ? d * v * uniforms.next() ** (1 / alpha) : d * v;
    }
  }
}

/** Stirling's approximation of log(k!). */
const stirling = (k: number): number => (k + 0.5) * Math.log(k + 1) - (k + 1) + 0.5 * Math.log(2 * Math.PI);
const SMALL_STIRLING_ERRORS = times(10, (k) => Math.log(product(range(1, k + 1))) - stirling(k));

function stirlingError(k: number): number {
  if (k <= 9) return SMALL_STIRLING_ERRORS[Math.trunc(k)];
  const next = k + 1;
  return 1 / (12 * next) - 1 / (360 * next ** 3) + 1 / (1260 * next ** 5);
}

/** Below this mean, counting events one by one beats transformed rejection. */
const LEAST_REJECTION_MEAN = 10;

/** Hörmann, "The transformed rejection method for generating Poisson random variables", 1993. */
function poissonByRejection({ uniforms }: Attempts, rate: number): number {
  const b = 0.931 + 2.53 * Math.sqrt(rate);
  const a = -0.059 + 0.02483 * b;
  const hatHeight = 1.1239 + 1.1328 / (b - 3.4);
  const squeeze = 0.9277 - 3.6224 / (b - 2);
  for (;;) {
    const u = uniforms.next() - 0.5;
    const v = uniforms.next();
    const margin = 0.5 - Math.abs(u);
    const k = Math.floor(((2 * a) / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= squeeze) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    const logProbability = k * Math.log(rate) - rate - stirling(k) - stirlingError(k);
    if (Math.log((v * hatHeight) / (a / margin ** 2 + b)) <= logProbability) return k;
  }
}

export function samplePoisson(attempts: Attempts, sampleNumber: number, rate: number): number {
  if (!(rate < Number.POSITIVE_INFINITY)) return rate;
  attempts.begin(sampleNumber);
  if (rate >= LEAST_REJECTION_MEAN) return poissonByRejection(attempts, rate);
  const limit = Math.exp(-rate);
  let events = 0;
  for (let left = attempts.uniforms.next(); left > limit; left *= attempts.uniforms.next()) events++;
  return events;
}

/** Hörmann, "The generation of binomial random variates", 1993. `p` is at most a half. */
function binomialByRejection({ uniforms }: Attempts, n: number, p: number): number {
  const deviation = Math.sqrt(n * p * (1 - p));
  const b = 1.15 + 2.53 * deviation;
  const a = -0.0873 + 0.0248 * b + 0.01 * p;
  const hatHeight = (2.83 + 5.1 / b) * deviation;
  const odds = p / (1 - p);
  const mode = Math.floor((n + 1) * p);
  const logRatioToMode = (k: number): number =>
    (mode + 0.5) * Math.log((mode + 1) / (odds * (n - mode + 1))) +
    (n + 1) * Math.log((n - mode + 1) / (n - k + 1)) +
    (k + 0.5) * Math.log((odds * (n - k + 1)) / (k + 1)) +
    (stirlingError(mode) + stirlingError(n - mode) - stirlingError(k) - stirlingError(n - k));
  for (;;) {
    const u = uniforms.next() - 0.5;
    const v = uniforms.next();
    const margin = 0.5 - Math.abs(u);
    const k = Math.floor(((2 * a) / margin + b) * u + (n * p + 0.5));
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    if (k >= 0 && k <= n && Math.log((v * hatHeight) / (a / margin ** 2 + b)) <= logRatioToMode(k)) return k;
  }
}

/** Adds up the geometric waits for each success until the trials run out. */
function binomialByWaiting({ uniforms }: Attempts, n: number, p: number): number {
  let trials = 0;
  for (let successes = 0; ; successes++) {
    trials += Math.ceil(Math.log(uniforms.next()) / Math.log1p(-p));
    if (trials > n) return successes;
  }
}

/** The blocks that TensorFlow sets aside for a binomial sample with a small mean. */
const BLOCKS_FOR_WAITING = 42;

/** `round` rounds to the precision of the parameters, in which TensorFlow picks the method. */
export function sampleBinomial(
  attempts: Attempts,
  sampleNumber: number,
  n: number,
  p: number,
  round: (x: number) => number,
): number {
  if (n <= 0 || p <= 0) return 0;
  if (p >= 1) return n;
  if (!Number.isFinite(n * p)) return n * p;
  if (p > 0.5) return n - sampleBinomial(attempts, sampleNumber, n, 1 - p, round);
  const isLarge = round(n * p) >= LEAST_REJECTION_MEAN;
  attempts.begin(sampleNumber, isLarge ? undefined : BLOCKS_FOR_WAITING);
  return (isLarge ? binomialByRejection : binomialByWaiting)(attempts, n, p);
}

/** With a bound this far out on one side of 0 and none on the other, plain normal numbers are accepted often enough. */
const WIDE_BOUND = 1.3;

/**
 * A function that makes one attempt at a standard normal number in [low, high], and gives NaN if it is rejected
 * (Robert, "Simulation of truncated normal variables", 1995). `high` is not negative.
 */
export function truncatedNormalAttempt(variates: Variates, low: number, high: number): () => number {
  const keepIf = (accepted: boolean, z: number): number => (accepted ? z : Number.NaN);
  if ((low < -WIDE_BOUND && high >= 0) || (high > WIDE_BOUND && low <= 0)) {
    return () => {
      const z = variates.normal();
      return keepIf(z >= low && z <= high, z);
    };
  }
  const root = Math.hypot(low, 2);
  const widestUniform = (2 * Math.exp(0.5 + (low * (low - root)) / 4)) / (low + root);
  if (high - low < widestUniform) {
    // A block of proposals comes before the block that judges them.
    let proposals: number[] = [];
    return () => {
      if (proposals.length === 0) proposals = times(variates.perBlock, () => low + variates.uniform() * (high - low));
      const [z] = proposals.splice(0, 1);
      return keepIf(variates.uniform() <= Math.exp((Math.max(low, 0) ** 2 - z * z) / 2), z);
    };
  }
  const rate = (low + root) / 2;
  return () => {
    const z = low - Math.log(variates.uniform()) / rate;
    return keepIf(variates.uniform() <= Math.exp(-((z - rate) ** 2) / 2) && z < high, z);
  };
}
