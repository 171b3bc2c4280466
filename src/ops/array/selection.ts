// Ranking the elements of a typed array. NaN counts as the largest number, and of equal elements the earlier is first.

import type { NumberArray, TypedArray } from "../../core/elements.ts";

/** Below one element in this many, a heap that most elements never enter beats sorting the row. */
const HEAP_SHARE = 32;
/** A radix sort first clears and sums 256 counts for each byte, which a shorter row does not repay. */
const SHORTEST_RADIX_ROW = 32;

function ranksBelow(row: TypedArray, a: number, b: number): boolean {
  if (row[a] < row[b]) return true;
  if (row[a] > row[b]) return false;
  const [aIsNan, bIsNan] = [Number.isNaN(row[a]), Number.isNaN(row[b])];
  return aIsNan === bIsNan ? a > b : bIsNan;
}

/** Puts `position` at `from` or below it, in a heap that has its lowest-ranked position first. */
function sink(row: TypedArray, heap: Int32Array, size: number, from: number, position: number): void {
  let at = from;
  for (let child = 2 * at + 1; child < size; child = 2 * at + 1) {
    if (child + 1 < size && ranksBelow(row, heap[child + 1], heap[child])) child++;
    if (!ranksBelow(row, heap[child], position)) break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = position;
}

function selectByHeap(row: TypedArray, heap: Int32Array): void {
  const size = heap.length;
  for (let at = size - 1; at >= 0; at--) sink(row, heap, size, at, at);
  let threshold = row[heap[0]];
  for (let position = size; position < row.length; position++) {
    if (row[position] <= threshold || !ranksBelow(row, heap[0], position)) continue;
    sink(row, heap, size, 0, position);
    threshold = row[heap[0]];
  }
  for (let last = size - 1; last > 0; last--) {
    const lowest = heap[0];
    sink(row, heap, last, 0, heap[last]);
    heap[last] = lowest;
  }
}

const float = new Float32Array(1);
const floatBits = new Int32Array(float.buffer);

/** An unsigned word that falls as the float rises. */
function floatKey(value: number): number {
  if (Number.isNaN(value)) return 0;
  // Adding 0 turns -0 into 0.
  float[0] = value + 0;
  return floatBits[0] < 0 ? floatBits[0] : 0x7fffffff - floatBits[0];
}

/** Keys, and the positions that they belong to. */
interface Entries {
  readonly keys: Uint32Array;
  readonly positions: Int32Array;
}

const newEntries = (length: number): Entries => ({ keys: new Uint32Array(length), positions: new Int32Array(length) });

const digitStarts = new Int32Array(257);

/** One stable pass of a radix sort, by the byte of the keys at `shift`. */
function distribute(from: Entries, to: Entries, shift: number): void {
  const { keys, positions } = from;
  digitStarts.fill(0);
  for (let at = 0; at < keys.length; at++) digitStarts[((keys[at] >>> shift) & 255) + 1]++;
  for (let digit = 1; digit < 256; digit++) digitStarts[digit] += digitStarts[digit - 1];
  for (let at = 0; at < keys.length; at++) {
    const place = digitStarts[(keys[at] >>> shift) & 255]++;
    to.keys[place] = keys[at];
    to.positions[place] = positions[at];
  }
}

function selectByRadix(row: NumberArray, chosen: Int32Array, entries: Entries, spare: Entries): void {
  const isFloat = row instanceof Float32Array;
  const highest = row instanceof Uint32Array ? 0xffffffff : 0x7fffffff;
  for (let at = 0; at < row.length; at++) {
    entries.keys[at] = isFloat ? floatKey(row[at]) : highest - row[at];
    entries.positions[at] = at;
  }
  for (const shift of [0, 16]) {
    distribute(entries, spare, shift);
    distribute(spare, entries, shift + 8);
  }
  chosen.set(entries.positions.subarray(0, chosen.length));
}

/** For each row of `length` elements, the positions in it of the `count` largest, from the largest down. */
export function largestOfRows(data: TypedArray, length: number, count: number): Int32Array {
  if (count === 0) return new Int32Array(0);
  const rows = data.length / length;
  const positions = new Int32Array(rows * count);
  const sorts = rows > 0 && data.BYTES_PER_ELEMENT <= 4 && count * HEAP_SHARE > length && length >= SHORTEST_RADIX_ROW;
  const [entries, spare] = [newEntries(sorts ? length : 0), newEntries(sorts ? length : 0)];
  for (let at = 0; at < rows; at++) {
    const row = data.subarray(at * length, (at + 1) * length);
    const chosen = positions.subarray(at * count, (at + 1) * count);
    if (sorts) selectByRadix(row as NumberArray, chosen, entries, spare);
    else selectByHeap(row, chosen);
  }
  return positions;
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
