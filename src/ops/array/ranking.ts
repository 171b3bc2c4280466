// Sorts elements of any real dtype, from the largest down, by integer keys that rise as the elements fall. NaN has the lowest
// key, the two zeros have the same, and equal elements keep their order.

import type { TypedArray } from "../../core/elements.ts";
import { wordsOf } from "../host-elements.ts";

const LOWEST = -(2 ** 31);
/** A radix sort first clears and sums its counts, which fewer results than this do not repay. */
const FEWEST_FOR_RADIX = 40;
const FEWEST_FOR_WIDE_DIGITS = 4096;

/** Gives the key of each listed element. */
type KeyMaker = (positions: Int32Array, count: number, keys: Int32Array) => void;

function float32Keys(words: Int32Array): KeyMaker {
  return (positions, count, keys) => {
    for (let at = 0; at < count; at++) {
      const bits = words[positions[at]];
      const [magnitude, unlessNegative] = [bits & 0x7fffffff, ~(bits >> 31)];
      keys[at] = magnitude > 0x7f800000 ? LOWEST : (magnitude ^ unlessNegative) - unlessNegative;
    }
  };
}

/** @param half 0 for the low words, and 1 for the high ones. */
function float64Keys(numbers: Float64Array, half: number): KeyMaker {
  const words = wordsOf(numbers);
  return (positions, count, keys) => {
    for (let at = 0; at < count; at++) {
      const position = positions[at];
      const isZero = numbers[position] === 0;
      const unlessNegative = isZero ? -1 : ~(words[2 * position + 1] >> 31);
      const word = words[2 * position + half];
      keys[at] = Number.isNaN(numbers[position]) ? LOWEST : (half ? word & 0x7fffffff : word ^ LOWEST) ^ unlessNegative;
    }
  };
}

function integerKeys(words: Int32Array, step: number, half: number, isSigned: boolean): KeyMaker {
  const flipped = isSigned ? -1 : ~LOWEST;
  return (positions, count, keys) => {
    for (let at = 0; at < count; at++) keys[at] = words[step * positions[at] + half] ^ flipped;
  };
}

/** The least significant comes first. */
export function keyMakersOf(data: TypedArray): KeyMaker[] {
  if (data instanceof Float32Array) return [float32Keys(wordsOf(data))];
  if (data instanceof Float64Array) return [0, 1].map((half) => float64Keys(data, half));
  if (data instanceof BigInt64Array || data instanceof BigUint64Array) {
    return [0, 1].map((half) => integerKeys(wordsOf(data), 2, half, half === 1 && data instanceof BigInt64Array));
  }
  return [
    integerKeys(
      data.BYTES_PER_ELEMENT < 4 ? new Int32Array(data) : wordsOf(data),
      1,
      0,
      !(data instanceof Uint32Array),
    ),
  ];
}

/** Moves the entries with the `wanted` lowest keys to the front, in order. The others are lost. */
function insertionSort(keys: Int32Array, positions: Int32Array, count: number, wanted: number): void {
  for (let next = 1; next < count; next++) {
    const key = keys[next];
    if (next >= wanted && key >= keys[wanted - 1]) continue;
    const position = positions[next];
    let at = Math.min(next, wanted - 1);
    for (; at > 0 && keys[at - 1] > key; at--) {
      keys[at] = keys[at - 1];
      positions[at] = positions[at - 1];
    }
    keys[at] = key;
    positions[at] = position;
  }
}

const starts = new Int32Array(2 ** 11);

export class Ranking {
  private readonly keyMakers: readonly KeyMaker[];
  /** Two of each, which the passes of a radix sort take turns to fill. */
  private keys = [new Int32Array(), new Int32Array()];
  private positions = [new Int32Array(), new Int32Array()];

  constructor(data: TypedArray) {
    this.keyMakers = keyMakersOf(data);
  }

  /** Of the first `count` candidates, which are rising positions, writes those of the `wanted` largest from a place on. */
  choose(candidates: Int32Array, count: number, wanted: number, chosen: Int32Array, place: number): void {
    if (this.keys[0].length < count) {
      [this.keys, this.positions] = [this.keys, this.positions].map((both) => both.map(() => new Int32Array(count)));
    }
    const { keys, positions, keyMakers } = this;
    for (let at = 0; at < count; at++) positions[0][at] = candidates[at];
    for (const makeKeys of keyMakers) {
      makeKeys(positions[0], count, keys[0]);
      const kept = makeKeys === keyMakers.at(-1) ? wanted : count;
      if (kept < FEWEST_FOR_RADIX) insertionSort(keys[0], positions[0], count, kept);
      else this.radixSort(count, count < FEWEST_FOR_WIDE_DIGITS ? 8 : 11);
    }
    const [sorted] = positions;
    for (let at = 0; at < wanted; at++) chosen[place + at] = sorted[at];
  }

  private radixSort(count: number, digitBits: number): void {
    const mask = (1 << digitBits) - 1;
    for (let shift = 0; shift < 32; shift += digitBits) {
      const [[keys, nextKeys], [positions, nextPositions]] = [this.keys, this.positions];
      starts.fill(0, 0, mask + 1);
      for (let at = 0; at < count; at++) starts[((keys[at] ^ LOWEST) >>> shift) & mask]++;
      for (let digit = 0, sum = 0; digit <= mask; digit++) {
        const own = starts[digit];
        starts[digit] = sum;
        sum += own;
      }
      for (let at = 0; at < count; at++) {
        const key = keys[at];
        const to = starts[((key ^ LOWEST) >>> shift) & mask]++;
        nextKeys[to] = key;
        nextPositions[to] = positions[at];
      }
      this.keys.reverse();
      this.positions.reverse();
    }
  }
}
