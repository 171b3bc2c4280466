// Strings that lie one after the other in one buffer. An array of its own for each takes longer to make than most ops take.

import { times } from "./arrays.ts";
import { claimItems, VIEW_BYTES } from "./js-heap.ts";

/** Strings however they are stored. Each is a range of some array of bytes. */
export interface StringList {
  readonly length: number;
  holderOf(at: number): Uint8Array;
  startOf(at: number): number;
  endOf(at: number): number;
}

export class FlatStrings implements StringList {
  readonly length: number;

  /** @param offsets Where each string starts, and then where the last one ends. */
  constructor(
    readonly bytes: Uint8Array,
    private readonly offsets: Uint32Array,
  ) {
    this.length = offsets.length - 1;
  }

  holderOf(): Uint8Array {
    return this.bytes;
  }

  startOf(at: number): number {
    return this.offsets[at];
  }

  endOf(at: number): number {
    return this.offsets[at + 1];
  }

  toViews(): Uint8Array[] {
    const { bytes, offsets, length } = this;
    return times(claimItems(length, VIEW_BYTES), (at) => bytes.subarray(offsets[at], offsets[at + 1]));
  }
}

export class SeparateStrings implements StringList {
  readonly length: number;

  constructor(private readonly strings: readonly Uint8Array[]) {
    this.length = strings.length;
  }

  holderOf(at: number): Uint8Array {
    return this.strings[at];
  }

  startOf(): number {
    return 0;
  }

  endOf(at: number): number {
    return this.strings[at].length;
  }
}
