// The error function and its complement in float64, which JavaScript lacks.

const SERIES_LIMIT = 1.5;
const FRACTION_TERMS = 120;

/** erf(x) = 2x exp(-x²)/√π · Σ (2x²)ⁿ/(2n+1)!!. All terms are positive, so nothing cancels. */
function erfBySeries(x: number): number {
  let term = 1;
  let sum = 1;
  for (let n = 1; term > 1e-17 * sum; n++) {
    term *= (2 * x * x) / (2 * n + 1);
    sum += term;
  }
  return (2 / Math.sqrt(Math.PI)) * x * Math.exp(-x * x) * sum;
}

/** Laplace's continued fraction, for x from SERIES_LIMIT up. */
function erfcByFraction(x: number): number {
  let denominator = x;
  for (let n = FRACTION_TERMS; n > 0; n--) denominator = x + n / 2 / denominator;
  return Math.exp(-x * x) / (Math.sqrt(Math.PI) * denominator);
}

export function erf(x: number): number {
  return Math.abs(x) < SERIES_LIMIT ? erfBySeries(x) : Math.sign(x) * (1 - erfcByFraction(Math.abs(x)));
}

export function erfc(x: number): number {
  return x >= SERIES_LIMIT ? erfcByFraction(x) : 1 - erf(x);
}
