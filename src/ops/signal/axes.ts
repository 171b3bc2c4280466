// Lays the axes of an array out as lines for the transforms, and their results as arrays again.

import type { Expr } from "../../compiler/ir/expr.ts";
import { rearrange, slice, stored, transpose } from "../../compiler/ir/map.ts";
import { complex } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import { product } from "../../core/arrays.ts";
import { type DType, isComplex, realPartOf } from "../../core/dtype.ts";
import type { Shape } from "../../core/shape.ts";
import { ceilDiv, fixed, scaled, typicalOf } from "../../core/size.ts";
import type { Direction } from "./butterflies.ts";
import { FULL_WIDTH, type Lines, restoreReal, type StoredLines, transformLines, transformReal } from "./fourier.ts";

/** With fewer rows, the lanes run along each. */
const FEWEST_ROWS_TO_GROUP = 6;

/** The rows along the last axis. The last group repeats a row if it has to. */
function rowsOf(x: Value, dtype: DType): Lines {
  const [rows, length] = [product(x.shape.slice(0, -1)), fixed(x.shape[x.rank - 1])];
  const width = typicalOf(rows) >= FEWEST_ROWS_TO_GROUP ? FULL_WIDTH : 1;
  const [groups, parts] = [ceilDiv(rows, width), isComplex(x.dtype) ? 2 : 1];
  const numbers = x.parts().reshape([rows, length * parts]);
  const turned = rearrange(numbers, [groups, length * parts, width], ([group, at, line]) => [
    group.mul(width).add(line),
    at,
  ]);
  // A transposition is quick only in a kernel of its own.
  const grouped = width > 1 ? stored(turned) : turned;
  const at: Lines["at"] = (group, position, line) => {
    const partAt = (part: number): Expr => grouped.at([group, position.mul(parts).add(part), line]);
    return parts > 1 ? complex(partAt(0), partAt(1)) : partAt(0);
  };
  return { dtype, groups, length, width, at };
}

/** From real numbers of shape [groups, numbers in a row, width]. */
function fromRows(grouped: Value, dtype: DType, batch: Shape): Value {
  const [groups, numbers, width] = grouped.shape;
  const [rows, covered] = [product(batch), scaled(groups, width)];
  const turned = transpose(grouped, [0, 2, 1]).reshape([covered, numbers]);
  const kept = width === 1 || covered === rows ? turned : slice(stored(turned), [0, 0], [rows, numbers]);
  return kept.reinterpret(dtype, [...batch, isComplex(dtype) ? numbers / 2 : numbers]);
}

function fromComplexRows({ dtype, groups, length, width, parts }: StoredLines, batch: Shape): Value {
  return fromRows(parts.reshape([groups, 2 * length, width]), dtype, batch);
}

/** Of a complex array. The inverse divides by the length. */
export function transformAxis(x: Value, axis: number, direction: Direction): Value {
  const { dtype, shape } = x;
  const [groups, length, width] = [product(shape.slice(0, axis)), fixed(shape[axis]), product(shape.slice(axis + 1))];
  const divisor = direction > 0 ? length : 1;
  if (axis === x.rank - 1)
    return fromComplexRows(transformLines(rowsOf(x, dtype), direction, divisor), shape.slice(0, -1));
  const columns = x.reshape([groups, length, width]);
  const { parts } = transformLines(
    { dtype, groups, length, width, at: (...place) => columns.at(place) },
    direction,
    divisor,
  );
  return transpose(parts, [0, 1, 3, 2]).reinterpret(dtype, shape);
}

export const transformRealRows = (x: Value, dtype: DType): Value =>
  fromComplexRows(transformReal(rowsOf(x, dtype)), x.shape.slice(0, -1));

export const restoreRealRows = (spectra: Value, length: number): Value =>
  fromRows(restoreReal(rowsOf(spectra, spectra.dtype), length), realPartOf(spectra.dtype), spectra.shape.slice(0, -1));
