// The principal square root of a matrix, from that of its complex Schur form (Björck and Hammarling, 1983).

import { Reflection, reduceToHessenberg } from "./householder.ts";
import { Matrix } from "./matrix.ts";
import {
  type ComplexNumber,
  conjugated,
  divided,
  isZero,
  magnitude,
  minus,
  multiplied,
  negated,
  ONE,
  plus,
  principalRoot,
  real,
  ZERO,
} from "./scalar.ts";
import { sweepUntilSplit } from "./spectra.ts";

/** The unitary [[a, b], [-conj(b), conj(a)]]. */
type Rotation = readonly [a: ComplexNumber, b: ComplexNumber];

/** The rotation that zeroes `y` in (x, y). */
function rotationFor(x: ComplexNumber, y: ComplexNumber): Rotation {
  if (isZero(y)) return [ONE, ZERO];
  const length = real(Math.hypot(magnitude(x), magnitude(y)));
  return [conjugated(divided(x, length)), conjugated(divided(y, length))];
}

/** Rotates `count` pairs of elements that lie `distance` apart, starting at `first` and going on by `step`. */
function rotatePairs(
  { re, im }: Matrix,
  [a, b]: Rotation,
  first: number,
  distance: number,
  step: number,
  count: number,
): void {
  for (let x = first; x < first + count * step; x += step) {
    const y = x + distance;
    const xRe = re[x];
    const xIm = im[x];
    re[x] = a.re * xRe - a.im * xIm + b.re * re[y] - b.im * im[y];
    im[x] = a.re * xIm + a.im * xRe + b.re * im[y] + b.im * re[y];
    const yRe = re[y];
    re[y] = a.re * yRe + a.im * im[y] - b.re * xRe - b.im * xIm;
    im[y] = a.re * im[y] - a.im * yRe - b.re * xIm + b.im * xRe;
  }
}

/** The eigenvalue of the 2 by 2 block that ends at `last` which is nearer to its last element. */
function trailingEigenvalue(t: Matrix, last: number): ComplexNumber {
  const corner = t.get(last, last);
  const half = divided(minus(t.get(last - 1, last - 1), corner), real(2));
  const coupling = multiplied(t.get(last - 1, last), t.get(last, last - 1));
  const root = principalRoot(plus(multiplied(half, half), coupling));
  const [sum, difference] = [plus(half, root), minus(half, root)];
  const larger = magnitude(sum) > magnitude(difference) ? sum : difference;
  return isZero(larger) ? corner : minus(corner, divided(coupling, larger));
}

/** Shifts can cycle, as they do for a permutation matrix, so every so many sweeps use another. */
const SWEEPS_PER_ODD_SHIFT = 10;

/** Makes `t` into the upper triangular P t P*, and returns the unitary P. Its elements are at most about 1. */
function reduceToSchurForm(t: Matrix): Matrix {
  const size = t.rows;
  const basis = Reflection.productRows(reduceToHessenberg(t), t, size, size);
  const isSplit = (k: number): boolean => {
    const neighbours = magnitude(t.get(k, k)) + magnitude(t.get(k + 1, k + 1)) + Number.EPSILON;
    if (magnitude(t.get(k + 1, k)) <= Number.EPSILON * neighbours) t.set(k + 1, k, ZERO);
    return isZero(t.get(k + 1, k));
  };
  sweepUntilSplit(size, isSplit, (first, last, sweeps) => {
    const isOdd = (sweeps + 1) % SWEEPS_PER_ODD_SHIFT === 0;
    const shift = isOdd ? plus(t.get(last, last), t.get(last, last - 1)) : trailingEigenvalue(t, last);
    for (let k = first; k < last; k++) {
      const column = Math.max(k - 1, first);
      const lead = k === first ? minus(t.get(k, k), shift) : t.get(k, column);
      const [a, b] = rotationFor(lead, t.get(k + 1, column));
      rotatePairs(t, [a, b], k * size + column, size, 1, size - column);
      if (k > first) t.set(k + 1, column, ZERO);
      rotatePairs(t, [conjugated(a), conjugated(b)], k, 1, size, Math.min(k + 2, last) + 1);
      rotatePairs(basis, [a, b], k * size, size, 1, size);
    }
  });
  return basis;
}

/** `noise` is the size of the rounding errors in `t`. Between two zero eigenvalues, those would become infinite. */
function triangularRoot(t: Matrix, noise: number): Matrix {
  const root = t.zeros(t.rows, t.rows);
  for (let row = t.rows - 1; row >= 0; row--) {
    root.set(row, row, principalRoot(t.get(row, row)));
    for (let column = row + 1; column < t.rows; column++) {
      const rest = t.get(row, column);
      const roots = plus(root.get(row, row), root.get(column, column));
      const element = isZero(roots) && magnitude(rest) <= noise ? ZERO : divided(rest, roots);
      root.set(row, column, element);
      t.addRow(row, negated(element), root, column, column + 1);
    }
  }
  return root;
}

/** A real matrix's eigenvalue that is nearer than this to the real axis, for its size, is taken to lie on it. */
const REAL_AXIS_WIDTH = Math.sqrt(Number.EPSILON);

/** All NaN if an element is not finite, or if the matrix is real and has a negative eigenvalue. */
export function squareRoot(a: Matrix): Matrix {
  const size = a.rows;
  const rootScale = 2 ** Math.min(Math.floor(Math.log2(a.largestPart() || 1) / 2), 511);
  if (!Number.isFinite(a.largestPart())) return a.fillWithNaN();
  const t = new Matrix(0, 0, true).build(size, size, (row, column) =>
    divided(a.get(row, column), real(rootScale ** 2)),
  );
  const basis = reduceToSchurForm(t);
  const noise = size * Number.EPSILON * t.largestPart();
  const isNegative = ({ re, im }: ComplexNumber): boolean => re < -noise && Math.abs(im) < -re * REAL_AXIS_WIDTH;
  if (!a.isComplex && t.diagonal().some(isNegative)) return a.fillWithNaN();
  const root = basis.adjoint().times(triangularRoot(t, noise)).times(basis);
  return a.build(size, size, (row, column) => multiplied(root.get(row, column), real(rootScale)));
}
