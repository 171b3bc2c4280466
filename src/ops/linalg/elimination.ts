// Factorisations and solvers that work by elimination. They overwrite the matrices that they are given.

import { range } from "../../core/arrays.ts";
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
  ONE,
  real,
  ZERO,
} from "./scalar.ts";

export interface Triangle {
  readonly lower: boolean;
  /** How many diagonals, the main one included, may be other than zero. By default, all. */
  readonly bands?: number;
  element(row: number, column: number): ComplexNumber;
}

export function triangleOf(a: Matrix, lower: boolean): Triangle {
  return { lower, element: (row, column) => a.get(row, column) };
}

/** Turns `x` from the right-hand sides into the solution. */
function substitute({ lower, element, bands = Number.POSITIVE_INFINITY }: Triangle, x: Matrix): Matrix {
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

export interface Lu {
  /** The upper factor, and below the diagonal the lower one, whose own diagonal is all ones. */
  readonly factors: Matrix;
  /** For each row of their product, the row of the input that it equals. */
  readonly order: number[];
  readonly swaps: number;
}

/** With partial pivoting. A singular matrix leaves a zero on the diagonal. */
export function factorLu(a: Matrix): Lu {
  const order = range(0, a.rows);
  let swaps = 0;
  for (let k = 0; k < a.rows; k++) {
    let best = k;
    for (let row = k + 1; row < a.rows; row++) {
      if (magnitude(a.get(row, k)) > magnitude(a.get(best, k))) best = row;
    }
    if (best !== k) {
      a.swapRows(k, best);
      [order[k], order[best]] = [order[best], order[k]];
      swaps++;
    }
    const pivot = a.get(k, k);
    for (let row = k + 1; row < a.rows; row++) {
      const multiplier = isZero(pivot) ? a.get(row, k) : divided(a.get(row, k), pivot);
      a.set(row, k, multiplier);
      a.addRow(row, negated(multiplier), a, k, k + 1);
    }
  }
  return { factors: a, order, swaps };
}

export function solveLu({ factors, order }: Lu, rhs: Matrix): Matrix {
  const unitLower: Triangle = {
    lower: true,
    element: (row, column) => (row === column ? ONE : factors.get(row, column)),
  };
  return substitute(triangleOf(factors, false), substitute(unitLower, rhs.pickRows(order)));
}

/** The numbers whose product is the determinant. */
export function determinantFactors(a: Matrix): ComplexNumber[] {
  const { factors, swaps } = factorLu(a);
  return [real(swaps % 2 ? -1 : 1), ...factors.diagonal()];
}

/** The lower factor of the Hermitian matrix whose lower triangle `a` has, or undefined if it is not positive definite. */
export function factorCholesky(a: Matrix): Matrix | undefined {
  const factor = a.zeros(a.rows, a.rows);
  for (let row = 0; row < a.rows; row++) {
    for (let column = 0; column <= row; column++) {
      const rest = minus(a.get(row, column), factor.dotRows(row, factor, column, 0, column));
      if (column === row && rest.re <= 0) return undefined;
      factor.set(row, column, column < row ? divided(rest, factor.get(column, column)) : real(Math.sqrt(rest.re)));
    }
  }
  return factor;
}

export function solveCholesky(factor: Matrix, rhs: Matrix): Matrix {
  const lower = triangleOf(factor, true);
  return solveTriangle(lower, true, substitute(lower, rhs));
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
