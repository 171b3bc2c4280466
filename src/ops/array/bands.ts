// Bands of diagonals of batched matrices. Diagonal d holds the elements whose column less their row is d. A band is
// packed with one row for each diagonal, highest first, and the shorter ones padded at one end.

import type { Expr } from "../../compiler/ir/expr.ts";
import { Index } from "../../compiler/ir/indexing.ts";
import { map } from "../../compiler/ir/map.ts";
import { and, isWithin, select } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, type Shape, showShape, sizesAgree } from "../../core/shape.ts";
import { requireRank } from "../shape-support.ts";

/** The end at which the diagonals above the main one start, then that of those below it. */
export const ALIGNMENTS = ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"] as const;

export interface Band {
  readonly lower: number;
  readonly upper: number;
  readonly align: (typeof ALIGNMENTS)[number];
}

export const MAIN_DIAGONAL: Band = { lower: 0, upper: 0, align: "LEFT_LEFT" };

export function bandOf(k: Operand, align: Band["align"]): Band {
  requireRank("k", k, 0, 1);
  const [lower, upper = lower, ...others] = k.values;
  if (lower <= upper && others.length === 0) return { lower, upper, align };
  throw invalidArgument(`k must be one diagonal, or the lowest and the highest, but is ${showShape(k.values)}.`);
}

const countIn = ({ lower, upper }: Band): number => upper - lower + 1;

function longestIn({ lower, upper }: Band, matrices: Shape): number {
  const [rows, columns] = matrices.slice(-2);
  return Math.min(rows + Math.min(upper, 0), columns - Math.max(lower, 0));
}

/** The shape of a band of the matrices. A single diagonal has no axis for the diagonals. */
export function packedShape(input: Operand, band: Band): Shape {
  const shape = requireRank("input", input, 2, Infinity);
  const [rows, columns] = shape.slice(-2);
  for (const diagonal of [band.lower, band.upper]) {
    if (diagonal !== 0 && (diagonal <= -rows || diagonal >= columns)) {
      throw invalidArgument(`matrices of shape ${showShape([rows, columns])} have no diagonal ${diagonal}.`);
    }
  }
  return [...shape.slice(0, -2), ...(countIn(band) > 1 ? [countIn(band)] : []), longestIn(band, shape)];
}

/** The shape of the matrices that hold a packed band. A size of -1 is the least that fits, and both give squares. */
export function unpackedShape(diagonal: Operand, band: Band, givenRows: number, givenColumns: number): Shape {
  const packedRank = countIn(band) > 1 ? 2 : 1;
  const shape = requireRank("diagonal", diagonal, packedRank, Infinity);
  if (packedRank === 2 && !sizesAgree(shape[shape.length - 2], countIn(band))) {
    throw invalidArgument(`k names ${countIn(band)} diagonals, but diagonal has shape ${showShape(shape)}.`);
  }
  const length = shape[shape.length - 1];
  const [leastRows, leastColumns] = [length - Math.min(band.upper, 0), length + Math.max(band.lower, 0)];
  const side = givenRows === -1 && givenColumns === -1 ? Math.max(leastRows, leastColumns) : undefined;
  const rows = side ?? (givenRows === -1 ? leastRows : givenRows);
  const columns = side ?? (givenColumns === -1 ? leastColumns : givenColumns);
  const spare = Math.min(rows - leastRows, columns - leastColumns);
  if (isKnown(spare) && spare !== 0) {
    throw invalidArgument(
      `the longest of diagonals ${band.lower} to ${band.upper} of ${showShape([rows, columns])} ` +
        `does not have the ${length} elements that were given.`,
    );
  }
  return [...shape.slice(0, -packedRank), rows, columns];
}

/** How many places of padding come before a diagonal in its packed row. */
function paddingBefore(diagonal: Index, band: Band, matrices: Shape): Index {
  const [rows, columns] = matrices.slice(-2);
  // A side that is aligned left is measured as the main diagonal, which is never the shorter.
  const above = band.align.startsWith("RIGHT") ? diagonal.max(0) : Index.of(0);
  const below = band.align.endsWith("RIGHT") ? diagonal.min(0) : Index.of(0);
  const length = below.add(rows).min(above.mul(-1).add(columns));
  return Index.of(longestIn(band, matrices)).sub(length).max(0);
}

export function packBand(input: Value, band: Band, padding: Expr): Value {
  const [rows, columns] = input.shape.slice(-2);
  const shape = [...input.shape.slice(0, -2), countIn(band), longestIn(band, input.shape)];
  const element = (index: Index[]): Expr => {
    const [slot, place] = index.slice(-2);
    const diagonal = Index.of(band.upper).sub(slot);
    const step = place.sub(paddingBefore(diagonal, band, input.shape));
    const [row, column] = [step.sub(diagonal.min(0)), step.add(diagonal.max(0))];
    const exists = and(isWithin(row, rows), isWithin(column, columns));
    return select(exists, input.at([...index.slice(0, -2), row, column]), padding);
  };
  return map(shape, element, input.dtype);
}

export function unpackBand(diagonals: Value, band: Band, shape: Shape, outside: (index: Index[]) => Expr): Value {
  const packed = diagonals.reshape([...shape.slice(0, -2), countIn(band), longestIn(band, shape)]);
  const element = (index: Index[]): Expr => {
    const [row, column] = index.slice(-2);
    const diagonal = column.sub(row);
    const slot = Index.of(band.upper).sub(diagonal);
    const place =
      countIn(band) > 1 ? row.min(column).add(paddingBefore(diagonal, band, shape)) : row.add(Math.min(band.upper, 0));
    return select(isWithin(slot, countIn(band)), packed.at([...index.slice(0, -2), slot, place]), outside(index));
  };
  return map(shape, element, diagonals.dtype);
}
