// The discrete Fourier transform of any length in n log n, on interleaved float64 parts.
//
// A length with only small prime factors takes one Stockham pass for each, which leaves the result in order. Any
// other becomes a convolution of a power-of-two length (Bluestein).

/** A pass costs its radix for each element, and beyond this the three transforms of a convolution are cheaper. */
const LARGEST_RADIX = 31;
/** Cached plans hold at most this many numbers together: 32 MB. */
const MOST_CACHED_NUMBERS = 2 ** 22;

interface Plan {
  /** How many numbers it keeps alive. */
  readonly footprint: number;
  /** Transforms in place, forward. */
  run(data: Float64Array): void;
}

/** exp(-2πi turn(k) / period) for each k below `count`. Quarter turns are exact. */
function rootsOfUnity(count: number, period: number, turn: (k: number) => number = Number): Float64Array {
  const roots = new Float64Array(2 * count);
  for (let k = 0; k < count; k++) {
    const quarters = Math.round((4 * turn(k)) / period);
    const angle = (Math.PI * (4 * turn(k) - quarters * period)) / (2 * period);
    const cycle = [Math.cos(angle), 0 - Math.sin(angle), -Math.cos(angle), Math.sin(angle)];
    roots[2 * k] = cycle[quarters % 4];
    roots[2 * k + 1] = cycle[(quarters + 1) % 4];
  }
  return roots;
}

/** Stores (re + i im) times the complex number at `factors[factorAt]`. */
function storeProduct(
  to: Float64Array,
  at: number,
  re: number,
  im: number,
  factors: Float64Array,
  factorAt: number,
): void {
  to[at] = re * factors[factorAt] - im * factors[factorAt + 1];
  to[at + 1] = re * factors[factorAt + 1] + im * factors[factorAt];
}

// In a pass, `stride` is twice the product of the radices before it. Each run of `stride` numbers shares its twiddles.

function radix4Pass(from: Float64Array, to: Float64Array, stride: number, roots: Float64Array): void {
  const gap = from.length / 4;
  for (let run = 0; run < gap; run += stride) {
    for (let a = run; a < run + stride; a += 2) {
      const b = a + gap;
      const c = b + gap;
      const d = c + gap;
      const evenSumRe = from[a] + from[c];
      const evenSumIm = from[a + 1] + from[c + 1];
      const evenDiffRe = from[a] - from[c];
      const evenDiffIm = from[a + 1] - from[c + 1];
      const oddSumRe = from[b] + from[d];
      const oddSumIm = from[b + 1] + from[d + 1];
      const oddDiffRe = from[b] - from[d];
      const oddDiffIm = from[b + 1] - from[d + 1];
      const at = a + 3 * run;
      to[at] = evenSumRe + oddSumRe;
      to[at + 1] = evenSumIm + oddSumIm;
      storeProduct(to, at + stride, evenDiffRe + oddDiffIm, evenDiffIm - oddDiffRe, roots, run);
      storeProduct(to, at + 2 * stride, evenSumRe - oddSumRe, evenSumIm - oddSumIm, roots, 2 * run);
      storeProduct(to, at + 3 * stride, evenDiffRe - oddDiffIm, evenDiffIm + oddDiffRe, roots, 3 * run);
    }
  }
}

function anyRadixPass(from: Float64Array, to: Float64Array, stride: number, roots: Float64Array, radix: number): void {
  const { length } = from;
  const gap = length / radix;
  for (let run = 0; run < gap; run += stride) {
    for (let first = run; first < run + stride; first += 2) {
      for (let k = 0; k < radix; k++) {
        let re = from[first];
        let im = from[first + 1];
        for (let at = first + gap, root = 0; at < length; at += gap) {
          root += k * gap;
          if (root >= length) root -= length;
          re += from[at] * roots[root] - from[at + 1] * roots[root + 1];
          im += from[at] * roots[root + 1] + from[at + 1] * roots[root];
        }
        storeProduct(to, first + (radix - 1) * run + k * stride, re, im, roots, k * run);
      }
    }
  }
}

