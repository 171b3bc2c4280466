// Householder reflections, and the reductions that are made of them (Golub and Van Loan, "Matrix Computations", 5.1).
// Signs follow LAPACK, as TensorFlow's do. The reductions overwrite the matrices that they are given.

import { times } from "../../core/arrays.ts";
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

function euclideanNorm(elements: readonly ComplexNumber[]): number {
  const sizes = elements.map(magnitude);
  const largest = sizes.reduce((most, size) => Math.max(most, size), 0);
  return largest === 0 ? 0 : largest * Math.sqrt(sizes.reduce((sum, size) => sum + (size / largest) ** 2, 0));
}

/** The unitary H = I - tau v v* that maps a vector, which starts at `start`, to a real multiple of its first axis. */
export class Reflection {
  /** That multiple. */
  readonly length: number;
  private readonly tau: ComplexNumber = ZERO;
  /** The conjugate of v, as a row. */
  private readonly normal: Matrix;

  constructor(
    kind: Matrix,
    private readonly start: number,
    [head, ...tail]: readonly ComplexNumber[],
  ) {
    this.normal = kind.zeros(1, start + 1 + tail.length);
    this.length = head.re;
    if (head.im === 0 && tail.every(isZero)) return;
    this.length = (head.re >= 0 ? -1 : 1) * Math.hypot(magnitude(head), euclideanNorm(tail));
    const difference = minus(head, real(this.length));
    this.tau = conjugated(divided(difference, real(-this.length)));
    this.normal.set(0, start, ONE);
    for (const [at, element] of tail.entries())
      this.normal.set(0, start + 1 + at, conjugated(divided(element, difference)));
  }

  /** Makes `a` into H a, with zeros in `column` below row `start`. Earlier columns must be zero from that row down. */
  static clearColumn(a: Matrix, column: number, start: number): Reflection {
    const below = times(a.rows - start, (at) => a.get(start + at, column));
    const reflection = new Reflection(a, start, below);
    reflection.applyOnLeft(a, column + 1);
    for (let row = start; row < a.rows; row++) a.set(row, column, row === start ? real(reflection.length) : ZERO);
    return reflection;
  }

  /** The first `count` rows of the product of the reflections, with the first of them on the right. */
  static productRows(reflections: readonly Reflection[], kind: Matrix, count: number, size: number): Matrix {
    const product = kind.identity(count, size);
    for (const reflection of reflections.toReversed()) {
      reflection.multiplyRows(product, reflection.start, reflection.tau);
    }
    return product;
  }

  private applyOnLeft(a: Matrix, firstColumn: number): void {
    if (isZero(this.tau)) return;
    const projection = a.zeros(1, a.columns);
    for (let row = this.start; row < a.rows; row++) projection.addRow(0, this.normal.get(0, row), a, row, firstColumn);
    for (let row = this.start; row < a.rows; row++) {
      a.addRow(row, negated(multiplied(this.tau, conjugated(this.normal.get(0, row)))), projection, 0, firstColumn);
    }
  }

  /** Makes `a` into a H*, from `firstRow` down. */
  applyAdjointOnRight(a: Matrix, firstRow: number): void {
    this.multiplyRows(a, firstRow, conjugated(this.tau));
  }

  private multiplyRows(a: Matrix, firstRow: number, tau: ComplexNumber): void {
    if (isZero(tau)) return;
    for (let row = firstRow; row < a.rows; row++) {
      a.addRow(row, negated(multiplied(tau, a.dotRows(row, this.normal, 0, this.start))), this.normal, 0, this.start);
    }
  }
}

export function factorQr(a: Matrix, full: boolean): [q: Matrix, r: Matrix] {
  const reflections = times(Math.min(a.rows, a.columns), (at) => Reflection.clearColumn(a, at, at));
  const kept = full ? a.rows : reflections.length;
  const r = a.build(kept, a.columns, (row, column) => a.get(row, column));
  return [Reflection.productRows(reflections, a, kept, a.rows).adjoint(), r];
}

/** Makes `a` into P a P*, which is zero below its first subdiagonal and real on it. The reflections multiply to P. */
export function reduceToHessenberg(a: Matrix): Reflection[] {
  return times(a.rows - 1, (column) => {
    const reflection = Reflection.clearColumn(a, column, column + 1);
    reflection.applyAdjointOnRight(a, 0);
    return reflection;
  });
}

interface Bidiagonal {
  readonly diagonal: number[];
  /** Element k is to the right of diagonal element k. */
  readonly above: number[];
  /** With L and R their products, L a R* is the bidiagonal matrix. */
  readonly left: Reflection[];
  readonly right: Reflection[];
}

/** `a` has no more columns than rows. */
export function reduceToBidiagonal(a: Matrix): Bidiagonal {
  const left: Reflection[] = [];
  const right: Reflection[] = [];
  for (let k = 0; k < a.columns; k++) {
    left.push(Reflection.clearColumn(a, k, k));
    if (k + 1 === a.columns) break;
    const restOfRow = times(a.columns - k - 1, (at) => conjugated(a.get(k, k + 1 + at)));
    right.push(new Reflection(a, k + 1, restOfRow));
    right[k].applyAdjointOnRight(a, k + 1);
  }
  return { diagonal: left.map(({ length }) => length), above: right.map(({ length }) => length), left, right };
}
