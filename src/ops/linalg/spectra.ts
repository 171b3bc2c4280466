// Eigenvalues of Hermitian matrices and singular values: a reduction to two real diagonals, then implicitly shifted QR
// sweeps (Golub and Van Loan, "Matrix Computations", 8.3 and 8.6). Vectors are kept as rows, conjugated.

import { range, times } from "../../core/arrays.ts";
import { invalidArgument } from "../../core/errors.ts";
import { Reflection, reduceToBidiagonal, reduceToHessenberg } from "./householder.ts";
import type { Matrix } from "./matrix.ts";
import { conjugated, divided, real } from "./scalar.ts";

/** Two or three are usual. */
const MOST_SWEEPS_PER_VALUE = 60;

/**
 * Sweeps the last unreduced block of a banded matrix until none is left.
 * `isSplit(k)` says whether rows k and k + 1 are no longer coupled.
 */
export function sweepUntilSplit(
  size: number,
  isSplit: (k: number) => boolean,
  sweep: (first: number, last: number, sweepsSoFar: number) => void,
): void {
  let sweeps = 0;
  for (let last = size - 1; last > 0; ) {
    let first = last;
    while (first > 0 && !isSplit(first - 1)) first--;
    if (first === last) last--;
    else if (sweeps < MOST_SWEEPS_PER_VALUE * size) sweep(first, last, sweeps++);
    else throw invalidArgument(`the decomposition did not converge in ${sweeps} sweeps.`);
  }
}

/** The rotation that takes (x, y) to (length, 0). */
function rotation(x: number, y: number): { cos: number; sin: number; length: number } {
  const length = Math.hypot(x, y);
  return length === 0 ? { cos: 1, sin: 0, length } : { cos: x / length, sin: y / length, length };
}

/** The eigenvalue of [[a, b], [b, c]] that is nearer to c. */
function wilkinsonShift(a: number, b: number, c: number): number {
  const half = (a - c) / 2;
  return b === 0 ? c : c - b * (b / (half + (half < 0 ? -1 : 1) * Math.hypot(half, b)));
}

/** A power of two near the largest element. Dividing by it is exact, and keeps squares from overflowing. */
function scaleOf(a: Matrix): number {
  return 2 ** Math.min(Math.floor(Math.log2(a.largestPart() || 1)), 1023);
}

/** In a scaled matrix, an element this small is far below the rounding errors. */
const NEGLIGIBLE = Number.EPSILON ** 2;

/** Zeroes an off-diagonal element that is lost beside its neighbours on the diagonal. */
function splitIfSmall(diagonal: readonly number[], beside: number[], k: number): boolean {
  const limit = Number.EPSILON * (Math.abs(diagonal[k]) + Math.abs(diagonal[k + 1])) + NEGLIGIBLE;
  if (Math.abs(beside[k]) <= limit) beside[k] = 0;
  return beside[k] === 0;
}

function sweepTridiagonal(d: number[], e: number[], first: number, last: number, vectors?: Matrix): void {
  let lead = d[first] - wilkinsonShift(d[last - 1], e[last - 1], d[last]);
  let bulge = e[first];
  for (let k = first; k < last; k++) {
    const { cos, sin, length } = rotation(lead, bulge);
    if (k > first) e[k - 1] = length;
    const mixed = (d[k + 1] - d[k]) * sin + 2 * cos * e[k];
    d[k] += sin * mixed;
    d[k + 1] -= sin * mixed;
    e[k] = cos * mixed - e[k];
    vectors?.rotateRows(k, k + 1, cos, sin);
    if (k + 1 === last) break;
    lead = e[k];
    bulge = sin * e[k + 1];
    e[k + 1] *= cos;
  }
}

