// Implicitly shifted QR sweeps over two real diagonals (Golub and Van Loan, "Matrix Computations", 8.3 and 8.6). The
// elements are at most about the size of the matrix, so their squares do not overflow.

import { invalidArgument } from "../../core/errors.ts";

/** Hears of each rotation of two rows x and y of a basis to cos x + sin y and cos y - sin x. */
export interface RotatedBasis {
  rotate(first: number, second: number, cos: number, sin: number): void;
}

/** Two or three are usual. */
const MOST_SWEEPS_PER_VALUE = 60;

/**
 * Gives the last unreduced block of a banded matrix, for the caller to sweep, until none is left.
 * `isSplit(k)` says whether rows k and k + 1 are no longer coupled.
 */
export function* unreducedBlocks(
  size: number,
  isSplit: (k: number) => boolean,
): Generator<{ first: number; last: number; sweeps: number }> {
  let sweeps = 0;
  for (let last = size - 1; last > 0; ) {
    let first = last;
    while (first > 0 && !isSplit(first - 1)) first--;
    if (first === last) last--;
    else if (sweeps < MOST_SWEEPS_PER_VALUE * size) yield { first, last, sweeps: sweeps++ };
    else throw invalidArgument(`the decomposition did not converge in ${sweeps} sweeps.`);
  }
}

/** Below this, squares lose digits. */
const SHORTEST_PLAIN_LENGTH = 1e-140;

/** The rotation that takes (x, y) to (length, 0). */
function rotation(x: number, y: number): { cos: number; sin: number; length: number } {
  const plain = Math.sqrt(x * x + y * y);
  // Math.hypot takes several times as long as a whole step.
  const length = plain > SHORTEST_PLAIN_LENGTH ? plain : Math.hypot(x, y);
  return { cos: length === 0 ? 1 : x / length, sin: length === 0 ? 0 : y / length, length };
}

/** The eigenvalue of [[a, b], [b, c]] that is nearer to c. */
function wilkinsonShift(a: number, b: number, c: number): number {
  const half = (a - c) / 2;
  return b === 0 ? c : c - b * (b / (half + (half < 0 ? -1 : 1) * rotation(half, b).length));
}

/** In a scaled matrix, an element this small is far below the rounding errors. */
const NEGLIGIBLE = Number.EPSILON ** 2;

/** Zeroes an off-diagonal element that is lost beside its neighbours on the diagonal. */
export function splitIfSmall(diagonal: Float64Array, beside: Float64Array, k: number, epsilon: number): boolean {
  const limit = epsilon * (Math.abs(diagonal[k]) + Math.abs(diagonal[k + 1])) + NEGLIGIBLE;
  if (Math.abs(beside[k]) <= limit) beside[k] = 0;
  return beside[k] === 0;
}

export function sweepTridiagonal(
  d: Float64Array,
  e: Float64Array,
  first: number,
  last: number,
  vectors?: RotatedBasis,
): void {
  let lead = d[first] - wilkinsonShift(d[last - 1], e[last - 1], d[last]);
  let bulge = e[first];
  for (let k = first; k < last; k++) {
    const { cos, sin, length } = rotation(lead, bulge);
    if (k > first) e[k - 1] = length;
    const mixed = (d[k + 1] - d[k]) * sin + 2 * cos * e[k];
    d[k] += sin * mixed;
    d[k + 1] -= sin * mixed;
    e[k] = cos * mixed - e[k];
    vectors?.rotate(k, k + 1, cos, sin);
    if (k + 1 === last) break;
    lead = e[k];
    bulge = sin * e[k + 1];
    e[k + 1] *= cos;
  }
}

/** With a zero on the diagonal, rotates the element beside it along its row or column until it falls off at `end`. */
function chaseFromZero(d: Float64Array, e: Float64Array, zero: number, end: number, vectors?: RotatedBasis): void {
  const step = Math.sign(end - zero);
  const besideOf = (k: number): number => (step > 0 ? k : k - 1);
  let stray = e[besideOf(zero)];
  d[zero] = 0;
  e[besideOf(zero)] = 0;
  for (let k = zero + step; ; k += step) {
    const { cos, sin, length } = rotation(d[k], stray);
    d[k] = length;
    vectors?.rotate(k, zero, cos, sin);
    if (k === end) return;
    stray = -sin * e[besideOf(k)];
    e[besideOf(k)] *= cos;
  }
}

export function sweepBidiagonal(
  d: Float64Array,
  e: Float64Array,
  first: number,
  last: number,
  u?: RotatedBasis,
  v?: RotatedBasis,
): void {
  for (let zero = first; zero <= last; zero++) {
    if (Math.abs(d[zero]) > Number.EPSILON) continue;
    if (zero < last) chaseFromZero(d, e, zero, last, u);
    else chaseFromZero(d, e, zero, first, v);
    return;
  }
  const corner = d[last - 1] ** 2 + (last - 1 > first ? e[last - 2] ** 2 : 0);
  let lead = d[first] ** 2 - wilkinsonShift(corner, d[last - 1] * e[last - 1], d[last] ** 2 + e[last - 1] ** 2);
  let bulge = d[first] * e[first];
  for (let k = first; k < last; k++) {
    const right = rotation(lead, bulge);
    if (k > first) e[k - 1] = right.length;
    const left = rotation(right.cos * d[k] + right.sin * e[k], right.sin * d[k + 1]);
    const [above, next] = [right.cos * e[k] - right.sin * d[k], right.cos * d[k + 1]];
    d[k] = left.length;
    e[k] = left.cos * above + left.sin * next;
    d[k + 1] = left.cos * next - left.sin * above;
    v?.rotate(k, k + 1, right.cos, right.sin);
    u?.rotate(k, k + 1, left.cos, left.sin);
    if (k + 1 === last) break;
    lead = e[k];
    bulge = left.sin * e[k + 1];
    e[k + 1] *= left.cos;
  }
}
