// Factorisations and solvers that work by elimination. They overwrite scratch matrices.

import type { Int } from "../../../compiler/procedure/int.ts";
import type { Vector } from "../../../compiler/vector/builder.ts";
import { eliminateRows, multiplyInto, PANEL } from "./products.ts";
import type { MatrixView } from "./view.ts";

/** Turns x from the right-hand sides into the solution. Only the named triangle is read. */
export function substitute(triangle: MatrixView, kind: "lower" | "unit lower" | "upper", x: MatrixView): void {
  const [lower, rows] = kind === "upper" ? [triangle.turned(), x.upsideDown()] : [triangle, x];
  const columns = [0, x.columns] as const;
  const divide = (row: Int): void => {
    const divisor = lower.at(row, row);
    rows.changeRow(row, columns, (elements) => elements.div(divisor));
  };
  x.p.blocks([0, x.rows], PANEL, (first, end) =>
    eliminateRows(rows, lower, [first, end], columns, kind === "unit lower" ? undefined : divide),
  );
}

/** The row, from the diagonal down, with the column's first largest element. */
function pivotRow(a: MatrixView, column: Int): Int {
  const { p } = a;
  const [largest, best] = [p.mutable(a.at(column, column).abs()), p.mutable(p.float(column))];
  p.loop([column.add(1), a.rows], (row) => {
    const size = a.at(row, column).abs();
    best.set(p.float(row).where(largest.isBelow(size), best));
    largest.set(size.max(largest));
  });
  return p.truncate(best);
}

/**
 * With partial pivoting. It leaves the upper factor, and below the diagonal the lower one, whose own diagonal is all ones.
 * A singular matrix leaves a zero on the diagonal.
 * @param onSwap Is called at each step, even if the two rows are one.
 */
export function factorLu(a: MatrixView, onSwap: (row: Int, other: Int) => void): void {
  const { p } = a;
  p.blocks([0, a.rows], PANEL, (first, end) => {
    const rest = a.rowsFrom(first);
    multiplyInto(rest, rest, a.rowsIn([0, first]), [first, end], { isNarrow: true });
    p.loop([first, end], (step) => {
      const best = pivotRow(a, step);
      a.swapRows(step, best);
      onSwap(step, best);
      const [below, pivot] = [a.rowsFrom(step.add(1)), a.at(step, step).unlessZero(1)];
      p.loop([0, below.rows], (row) => below.set(row, step, below.at(row, step).div(pivot)));
      multiplyInto(below, below.column(step), a.row(step), [step.add(1), end], { isNarrow: true });
    });
    eliminateRows(a, a, [first, end], [end, a.columns]);
  });
}

/** Sets a 1 by 1 matrix to 1 if a factored matrix has a pivot that is zero or NaN, and otherwise to 0. */
export function noteBadPivot(factors: MatrixView, verdict: MatrixView): void {
  const { p } = factors;
  const isBad = p.mutable(0);
  p.loop([0, factors.rows], (at) => isBad.set(isBad.where(p.constant(0).isBelow(factors.at(at, at).abs()), 1)));
  verdict.set(0, 0, isBad);
}

/**
 * Turns the upper triangle of a Hermitian matrix into the u of u* u.
 * @returns A mask of whether it is not positive definite.
 */
export function factorCholesky(u: MatrixView): Vector {
  const { p } = u;
  const isDefinite = p.mutable(1);
  const divideByRoot = (row: Int): void => {
    const square = u.at(row, row).real;
    isDefinite.set(p.constant(0).where(square.isAtMost(0), isDefinite));
    u.changeRow(row, [row, u.columns], (elements) => elements.div(square.sqrt()));
    u.set(row, row, square.sqrt());
  };
  p.blocks([0, u.rows], PANEL, (first, end) =>
    eliminateRows(u, u.adjoint(), [first, end], [first, u.columns], divideByRoot),
  );
  return isDefinite.isZero();
}