/** Of the Hermitian matrix whose lower triangle is given. Values ascend, and vectors are columns. */
export function hermitianEigen(lower: Matrix, withVectors: boolean): { values: number[]; vectors?: Matrix } {
  const size = lower.rows;
  const a = lower.build(size, size, (row, column) => {
    if (row === column) return real(lower.get(row, row).re);
    return row > column ? lower.get(row, column) : conjugated(lower.get(column, row));
  });
  if (!Number.isFinite(a.largestPart())) throw invalidArgument("the input has a NaN or an infinity.");
  const scale = scaleOf(a);
  for (let row = 0; row < size; row++) a.divideRow(row, real(scale));
  const reflections = reduceToHessenberg(a);
  const diagonal = times(size, (at) => a.get(at, at).re);
  const beside = reflections.map(({ length }) => length);
  const vectors = withVectors ? Reflection.productRows(reflections, a, size, size) : undefined;
  sweepUntilSplit(
    size,
    (k) => splitIfSmall(diagonal, beside, k),
    (first, last) => sweepTridiagonal(diagonal, beside, first, last, vectors),
  );
  const order = range(0, size).sort((i, j) => diagonal[i] - diagonal[j]);
  return { values: order.map((at) => diagonal[at] * scale), vectors: vectors?.pickRows(order).adjoint() };
}

/** With a zero on the diagonal, rotates the element beside it along its row or column until it falls off at `end`. */
function chaseFromZero(d: number[], e: number[], zero: number, end: number, vectors?: Matrix): void {
  const step = Math.sign(end - zero);
  const besideOf = (k: number): number => (step > 0 ? k : k - 1);
  let stray = e[besideOf(zero)];
  d[zero] = 0;
  e[besideOf(zero)] = 0;
  for (let k = zero + step; ; k += step) {
    const { cos, sin, length } = rotation(d[k], stray);
    d[k] = length;
    vectors?.rotateRows(k, zero, cos, sin);
    if (k === end) return;
    stray = -sin * e[besideOf(k)];
    e[besideOf(k)] *= cos;
  }
}

function sweepBidiagonal(d: number[], e: number[], first: number, last: number, u?: Matrix, v?: Matrix): void {
  const zero = range(first, last + 1).find((k) => Math.abs(d[k]) <= Number.EPSILON);
  if (zero !== undefined) {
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
    v?.rotateRows(k, k + 1, right.cos, right.sin);
    u?.rotateRows(k, k + 1, left.cos, left.sin);
    if (k + 1 === last) break;
    lead = e[k];
    bulge = left.sin * e[k + 1];
    e[k + 1] *= left.cos;
  }
}

interface Svd {
  /** They descend. */
  readonly values: number[];
  /** The left vectors and the right ones, as columns, if they were asked for. */
  readonly vectors: readonly Matrix[];
}

/** Everything is NaN if an element is not finite. */
export function singularValues(input: Matrix, wanted: "none" | "thin" | "full"): Svd {
  const { rows, columns } = input;
  if (rows < columns) {
    const { values, vectors } = singularValues(input.adjoint(), wanted);
    return { values, vectors: vectors.toReversed() };
  }
  const leftCount = wanted === "full" ? rows : columns;
  if (!Number.isFinite(input.largestPart())) {
    const vectors = wanted === "none" ? [] : [input.zeros(rows, leftCount), input.zeros(columns, columns)];
    return { values: times(columns, () => Number.NaN), vectors: vectors.map((x) => x.fillWithNaN()) };
  }
  const scale = scaleOf(input);
  const a = input.build(rows, columns, (row, column) => divided(input.get(row, column), real(scale)));
  const { diagonal, above, left, right } = reduceToBidiagonal(a);
  const bases =
    wanted === "none"
      ? []
      : [Reflection.productRows(left, a, leftCount, rows), Reflection.productRows(right, a, columns, columns)];
  sweepUntilSplit(
    columns,
    (k) => splitIfSmall(diagonal, above, k),
    (first, last) => sweepBidiagonal(diagonal, above, first, last, bases.at(0), bases.at(1)),
  );
  for (const [k, value] of diagonal.entries()) if (value < 0) bases.at(0)?.divideRow(k, real(-1));
  const order = range(0, columns).sort((i, j) => Math.abs(diagonal[j]) - Math.abs(diagonal[i]));
  return {
    values: order.map((k) => Math.abs(diagonal[k]) * scale),
    vectors: bases.map((basis) => basis.pickRows([...order, ...range(columns, basis.rows)]).adjoint()),
  };
}
