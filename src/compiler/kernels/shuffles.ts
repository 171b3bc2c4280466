// Moves elements between lanes, so that memory is read and written in whole vectors where a gather, or a store for each
// element, would take several times as long.

import { getOrCreate, range, times } from "../../core/arrays.ts";
import type { Vector, VectorBuilder } from "../vector/builder.ts";

type LaneBits = 32 | 64;
type LaneOf = readonly [vector: Vector, lane: number];

/** The vector whose leading lanes are these. It takes one shuffle for each source after the first. */
function collect(v: VectorBuilder, bits: LaneBits, wanted: readonly LaneOf[]): Vector {
  const [first, ...others] = new Set(wanted.map(([vector]) => vector));
  return (others.length > 0 ? others : [first]).reduce((sofar, next, step) => {
    const picks = wanted.map(([vector, lane], at) =>
      vector === next ? ([1, lane] as const) : ([0, step === 0 && vector === first ? lane : at] as const),
    );
    return v.shuffle(sofar, next, bits, picks);
  }, first);
}

/** Past this stride, loading all that lies between takes as long as a gather. */
export const longestShuffledStride = (lanes: number): number => Math.min(lanes / 2, 8);

/**
 * Reads `count` elements that lie `stride` apart, and nothing before the lowest or after the highest.
 * @param load Gives `length` neighbours from an offset on.
 */
export function loadStrided(
  v: VectorBuilder,
  bits: LaneBits,
  stride: number,
  count: number,
  load: (offset: number, length: number) => Vector,
): Vector {
  const [lowest, span] = [Math.min(stride * (count - 1), 0), Math.abs(stride) * (count - 1) + 1];
  const length = Math.min(span, v.lanes);
  const windows = new Map<number, Vector>();
  const wanted = times(count, (lane): LaneOf => {
    const place = lane * stride - lowest;
    const start = Math.min(place - (place % length), span - length);
    return [getOrCreate(windows, start, () => load(lowest + start, length)), place - start];
  });
  return collect(v, bits, wanted);
}

/** The first `count` lanes of the vectors, lane by lane, as vectors of which the last may be partly used. */
export function interleave(v: VectorBuilder, bits: LaneBits, vectors: readonly Vector[], count: number): Vector[] {
  const all = times(
    count * vectors.length,
    (at): LaneOf => [vectors[at % vectors.length], Math.floor(at / vectors.length)],
  );
  return times(Math.ceil(all.length / v.lanes), (at) => collect(v, bits, all.slice(at * v.lanes, (at + 1) * v.lanes)));
}

/** The first `count` columns of the rows. Each round exchanges one bit of an element's row with that bit of its lane. */
export function transposeVectors(v: VectorBuilder, bits: LaneBits, rows: readonly Vector[], count: number): Vector[] {
  const exchanged = new Map<number, Vector>();
  const after = (distance: number, row: number): Vector => {
    if (distance < 1) return rows[row] ?? rows[0];
    return getOrCreate(exchanged, distance * v.lanes + row, () => {
      const picks = range(0, v.lanes).map(
        (lane) => [lane & distance ? 1 : 0, (lane & ~distance) | (row & distance)] as const,
      );
      return v.shuffle(after(distance / 2, row & ~distance), after(distance / 2, row | distance), bits, picks);
    });
  };
  return times(count, (column) => after(v.lanes / 2, column));
}
