// A dense float64 matrix, real or complex, for the routines that are not procedures. The row operations here
// are their only code that tells the two apart. Matrices that meet in an operation are both real or both complex.

import { times } from "../../core/arrays.ts";
import { type ComplexNumber, divided } from "./scalar.ts";

const NO_PARTS = new Float64Array(0);

function addMultiple(
  to: Float64Array,
  at: number,
  factor: number,
  from: Float64Array,
  fromAt: number,
  count: number,
): void {
  for (let k = 0; k < count; k++) to[at + k] += factor * from[fromAt + k];
}

export class Matrix {
  /** Row-major parts. `im` is empty if the matrix is real. */
  readonly re: Float64Array;
  readonly im: Float64Array;

  constructor(
    readonly rows: number,
    readonly columns: number,
    readonly isComplex: boolean,
  ) {
    this.re = new Float64Array(rows * columns);
    this.im = isComplex ? new Float64Array(rows * columns) : NO_PARTS;
  }

  /** A matrix of the same kind, from its elements. */
  build(rows: number, columns: number, element: (row: number, column: number) => ComplexNumber): Matrix {
    const result = this.zeros(rows, columns);
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) result.set(row, column, element(row, column));
    }
    return result;
  }

  zeros(rows: number, columns: number): Matrix {
    return new Matrix(rows, columns, this.isComplex);
  }

  get(row: number, column: number): ComplexNumber {
    const at = row * this.columns + column;
    return { re: this.re[at], im: this.isComplex ? this.im[at] : 0 };
  }

  set(row: number, column: number, value: ComplexNumber): void {
    const at = row * this.columns + column;
    this.re[at] = value.re;
    if (this.isComplex) this.im[at] = value.im;
  }

  /** Of a square matrix. */
  diagonal(): ComplexNumber[] {
    return times(this.rows, (at) => this.get(at, at));
  }

  fillWithNaN(): Matrix {
    this.re.fill(Number.NaN);
    this.im.fill(Number.NaN);
    return this;
  }

  /** The greatest size of a part: NaN or infinite if any part is. */
  largestPart(): number {
    const larger = (most: number, part: number): number => Math.max(most, Math.abs(part));
    return this.im.reduce(larger, this.re.reduce(larger, 0));
  }

  /** The conjugate transpose. */
  adjoint(): Matrix {
    const { rows, columns } = this;
    const result = this.zeros(columns, rows);
    for (let row = 0; row < rows; row++) {
      for (let column = 0; column < columns; column++) {
        result.re[column * rows + row] = this.re[row * columns + column];
        if (this.isComplex) result.im[column * rows + row] = 0 - this.im[row * columns + column];
      }
    }
    return result;
  }

  times(other: Matrix): Matrix {
    const result = this.zeros(this.rows, other.columns);
    for (let row = 0; row < this.rows; row++) {
      for (let k = 0; k < this.columns; k++) result.addRow(row, this.get(row, k), other, k);
    }
    return result;
  }

  /** Adds a multiple of a row of `source`, from column `start` on. */
  addRow(row: number, factor: ComplexNumber, source: Matrix, sourceRow: number, start = 0): void {
    const at = row * this.columns + start;
    const sourceAt = sourceRow * source.columns + start;
    const count = this.columns - start;
    addMultiple(this.re, at, factor.re, source.re, sourceAt, count);
    if (!this.isComplex) return;
    addMultiple(this.im, at, factor.re, source.im, sourceAt, count);
    addMultiple(this.re, at, -factor.im, source.im, sourceAt, count);
    addMultiple(this.im, at, factor.im, source.re, sourceAt, count);
  }

  divideRow(row: number, divisor: ComplexNumber): void {
    for (let column = 0; column < this.columns; column++)
      this.set(row, column, divided(this.get(row, column), divisor));
  }

  swapRows(first: number, second: number): void {
    for (let column = 0; column < this.columns; column++) {
      const element = this.get(first, column);
      this.set(first, column, this.get(second, column));
      this.set(second, column, element);
    }
  }
}