/** Undefined if a prime factor is too large. */
function radicesOf(length: number): number[] | undefined {
  const radices: number[] = [];
  let rest = length;
  for (; rest % 4 === 0; rest /= 4) radices.push(4);
  for (let radix = 2; radix <= LARGEST_RADIX; radix++) {
    for (; rest % radix === 0; rest /= radix) radices.push(radix);
  }
  return rest === 1 ? radices : undefined;
}

function stockhamPlan(length: number, radices: readonly number[]): Plan {
  const roots = rootsOfUnity(length, length);
  const scratch = new Float64Array(2 * length);
  const run = (data: Float64Array): void => {
    let from = data;
    let stride = 2;
    for (const radix of radices) {
      const to = from === data ? scratch : data;
      if (radix === 4) radix4Pass(from, to, stride, roots);
      else anyRadixPass(from, to, stride, roots, radix);
      from = to;
      stride *= radix;
    }
    if (from !== data) data.set(from);
  };
  return { footprint: 4 * length, run };
}

/** Multiplies the first elements of `from` by `factors`, conjugating them first if `sign` is -1. */
function multiply(to: Float64Array, from: Float64Array, factors: Float64Array, sign: 1 | -1): void {
  for (let at = 0; at < factors.length; at += 2) storeProduct(to, at, from[at], sign * from[at + 1], factors, at);
}

function bluesteinPlan(length: number): Plan {
  const padded = 2 ** Math.ceil(Math.log2(2 * length - 1));
  const inner = planFor(padded);
  const chirp = rootsOfUnity(length, 2 * length, (k) => Number(BigInt(k) ** 2n % BigInt(2 * length)));
  // The conjugate of the spectrum of the conjugate chirp, which is symmetric, with the inverse's scale.
  const filter = new Float64Array(2 * padded);
  for (let k = 0; k < length; k++) {
    const tap = [chirp[2 * k] / padded, chirp[2 * k + 1] / padded];
    filter.set(tap, 2 * k);
    filter.set(tap, 2 * ((padded - k) % padded));
  }
  inner.run(filter);
  const work = new Float64Array(2 * padded);
  const run = (data: Float64Array): void => {
    multiply(work.fill(0, data.length), data, chirp, 1);
    inner.run(work);
    // A forward transform between two conjugations is the inverse.
    multiply(work, work, filter, -1);
    inner.run(work);
    multiply(data, work, chirp, -1);
  };
  return { footprint: inner.footprint + 4 * padded + 2 * length, run };
}

/** The least recently used comes first. */
const plans = new Map<number, Plan>();
let cachedNumbers = 0;

function planFor(length: number): Plan {
  let plan = plans.get(length);
  if (!plan) {
    const radices = radicesOf(length);
    plan = radices ? stockhamPlan(length, radices) : bluesteinPlan(length);
    cachedNumbers += plan.footprint;
  }
  plans.delete(length);
  plans.set(length, plan);
  for (const [oldest, { footprint }] of plans) {
    if (cachedNumbers <= MOST_CACHED_NUMBERS) break;
    plans.delete(oldest);
    cachedNumbers -= footprint;
  }
  return plan;
}

/** A function that transforms a line of `length` complex numbers in place. The inverse divides by the length. */
export function lineTransform(length: number, inverse: boolean): (line: Float64Array) => void {
  const { run } = planFor(length);
  if (!inverse) return run;
  return (line) => {
    for (let at = 1; at < line.length; at += 2) line[at] = -line[at];
    run(line);
    for (let at = 0; at < line.length; at += 2) {
      line[at] /= length;
      line[at + 1] = (0 - line[at + 1]) / length;
    }
  };
}

/** Transforms, in place, along an axis of `length` whose neighbours lie `stride` complex numbers apart. */
export function transformAxis(data: Float64Array, length: number, stride: number, inverse: boolean): void {
  const transform = lineTransform(length, inverse);
  const line = new Float64Array(2 * length);
  const step = 2 * stride;
  for (let block = 0; block < data.length; block += length * step) {
    for (let first = block; first < block + step; first += 2) {
      for (let k = 0; k < length; k++) {
        line[2 * k] = data[first + k * step];
        line[2 * k + 1] = data[first + k * step + 1];
      }
      transform(line);
      for (let k = 0; k < length; k++) {
        data[first + k * step] = line[2 * k];
        data[first + k * step + 1] = line[2 * k + 1];
      }
    }
  }
}
