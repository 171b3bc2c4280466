// Sorts many short rows at once, one in each lane, by a fixed list of exchanges.

import type { Int } from "../../compiler/procedure/int.ts";
import { Vec } from "../../compiler/procedure/vec.ts";
import { LONGEST_VECTOR_BYTES } from "../../compiler/procedure/writer.ts";
import type { Task } from "../../core/task.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";

const MOST_LANES = LONGEST_VECTOR_BYTES / 4;
const TILES_PER_THREAD = 4;

/** Pairs of places, by Batcher's merge exchange (Knuth, "The Art of Computer Programming", 5.2.2). */
function exchangesFor(length: number): number[] {
  const places: number[] = [];
  const top = 2 ** (Math.ceil(Math.log2(length)) - 1);
  for (let bit = top; bit >= 1; bit /= 2) {
    for (let merged = 2 * top; merged > bit; merged /= 2) {
      const [distance, wanted] = merged > top ? [bit, 0] : [merged - bit, bit];
      for (let at = 0; at + distance < length; at++) if ((at & bit) === wanted) places.push(at, at + distance);
    }
  }
  return places;
}

/** For each row of int32 keys, the positions in the whole array of the `count` lowest, in order. Equal keys keep theirs. */
export function* sortRows(call: HostCall, keys: WorkArray, count: number): Task<WorkArray> {
  const [rows, length] = keys.shape;
  const places = exchangesFor(length);
  const groups = Math.ceil(rows / MOST_LANES);
  const tiles = Math.min(groups, call.threads * TILES_PER_THREAD);
  const chosen = call.newArray("int32", [rows, count]);
  yield* call.run({
    name: "sorting network",
    precision: "float32",
    inputs: [keys, call.arrayFrom("int32", [places.length], Int32Array.from(places))],
    outputs: [chosen, call.newArray("int32", [tiles, length, 2, MOST_LANES])],
    sizes: [rows, MOST_LANES * Math.ceil(groups / tiles), length, count, places.length],
    tiles,
    nanoseconds: rows * length + groups * places.length,
    write(
      p,
      {
        inputs: [given, exchanges],
        outputs: [results, scratch],
        sizes: [rowCount, inTile, rowLength, kept, placeCount],
      },
    ) {
      const { v, lanes } = p;
      // The vector of positions follows that of their keys.
      const entryAt = (place: Int): Int =>
        p.tile
          .mul(rowLength)
          .add(place)
          .mul(2 * lanes);
      const exchange = (at: Int): void => {
        const entries = [at, at.add(1)].map((one) => entryAt(exchanges.intAt(one)));
        const [[key, position], [laterKey, laterPosition]] = entries.map((entry) =>
          [0, lanes].map((part) => scratch.vectorAt(entry.add(part))),
        );
        const isTieInOrder = v.apply(
          "i32.and",
          v.apply("i32.eq", key.re, laterKey.re),
          v.apply("i32.lt", position.re, laterPosition.re),
        );
        const isInOrder = v.apply("i32.or", v.apply("i32.lt", key.re, laterKey.re), isTieInOrder);
        for (const [part, first, second] of [
          [0, key, laterKey],
          [lanes, position, laterPosition],
        ] as const) {
          scratch.set(entries[0].add(part), first.where(isInOrder, second), lanes);
          scratch.set(entries[1].add(part), second.where(isInOrder, first), lanes);
        }
      };
      const start = p.tile.mul(inTile);
      p.blocks([start, start.add(inTile).min(rowCount)], lanes, (first, end) => {
        const overElements = (columns: Int, body: (row: Int, column: Int, entry: Int) => void): void =>
          p.loop([first, end], (row) =>
            p.loop([0, columns], (column) => body(row, column, entryAt(column).add(row.sub(first)))),
          );
        overElements(rowLength, (row, column, entry) => {
          const position = row.mul(rowLength).add(column);
          scratch.set(entry, given.at(position));
          scratch.set(entry.add(lanes), new Vec(p, v.splat(position.scalar)));
        });
        p.loop([0, placeCount], exchange, 2);
        overElements(kept, (row, column, entry) =>
          results.set(row.mul(kept).add(column), scratch.at(entry.add(lanes))),
        );
      });
    },
  });
  return chosen;
}
