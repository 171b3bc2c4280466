// A ragged tensor is flat values and, for each ragged axis, row splits: row i spans splits[i] to splits[i + 1].

import { flatItems, mapItems, times } from "../../core/arrays.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { FlatStrings } from "../../core/flat-strings.ts";
import { append, claimItems } from "../../core/js-heap.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { checkListLength, vector } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import { requireSorted } from "../sparse/coordinates.ts";

/** The splits, once they are known to rise from 0 to `count`. */
export function readSplits(name: string, splits: HostTensor, count: number): readonly number[] {
  requireRank(name, splits, 1);
  const { values } = splits;
  if (values[0] !== 0 || values.at(-1) !== count) {
    const actual = values.length > 0 ? `runs from ${values[0]} to ${values.at(-1)}` : "is empty";
    throw invalidArgument(`${name} must run from 0 to the number of values, ${count}, but ${actual}.`);
  }
  return requireSorted(name, values);
}

/** The splits of each ragged axis, outermost first, over `count` flat values. */
export function readNestedSplits(name: string, nested: readonly HostTensor[], count: number): (readonly number[])[] {
  return nested.map((splits, level) =>
    readSplits(`${name}[${level}]`, splits, level + 1 < nested.length ? nested[level + 1].size - 1 : count),
  );
}

export function splitsOfLengths(lengths: readonly number[]): number[] {
  const splits = [0];
  for (const length of lengths) append(splits, splits[splits.length - 1] + length);
  return splits;
}

export function rowsOf<T>(values: readonly T[], splits: readonly number[]): T[][] {
  claimItems(values.length);
  return times(splits.length - 1, (row) => values.slice(splits[row], splits[row + 1]));
}

export type Rows = readonly (readonly unknown[])[];

export const longestLength = (rows: Rows): number => rows.reduce((most, row) => Math.max(most, row.length), 0);

/** The values and the splits of a ragged matrix. */
export function raggedFromRows(rows: Rows): [values: HostResult, splits: HostResult] {
  return [vector(flatItems(rows)), vector(splitsOfLengths(mapItems(rows, (row) => row.length)))];
}

type SparseResult = [indices: HostResult, values: HostResult, shape: HostResult];

/** The indices, the values and the dense shape of a sparse matrix whose rows are filled from the left. */
export function sparseFromLengths(lengths: ArrayLike<number>, values: ArrayLike<unknown> | FlatStrings): SparseResult {
  const indices = new BigInt64Array(2 * values.length);
  const lowWords = new Int32Array(indices.buffer);
  let [at, longest] = [0, 0];
  for (let row = 0; row < lengths.length; row++) {
    longest = Math.max(longest, lengths[row]);
    for (let column = 0; column < lengths[row]; column++, at += 4) {
      lowWords[at] = row;
      lowWords[at + 2] = column;
    }
  }
  return [
    { shape: [values.length, 2], data: indices },
    { shape: [values.length], data: values },
    vector([lengths.length, longest]),
  ];
}

export const sparseFromRows = (rows: Rows): SparseResult =>
  sparseFromLengths(
    mapItems(rows, (row) => row.length),
    flatItems(rows),
  );

/** The row of each value. */
export function rowIdsOf(splits: readonly number[]): number[] {
  let row = 0;
  return times(checkListLength(splits[splits.length - 1]), (at) => {
    while (splits[row + 1] <= at) row++;
    return row;
  });
}
