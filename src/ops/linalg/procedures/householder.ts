// Householder reflections, and the reductions that are made of them (Golub and Van Loan, "Matrix Computations", 5.1).
// Signs follow LAPACK, as TensorFlow's do. The reductions overwrite scratch matrices.

import type { Int, IntLike } from "../../../compiler/procedure/int.ts";
import type { Vec } from "../../../compiler/procedure/vec.ts";
import type { IntRange } from "../../../compiler/procedure/writer.ts";
import type { Shape } from "../../../core/shape.ts";
import { added, dotRows, eliminateRows, multiplyInto, PANEL, totalsOver } from "./products.ts";
import type { MatrixView } from "./view.ts";

/** Combines a measure of the elements in some columns of a scratch matrix. Measures are real, and not negative. */
function combineAll(
  a: MatrixView,
  columns: IntRange,
  measure: (elements: Vec) => Vec,
  combine: (first: Vec, second: Vec) => Vec,
): Vec {
  const { p } = a;
  const whole = p.mutable(0);
  p.loop([0, a.rows], (row) => {
    const sofar = p.mutable(0);
    const [ofRow] = totalsOver(p, columns, [sofar], combine, (elementsOf) =>
      sofar.set(combine(sofar, measure(elementsOf(a, row)))),
    );
    whole.set(combine(whole, ofRow));
  });
  return whole;
}

const sumOver = (a: MatrixView, columns: IntRange, measure: (elements: Vec) => Vec): Vec =>
  combineAll(a, columns, measure, added);

/** A power of two near the largest element. Dividing by it is exact, and keeps squares in range. */
function scaleOf(a: MatrixView, columns: IntRange): Vec {
  const largest = combineAll(
    a,
    columns,
    (elements) => elements.largestPart(),
    (first, second) => first.max(second),
  );
  return largest.powerOfTwo().unlessZero(1);
}

/** Divides a scratch matrix by a number that brings its largest element near 1, and returns that; or NaN, if one is not finite. */
export function normalize(a: MatrixView): Vec {
  const columns = [0, a.columns] as const;
  const scale = scaleOf(a, columns).add(sumOver(a, columns, (elements) => elements.mul(0).squaredAbs()));
  a.p.loop([0, a.rows], (row) => a.changeRow(row, columns, (elements) => elements.div(scale)));
  return scale;
}

/** The scratch matrices of a `Reflections` of vectors of a length, that meet matrices of up to so many columns. */
export function reflectionScratch(length: number, count: number, columns: number): Shape[] {
  const panel = Math.min(PANEL, count);
  return [
    [length, count],
    [1, count],
    [1, length],
    [Math.max(panel, 1), Math.max(columns, 1)],
    [panel, panel],
  ];
}

/** A list of unitary matrices H = I - tau v v*, each of which maps some vector to a real multiple of its first axis. */
export class Reflections {
  /** Each column is a v. */
  private readonly normals: MatrixView;
  private readonly taus: MatrixView;
  /** The latest v, as a row. */
  private readonly line: MatrixView;
  private readonly projections: MatrixView;
  private readonly overlaps: MatrixView;

  /** @param shift Reflection k leaves the first k + shift axes as they are. */
  constructor(
    scratch: readonly MatrixView[],
    private readonly shift = 0,
  ) {
    [this.normals, this.taus, this.line, this.projections, this.overlaps] = scratch;
    this.line = this.line.row(0);
    this.normals.fill(0);
  }

  /** Makes reflection `number` for a row, and returns the real multiple. */
  add(number: Int, vector: MatrixView): Vec {
    const { line } = this;
    const { p } = line;
    const start = number.add(this.shift);
    const [whole, tail] = [[start, line.columns] as const, [start.add(1), line.columns] as const];
    line.columnsIn(whole).copy(vector.columnsIn(whole));
    const [head, scale] = [line.at(0, start), scaleOf(line, tail)];
    const tailNorm = sumOver(line, tail, (elements) => elements.div(scale).squaredAbs())
      .sqrt()
      .mul(scale);
    const norm = head.abs().withImag(tailNorm).abs();
    const isAlongAxis = tailNorm.withImag(head.imag).isZero();
    const length = head.real.where(isAlongAxis, norm.where(head.real.isBelow(0), norm.neg()));
    const difference = head.sub(length);
    line.changeRow(0, tail, (elements) => elements.div(difference.unlessZero(1)));
    line.set(0, start, 1);
    this.taus.set(0, number, p.constant(0).where(isAlongAxis, difference.div(length.neg()).conj()));
    this.normals.column(number).transposed().columnsIn(whole).copy(line.columnsIn(whole));
    return length;
  }

