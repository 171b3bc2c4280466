// Reads numbers and runs of bytes from part of a file, and never past its end.

import { dataLoss } from "../../core/errors.ts";

export class Cursor {
  offset = 0;

  /** @param what Names the bytes in errors. */
  constructor(
    private readonly bytes: Uint8Array,
    private readonly what: string,
  ) {}

  get isAtEnd(): boolean {
    return this.offset === this.bytes.length;
  }

  take(length: number): Uint8Array {
    if (length > this.bytes.length - this.offset) throw dataLoss(`${this.what} ends too soon.`);
    this.offset += length;
    return this.bytes.subarray(this.offset - length, this.offset);
  }

  varint(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 53 && !this.isAtEnd; scale *= 128) {
      const byte = this.bytes[this.offset++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw dataLoss(`${this.what} holds a number that is cut short or too large.`);
  }

  uint32(): number {
    const [first, second, third, fourth] = this.take(4);
    return (first | (second << 8) | (third << 16) | (fourth << 24)) >>> 0;
  }
}
