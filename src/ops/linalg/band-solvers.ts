// Solvers for matrices of a few diagonals. They overwrite the matrices that they are given.

import type { Matrix } from "./matrix.ts";
import {
  type ComplexNumber,
  conjugated,
  divided,
  isZero,
  magnitude,
  minus,
  multiplied,
  negated,
  real,
  ZERO,
} from "./scalar.ts";

export interface Triangle {
  readonly lower: boolean;
  /** How many diagonals, the main one included, may be other than zero. */
  readonly bands: number;
  element(row: number, column: number): ComplexNumber;
}

/** Turns `x` from the right-hand sides into the solution. */
function substitute({ lower, element, bands }: Triangle, x: Matrix): Matrix {
  for (let step = 0; step < x.rows; step++) {
    const row = lower ? step : x.rows - 1 - step;
    for (let distance = Math.min(step, bands - 1); distance > 0; distance--) {
      const solved = lower ? row - distance : row + distance;
      x.addRow(row, negated(element(row, solved)), x, solved);
    }
    x.divideRow(row, element(row, row));
  }
  return x;
}

/** As `substitute`, with the triangle or with its conjugate transpose. */
export function solveTriangle(triangle: Triangle, adjoint: boolean, x: Matrix): Matrix {
  if (!adjoint) return substitute(triangle, x);
  const { lower, bands, element } = triangle;
  return substitute({ lower: !lower, bands, element: (row, column) => conjugated(element(column, row)) }, x);
}

/**
 * The rows of `diagonals` are the upper, main and lower diagonal, each element under the number of its row.
 * A pivot smaller than `leastPivot` is moved away from zero by that much. A singular matrix gives NaN.
 */
export function solveTridiagonal(diagonals: Matrix, x: Matrix, pivoting: boolean, leastPivot: number): Matrix {
  const size = x.rows;
  const rowOf = (row: number): ComplexNumber[] =>
    row < size ? [diagonals.get(2, row), diagonals.get(1, row), row + 1 < size ? diagonals.get(0, row) : ZERO] : [];
  // Each row of the upper factor, from its diagonal on. Swapping rows adds a third diagonal.
  const upper = x.zeros(size, 3);
  let current = [...rowOf(0).slice(1), ZERO];
  for (let row = 0; row < size; row++) {
    let next = rowOf(row + 1);
    if (pivoting && next.length > 0 && magnitude(next[0]) > magnitude(current[0])) {
      [current, next] = [next, current];
      x.swapRows(row, row + 1);
    }
    if (magnitude(current[0]) < leastPivot) {
      current[0] = minus(current[0], real(current[0].re < 0 ? leastPivot : -leastPivot));
    }
    if (isZero(current[0])) return x.fillWithNaN();
    for (const [band, element] of current.entries()) upper.set(row, band, element);
    if (next.length === 0) break;
    const multiplier = divided(next[0], current[0]);
    x.addRow(row + 1, negated(multiplier), x, row);
    current = [
      minus(next[1], multiplied(multiplier, current[1])),
      minus(next[2], multiplied(multiplier, current[2])),
      ZERO,
    ];
  }
  return substitute({ lower: false, bands: 3, element: (row, column) => upper.get(row, column - row) }, x);
}
