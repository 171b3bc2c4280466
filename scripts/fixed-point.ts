// Real numbers as bigints with 384 bits after the point, and the functions that the polynomial fits approximate.

export type Fixed = bigint;

export const FRACTION_BITS = 384n;
export const ONE: Fixed = 1n << FRACTION_BITS;

const SCALE = Number(ONE);

export const fromNumber = (x: number): Fixed => BigInt(Math.round(x * SCALE));
export const toNumber = (x: Fixed): number => Number(x) / SCALE;
export const mul = (a: Fixed, b: Fixed): Fixed => (a * b) >> FRACTION_BITS;
export const div = (a: Fixed, b: Fixed): Fixed => (a << FRACTION_BITS) / b;

/** Sums terms until they vanish. `next` gives term `n` from the one before it. */
function series(first: Fixed, next: (term: Fixed, n: bigint) => Fixed): Fixed {
  let sum = 0n;
  for (let term = first, n = 1n; term > 4n || term < -4n; term = next(term, n++)) sum += term;
  return sum;
}

export function sqrt(x: Fixed): Fixed {
  let root = fromNumber(Math.sqrt(toNumber(x)));
  for (let step = 0; step < 4; step++) root = (root + div(x, root)) / 2n;
  return root;
}

export const exp = (x: Fixed): Fixed => series(ONE, (term, n) => mul(term, x) / n);

/** Newton's method on exp, which doubles the 50 correct bits of the first guess at each step. */
export function log(x: Fixed): Fixed {
  let guess = fromNumber(Math.log(toNumber(x)));
  for (let step = 0; step < 3; step++) guess += div(x, exp(guess)) - ONE;
  return guess;
}

export const sin = (x: Fixed): Fixed => series(x, (term, n) => -mul(mul(term, x), x) / (2n * n * (2n * n + 1n)));
export const cos = (x: Fixed): Fixed => series(ONE, (term, n) => -mul(mul(term, x), x) / (2n * n * (2n * n - 1n)));

/** Euler's series, which converges for every x. */
export function atan(x: Fixed): Fixed {
  const first = div(x, ONE + mul(x, x));
  const ratio = mul(first, x);
  return series(first, (term, n) => (mul(term, ratio) * 2n * n) / (2n * n + 1n));
}

/** π with any number of bits after the point, the last few of them wrong: 2 Σ n!/(2n+1)!!. */
export const piWithBits = (bits: bigint): bigint => series(2n << bits, (term, n) => (term * n) / (2n * n + 1n));

export const PI = piWithBits(FRACTION_BITS);
export const LN2 = log(2n * ONE);

const ROOT_PI = sqrt(PI);

/** exp(x²) erfc(x) for x ≥ 0: by the series of erf near 0, and by Laplace's continued fraction beyond. */
export function scaledErfc(x: Fixed): Fixed {
  if (x < 4n * ONE) {
    const square = mul(x, x);
    const sum = series(2n * x, (term, n) => (2n * mul(term, square)) / (2n * n + 1n));
    return exp(square) - div(sum, ROOT_PI);
  }
  let denominator = x;
  for (let n = 300n; n > 0n; n--) denominator = x + div((n * ONE) / 2n, denominator);
  return div(ONE, mul(ROOT_PI, denominator));
}

export const erfc = (x: Fixed): Fixed => div(scaledErfc(x), exp(mul(x, x)));
export const erf = (x: Fixed): Fixed => ONE - erfc(x);
