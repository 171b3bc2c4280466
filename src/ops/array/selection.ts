// The largest elements of rows. NaN counts as the largest number, and of equal elements the earlier is first.

import { bytesPerElement } from "../../core/dtype.ts";
import type { TypedArray } from "../../core/elements.ts";
import { elementCount } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { HostTensor } from "../../runtime/host.ts";
import type { HostCall, WorkArray } from "../../runtime/host-call.ts";
import { keyMakersOf, Ranking } from "./ranking.ts";
import { sortRows } from "./sorting-network.ts";

/** Where at most one element in this many is wanted, few blocks of a row hold any. */
const SPARSE_SHARE = 32;
const FEWEST_SIFTED_ELEMENTS = 4096;
/** A network takes more steps than a radix sort, and wins while its lanes are full and the rows stay in the cache. */
const FEWEST_NETWORK_ROWS = 16;
const LONGEST_NETWORK_ROW = 1024;
/** A whole number of vectors on every target. */
const BLOCK_UNIT = 16;
const ELEMENTS_IN_TILE = 2 ** 16;

/** The largest element of each whole block of each row, with infinity for NaN. */
function* blockMaxima(call: HostCall, rows: WorkArray, blockLength: number): Task<WorkArray> {
  const [rowCount, rowLength] = rows.shape;
  const maxima = call.newArray("float32", [rowCount, Math.floor(rowLength / blockLength)]);
  const blockCount = elementCount(maxima.shape);
  const blocksInTile = Math.ceil(ELEMENTS_IN_TILE / blockLength);
  yield* call.run({
    name: "block maxima",
    precision: "float32",
    inputs: [rows],
    outputs: [maxima],
    sizes: [rowLength, blockLength, maxima.shape[1], blockCount, blocksInTile],
    tiles: Math.ceil(blockCount / blocksInTile),
    nanoseconds: (rowCount * rowLength) / 10,
    write(p, { inputs: [elements], outputs: [results], sizes: [length, step, inRow, inAll, inTile] }) {
      const first = p.tile.mul(inTile);
      p.loop([first, first.add(inTile).min(inAll)], (block) => {
        const row = block.div(inRow);
        const start = row.mul(length).add(block.sub(row.mul(inRow)).mul(step));
        const largest = p.mutable(Number.NEGATIVE_INFINITY);
        p.loop(
          [0, step],
          (at) => {
            const next = elements.vectorAt(start.add(at));
            largest.set(largest.max(next.where(next.isAtMost(next), Number.POSITIVE_INFINITY)));
          },
          p.lanes,
        );
        results.set(
          block,
          largest.acrossLanes((a, b) => a.max(b)),
        );
      });
    },
  });
  return maxima;
}

/** Lists the positions from `start` up to `end` whose elements reach the floor, after `count` others. Gives the new count. */
function sift(
  row: Float32Array,
  start: number,
  end: number,
  floor: number,
  positions: Int32Array,
  count: number,
): number {
  let listed = count;
  for (let at = start; at < end; at++) if (!(row[at] < floor)) positions[listed++] = at;
  return listed;
}

/**
 * At least `count` elements reach the lowest of that many largest maxima, so only those that do are ranked. Rounding to float32
 * keeps the order, and so serves for any dtype.
 */
function* largestOfLongRows(
  call: HostCall,
  x: HostTensor,
  length: number,
  count: number,
  chosen: Int32Array,
): Task<void> {
  const shape = [x.size / length, length];
  const rough = x.dtype === "float32" ? call.arrayOf(x).reshape(shape) : call.arrayFrom("float32", shape, x.numbers);
  const blockLength = BLOCK_UNIT * Math.ceil(Math.sqrt(length / count) / 8);
  const allMaxima = yield* blockMaxima(call, rough, blockLength);
  const room = call.newArray("int32", [length]);
  const [elements, maxima] = [rough.data, allMaxima.data] as Float32Array[];
  const [blocks, candidates, exact] = [allMaxima.shape[1], room.data as Int32Array, x.data];
  const [ranking, reordered] = [new Ranking(exact), new Float32Array(blocks)];
  for (let row = 0; row < shape[0]; row++) {
    reordered.set(maxima.subarray(row * blocks, (row + 1) * blocks));
    const floor = quickselect(reordered, blocks - count) as number;
    const start = row * length;
    let found = 0;
    for (let block = 0; block < blocks; block++) {
      if (maxima[row * blocks + block] < floor) continue;
      found = sift(elements, start + block * blockLength, start + (block + 1) * blockLength, floor, candidates, found);
    }
    found = sift(elements, start + blocks * blockLength, start + length, floor, candidates, found);
    ranking.choose(candidates, found, count, chosen, row * count);
  }
}

function countUp(positions: Int32Array, first: number): void {
  for (let at = 0; at < positions.length; at++) positions[at] = first + at;
}

/** For each row of `length` elements, the positions in the whole array of the `count` largest, from the largest down. */
export function* largestOfRows(call: HostCall, x: HostTensor, length: number, count: number): Task<Int32Array> {
  const chosen = new Int32Array(count && (x.size / length) * count);
  if (chosen.length === 0) return chosen;
  if (count * SPARSE_SHARE <= length && x.size >= FEWEST_SIFTED_ELEMENTS) {
    yield* largestOfLongRows(call, x, length, count, chosen);
    return chosen;
  }
  if (x.size >= FEWEST_NETWORK_ROWS * length && length <= LONGEST_NETWORK_ROW && bytesPerElement(x.dtype) <= 4) {
    const keys = call.newArray("int32", [x.size / length, length]);
    const positions = keys.data as Int32Array;
    countUp(positions, 0);
    keyMakersOf(x.data)[0](positions, x.size, positions);
    chosen.set((yield* sortRows(call, keys, count)).data);
    return chosen;
  }
  const [ranking, candidates] = [new Ranking(x.data), new Int32Array(length)];
  for (let row = 0; row * count < chosen.length; row++) {
    countUp(candidates, row * length);
    ranking.choose(candidates, length, count, chosen, row * count);
  }
  return chosen;
}

/** The element that sorting `row` upwards would put at `place`, in linear time on average. The row is reordered. */
export function quickselect(row: TypedArray, place: number): number | bigint {
  let [low, high] = [0, -1];
  for (let at = 0; at < row.length; at++) if (!Number.isNaN(row[at])) row[++high] = row[at];
  if (place > high) return Number.NaN;
  // Scattered pivots keep ordered rows from costing quadratic time, and a fixed sequence keeps runs alike.
  for (let scatter = 1; low < high; ) {
    scatter = (Math.imul(scatter, 1664525) + 1013904223) >>> 0;
    const pivot = row[low + Math.floor((scatter / 2 ** 32) * (high - low + 1))];
    let [left, right] = [low, high];
    while (left <= right) {
      while (row[left] < pivot) left++;
      while (row[right] > pivot) right--;
      if (left > right) break;
      const moved = row[left];
      row[left++] = row[right];
      row[right--] = moved;
    }
    if (right < place) low = left;
    if (place < left) high = right;
  }
  return row[place];
}