  /** Makes some columns of a into H a, for the latest reflection. */
  applyOnLeft(number: Int, a: MatrixView, columns: IntRange, isNarrow = false): void {
    const start = number.add(this.shift);
    const [normal, rows] = [this.line.columnsIn([start, a.rows]), a.rowsFrom(start)];
    const [projection, tau] = [this.projections.row(0), this.taus.at(0, number)];
    multiplyInto(projection, normal.conjugated(), rows, columns, { overwrites: true, isNarrow });
    projection.changeRow(0, columns, (elements) => elements.mul(tau));
    multiplyInto(rows, normal.transposed(), projection, columns, { isNarrow });
  }

  /** Makes a into a H*, for the latest reflection. */
  applyOnRight(number: Int, a: MatrixView): void {
    const columns = [number.add(this.shift), a.columns] as const;
    const [projection, tau] = [this.projections.row(0), this.taus.at(0, number)];
    dotRows(projection, a, this.line, columns);
    projection.changeRow(0, [0, a.rows], (elements) => elements.mul(tau.conj()));
    multiplyInto(a, projection.transposed(), this.line.conjugated(), columns);
  }

  /** Applies a panel of reflections to some columns of a, from the first on; or their inverses, from the last back. */
  applyPanel([first, end]: readonly [Int, Int], a: MatrixView, columns: IntRange, isInverse = false): void {
    const [start, count] = [first.add(this.shift), end.sub(first)];
    const [normals, rows] = [this.normals.rowsFrom(start).columnsIn([first, end]), a.rowsFrom(start)];
    const [projections, overlaps] = [this.projections, this.overlaps].map((matrix) => matrix.rowsIn([0, count]));
    multiplyInto(projections, normals.adjoint(), rows, columns, { overwrites: true });
    multiplyInto(overlaps, normals.adjoint(), normals, [0, count], { overwrites: true, isNarrow: true });
    // Each reflection meets what those before it have left, so its projection is corrected by theirs.
    const taus = this.taus.transposed().rowsIn([first, end]);
    const [ordered, multipliers, factors] = isInverse
      ? [projections.upsideDown(), overlaps.columnsIn([0, count]).turned(), taus.upsideDown().conjugated()]
      : [projections, overlaps, taus];
    eliminateRows(ordered, multipliers, [0, count], columns, (row) => {
      const tau = factors.at(row, 0);
      ordered.changeRow(row, columns, (elements) => elements.mul(tau));
    });
    multiplyInto(rows, normals, projections, columns);
  }

  /** Sets q to the first columns of the inverse of the product of them all. */
  undoAll(q: MatrixView): void {
    const count = this.normals.columns;
    q.setIdentity();
    q.p.loop(
      [0, count],
      (done) => {
        const first = count.roundedUp(PANEL).sub(PANEL).sub(done);
        this.applyPanel([first, first.add(PANEL).min(count)], q, [first.add(this.shift), q.columns], true);
      },
      PANEL,
    );
  }
}

const columnAsRow = (a: MatrixView, column: IntLike): MatrixView => a.column(column).transposed();

/** Leaves r in the upper triangle. */
export function reduceToTriangle(a: MatrixView, reflections: Reflections): void {
  const { p } = a;
  p.blocks([0, a.rows.min(a.columns)], PANEL, (first, end) => {
    p.loop([first, end], (step) => {
      const length = reflections.add(step, columnAsRow(a, step));
      reflections.applyOnLeft(step, a, [step.add(1), end], true);
      a.set(step, step, length);
    });
    reflections.applyPanel([first, end], a, [end, a.columns]);
  });
}

/**
 * Makes a into P a P*, where the reflections, of shift 1, multiply to P. That is real on its first subdiagonal, and zero below it,
 * which is not written. Nor is anything above the diagonal of a Hermitian matrix.
 */
export function reduceToHessenberg(a: MatrixView, reflections: Reflections, isHermitian: boolean): void {
  a.p.loop([0, a.rows.sub(1)], (step) => {
    const next = step.add(1);
    a.set(next, step, reflections.add(step, columnAsRow(a, step)));
    reflections.applyOnLeft(step, a, [next, a.columns]);
    reflections.applyOnRight(step, isHermitian ? a.rowsFrom(next) : a);
  });
}

/**
 * Makes a, which has no more columns than rows, into L a R*, where the reflections multiply to L and R. Those on the right have
 * shift 1. Only the diagonal and the one above it are written.
 */
export function reduceToBidiagonal(a: MatrixView, left: Reflections, right: Reflections): void {
  const { p } = a;
  p.loop([0, a.columns], (step) => {
    const next = step.add(1);
    a.set(step, step, left.add(step, columnAsRow(a, step)));
    left.applyOnLeft(step, a, [next, a.columns]);
    p.when(p.float(next).isBelow(p.float(a.columns)), () => {
      a.set(step, next, right.add(step, a.row(step).conjugated()));
      right.applyOnRight(step, a.rowsFrom(next));
    });
  });
}
