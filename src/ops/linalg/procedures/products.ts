// The products that do the cubic work of the factorisations. Unlike a product kernel's, their sizes change at each step and
// they update a matrix where it lies. Each element takes its terms in order, so blocks change no bit of a result.

import type { Int, IntLike } from "../../../compiler/procedure/int.ts";
import type { MutableVec, Vec } from "../../../compiler/procedure/vec.ts";
import type { IntRange, ProcedureWriter, Stretch } from "../../../compiler/procedure/writer.ts";
import type { MatrixView } from "./view.ts";

/** The factorisations go by blocks of this many rows or columns. It is a whole number of vectors on every target. */
export const PANEL = 16;

interface ProductOptions {
  /** Whether the result is set to the product. By default the product is subtracted from it. */
  readonly overwrites?: boolean;
  /** Whether the columns lie within one panel. */
  readonly isNarrow?: boolean;
}

/** As many sums as keep the multipliers busy, with registers left for a row of the right factor. */
function tileOf({ p, isComplex }: MatrixView, isNarrow: boolean): { rows: number; vectors: number } {
  const parts = isComplex ? 2 : 1;
  const vectors = Math.min((p.registers >= 32 ? 4 : 2) / parts, isNarrow ? PANEL / p.lanes : PANEL);
  return { rows: vectors * parts === 1 ? 8 : 4, vectors };
}

/** Subtracts a b from some columns of c. Both b and c are scratch matrices, and the same columns of b are read. */
export function multiplyInto(
  c: MatrixView,
  a: MatrixView,
  b: MatrixView,
  columns: IntRange,
  { overwrites = false, isNarrow = false }: ProductOptions = {},
): void {
  const { p } = c;
  const writeTile = (rows: readonly Int[], stretches: readonly Stretch[]): void => {
    // There is no instruction that subtracts a product, so the sums are kept negated.
    const sums = rows.map((row) =>
      stretches.map(({ start }) => p.mutable(overwrites ? c.zero : c.vectorAt(row, start).neg())),
    );
    p.loop([0, b.rows], (step) => {
      const factors = stretches.map(({ start }) => b.vectorAt(step, start));
      rows.forEach((row, at) => {
        const multiplier = a.at(row, step);
        for (const [vector, sum] of sums[at].entries()) sum.addProduct(multiplier, factors[vector]);
      });
    });
    rows.forEach((row, at) => {
      for (const [vector, sum] of sums[at].entries())
        c.setStretch(row, stretches[vector], overwrites ? sum : sum.neg());
    });
  };
  const tile = tileOf(c, isNarrow);
  p.vectors(columns, tile.vectors, (stretches) =>
    p.unrolled([0, c.rows], c.rows.constant === 1 ? 1 : tile.rows, (rows) => writeTile(rows, stretches)),
  );
}

type ElementsOf = (matrix: MatrixView, row: IntLike) => Vec;

/**
 * Has `take` bring some columns of scratch matrices into totals, and gives those. It reads zeros outside the columns.
 * @param combine Joins the totals of two parts.
 */
export function totalsOver(
  p: ProcedureWriter,
  columns: IntRange,
  totals: readonly MutableVec[],
  combine: (first: Vec, second: Vec) => Vec,
  take: (elementsOf: ElementsOf) => void,
): Vec[] {
  if (p.precision === "portable") {
    p.loop(columns, (column) => take((matrix, row) => matrix.at(row, column)));
    return [...totals];
  }
  p.vectors(columns, 1, ([{ start, inRange }]) =>
    take((matrix, row) => matrix.vectorAt(row, start).where(inRange(), 0)),
  );
  return totals.map((sofar) => sofar.acrossLanes(combine));
}

export const added = (first: Vec, second: Vec): Vec => first.add(second);

const ROWS_OF_DOTS = 4;

/** Sets the row y to a x, where x is a row too, over some columns. Both a and x are scratch matrices. */
export function dotRows(y: MatrixView, a: MatrixView, x: MatrixView, columns: IntRange): void {
  const { p } = a;
  p.unrolled([0, a.rows], ROWS_OF_DOTS, (rows) => {
    const sums = rows.map(() => p.mutable(a.zero));
    const dots = totalsOver(p, columns, sums, added, (elementsOf) => {
      const factor = elementsOf(x, 0);
      for (const [at, sum] of sums.entries()) sum.addProduct(elementsOf(a, rows[at]), factor);
    });
    for (const [at, dot] of dots.entries()) y.set(0, rows[at], dot);
  });
}

/**
 * From each of some rows of x in turn, subtracts multiples of all the rows above it, and then finishes it.
 * @param multipliers Only what is below the diagonal is read.
 */
export function eliminateRows(
  x: MatrixView,
  multipliers: MatrixView,
  [first, end]: IntRange,
  columns: IntRange,
  finish?: (row: Int) => void,
): void {
  const { p } = x;
  if (p.int(first).constant !== 0)
    multiplyInto(x.rowsIn([first, end]), multipliers.rowsFrom(first), x.rowsIn([0, first]), columns);
  p.loop([first, end], (row) => {
    multiplyInto(x.row(row), multipliers.row(row).columnsIn([first, row]), x.rowsIn([first, row]), columns);
    finish?.(row);
  });
}
