// The principal square root of a matrix, from that of its complex Schur form (Björck and Hammarling, 1983).

import { isComplex } from "../../core/dtype.ts";
import type { Task } from "../../core/task.ts";
import type { HostResult } from "../../runtime/host.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";
import { mapMatrices, newScalars, sizesOf } from "./batches.ts";
import type { Matrix } from "./matrix.ts";
import { forEachMatrix } from "./procedures/batch.ts";
import { normalize, Reflections, reduceToHessenberg, reflectionScratch } from "./procedures/householder.ts";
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
import { unreducedBlocks } from "./sweeps.ts";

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

/** Makes the Hessenberg matrix `t`, whose elements are about 1, into the triangular P t P*, and `basis` into P basis. */
function reduceToSchurForm(t: Matrix, basis: Matrix): void {
  const size = t.rows;
  const isSplit = (k: number): boolean => {
    const neighbours = magnitude(t.get(k, k)) + magnitude(t.get(k + 1, k + 1)) + Number.EPSILON;
    if (magnitude(t.get(k + 1, k)) <= Number.EPSILON * neighbours) t.set(k + 1, k, ZERO);
    return isZero(t.get(k + 1, k));
  };
  for (const { first, last, sweeps } of unreducedBlocks(size, isSplit)) {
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
  }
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

/** Of `scale` basis* t basis. It is all NaN if the scale is, or if the matrix is real and has a negative eigenvalue. */
function rootFrom(t: Matrix, basis: Matrix, scale: number, isReal: boolean): Matrix {
  if (Number.isNaN(scale)) return t.fillWithNaN();
  // The root of an even power of two is exact.
  const rootScale = 2 ** Math.floor(Math.log2(scale) / 2);
  for (let row = 0; row < t.rows; row++) t.divideRow(row, real(rootScale ** 2 / scale));
  reduceToSchurForm(t, basis);
  const noise = t.rows * Number.EPSILON * t.largestPart();
  const isNegative = ({ re, im }: ComplexNumber): boolean => re < -noise && Math.abs(im) < -re * REAL_AXIS_WIDTH;
  if (isReal && t.diagonal().some(isNegative)) return t.fillWithNaN();
  const root = basis.adjoint().times(triangularRoot(t, noise)).times(basis);
  return t.build(t.rows, t.rows, (row, column) => multiplied(root.get(row, column), real(rootScale)));
}

export function* squareRoots(call: HostCall, input: WorkArray): Task<HostResult[]> {
  const [size] = sizesOf(input);
  const newStack = (): WorkArray => call.newArray("complex128", input.shape);
  const reduced = [newStack(), newStack(), newScalars(call, input, "float64")];
  yield* forEachMatrix(call, {
    name: "Hessenberg",
    dtype: "complex128",
    inputs: [input],
    outputs: reduced,
    scratch: [[size, size], ...reflectionScratch(size, size - 1, size)],
    write({ inputs: [given], outputs: [t, basis, scale], scratch: [a, ...rest] }) {
      const reflections = new Reflections(rest, 1);
      a.copy(given);
      scale.set(0, 0, normalize(a));
      reduceToHessenberg(a, reflections, false);
      t.copy(a);
      t.rowsFrom(2).fill(0, "lower");
      reflections.undoAll(a);
      basis.copy(a.adjoint());
    },
  });
  return mapMatrices(reduced, call, (t, basis, { re: [scale] }) => [
    rootFrom(t, basis, scale, !isComplex(input.dtype)),
  ]);
}
