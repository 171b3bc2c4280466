// Writes the strings of a result into one buffer.

import { allocateBytes } from "../../core/bytes.ts";
import { FlatStrings, type StringList } from "../../core/flat-strings.ts";
import { checkArrayLength } from "../../core/js-heap.ts";
import { currentBudget } from "../../core/limits.ts";
import { grown } from "../tables/columns.ts";
import { checkByteCount, checkBytesInAll, MOST_BYTES_IN_ALL } from "./bytes.ts";

/** Below this, a loop is quicker than making a view to copy. */
const SHORTEST_BULK_COPY = 48;

export function bytesIn(list: StringList): number {
  let count = 0;
  for (let at = 0; at < list.length; at++) count += list.endOf(at) - list.startOf(at);
  return count;
}

export class StringsWriter {
  /** After `claim`, a caller may write the claimed bytes itself. */
  bytes: Uint8Array;
  private end = 0;
  private offsets: Uint32Array;
  count = 0;

  /** Both are guesses. */
  constructor(count: number, bytes: number) {
    currentBudget()?.requireRoom(bytes);
    this.bytes = allocateBytes(checkBytesInAll(bytes));
    this.offsets = new Uint32Array(count + 1);
  }

  /** Adds so many bytes to the current string, and gives the place of the first. */
  claim(length: number): number {
    const { end } = this;
    this.end = end + length;
    checkByteCount(this.end - this.offsets[this.count]);
    if (this.end > this.bytes.length) this.grow();
    return end;
  }

  add(holder: Uint8Array, start = 0, end = holder.length): void {
    const shift = this.claim(end - start) - start;
    const { bytes } = this;
    if (end - start >= SHORTEST_BULK_COPY) bytes.set(holder.subarray(start, end), start + shift);
    else for (let at = start; at < end; at++) bytes[at + shift] = holder[at];
  }

  addString(list: StringList, at: number): void {
    this.add(list.holderOf(at), list.startOf(at), list.endOf(at));
  }

  /** Each character stands for a byte. */
  addText(text: string): void {
    const start = this.claim(text.length);
    const { bytes } = this;
    for (let at = 0; at < text.length; at++) bytes[start + at] = text.charCodeAt(at);
  }

  endString(): void {
    if (++this.count === this.offsets.length) {
      checkArrayLength(this.count);
      this.offsets = grown(this.offsets, this.count + 1);
    }
    this.offsets[this.count] = this.end;
  }

  finish(): FlatStrings {
    const { bytes, end } = this;
    const used = 2 * end < bytes.length ? bytes.slice(0, end) : bytes.subarray(0, end);
    return new FlatStrings(used, this.offsets.subarray(0, this.count + 1));
  }

  private grow(): void {
    currentBudget()?.requireRoom(this.end);
    const larger = allocateBytes(
      Math.max(checkBytesInAll(this.end), Math.min(2 * this.bytes.length, MOST_BYTES_IN_ALL)),
    );
    larger.set(this.bytes);
    this.bytes = larger;
  }
}
