// Decodes the coefficients of one block at a time (T.81, F.2.2 and G.2). Most of a file's time goes here.
//
// The coded data is first copied without its escapes, so that reading is a load at a bit position, with no branch.

import { BLOCK_SIZE, ZIGZAG } from "./frame.ts";
import { type HuffmanTable, LENGTH_MASK, SHORT_CODE, SYMBOL_SHIFT, signed, VALUE_SHIFT } from "./huffman.ts";
import { MARKER_PREFIX, type SegmentReader } from "./segments.ts";

export const MOST_BLOCKS_PER_UNIT = 10;
/** The zeros after the data. They let one more unit be read to its end, at 32 bits for a coefficient. */
export const PADDING_BYTES = (MOST_BLOCKS_PER_UNIT * BLOCK_SIZE + 1) * 4;
/** A run of this length with no number after it is sixteen zeros. A shorter one ends the block. */
const LONGEST_RUN = 15;
const LAST = BLOCK_SIZE - 1;
/** A damaged run may pass the end of its block, and then lands on the last coefficient. */
const PLACES = Uint8Array.from({ length: BLOCK_SIZE + LONGEST_RUN + 1 }, (_, index) => ZIGZAG[index] ?? LAST);

/** At least 25 bits from a position on, from the highest bit down. */
const windowAt = (data: DataView, position: number): number => data.getInt32(position >>> 3) << (position & 7);

/** Whether one of four bytes is 0xff. Only such a byte has its top bit set and carries into it when 1 is added. */
const hasPrefix = (word: number): boolean => (((word & 0x7f7f7f7f) + 0x01010101) & word & 0x80808080) !== 0;

/** The coefficients that a progressive scan codes, and the bit of theirs that it ends at. */
export interface SpectralBand {
  readonly first: number;
  readonly last: number;
  readonly shift: number;
}

export class BlockDecoder {
  private readonly data: DataView;
  /** In bits. */
  private position = 0;
  private end = 0;
  /** How many more blocks have no new coefficient in the band. */
  private emptyBlocks = 0;

  /** @param bytes Room for the longest stretch of data, and for the padding. */
  constructor(
    private readonly bytes: Uint8Array,
    readonly coefficients: Int16Array,
  ) {
    this.data = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** Whether more was read than there is. Nothing may be decoded after the unit in which that happens. */
  get isStarved(): boolean {
    return this.position > this.end;
  }

  /** Takes the data up to the next marker. */
  load(segments: SegmentReader): void {
    const { bytes, data } = this;
    const { file, view: source } = segments;
    let length = 0;
    let at = segments.position;
    for (const end = file.length; at < end; at++) {
      for (; at + 4 < end; at += 4, length += 4) {
        const word = source.getInt32(at, true);
        if (hasPrefix(word)) break;
        data.setInt32(length, word, true);
      }
      const byte = file[at];
      if (byte === MARKER_PREFIX) {
        while (file[at + 1] === MARKER_PREFIX) at++;
        if (file[at + 1] !== 0) break;
        at++;
      }
      bytes[length++] = byte;
    }
    segments.position = at;
    bytes.fill(0, length, length + PADDING_BYTES);
    this.position = 0;
    this.end = 8 * length;
    this.emptyBlocks = 0;
  }

  /** How a block's first coefficient differs from that of the block before. */
  difference(table: HuffmanTable): number {
    const size = this.symbol(table) & 15;
    if (size === 0) return 0;
    const window = windowAt(this.data, this.position);
    this.position += size;
    return signed(window, size);
  }

  bits(count: number): number {
    const window = windowAt(this.data, this.position);
    this.position += count;
    return count === 0 ? 0 : window >>> (32 - count);
  }

  /**
   * Decodes a band of the block at `block` that no scan has coded before.
   * @returns The run of the symbol that ended it early, or else 0.
   */
  band(table: HuffmanTable, block: number, { first, last, shift }: SpectralBand): number {
    const { data, coefficients } = this;
    const { wholeEntries } = table;
    let { position } = this;
    let endingRun = 0;
    let whole = wholeEntries[windowAt(data, position) >>> (32 - SHORT_CODE)];
    for (let index = first; index <= last; index++) {
      const window = windowAt(data, position);
      if (whole !== 0) {
        const length = whole & LENGTH_MASK;
        position += length;
        index += (whole >> SYMBOL_SHIFT) & 15;
        coefficients[block + PLACES[index]] = (whole >> VALUE_SHIFT) << shift;
        // The next code is in this window too, so its look-up need not wait for another load.
        whole = wholeEntries[(window << length) >>> (32 - SHORT_CODE)];
        continue;
      }
      const entry = table.entryOf(window);
      const size = (entry >> SYMBOL_SHIFT) & 15;
      const run = entry >> (SYMBOL_SHIFT + 4);
      position += entry & LENGTH_MASK;
      index += run;
      if (size !== 0) coefficients[block + PLACES[index]] = signed(windowAt(data, position), size) << shift;
      else if (run !== LONGEST_RUN) {
        endingRun = run;
        break;
      }
      position += size;
      whole = wholeEntries[windowAt(data, position) >>> (32 - SHORT_CODE)];
    }
    this.position = position;
    return endingRun;
  }

  /** The same in a progressive scan, where the end of a band may stand for those of the next blocks too. */
  progressiveBand(table: HuffmanTable, block: number, band: SpectralBand): void {
    if (this.emptyBlocks > 0) {
      this.emptyBlocks--;
      return;
    }
    const run = this.band(table, block, band);
    this.emptyBlocks = (1 << run) + this.bits(run) - 1;
  }

  /** Adds a bit to each coefficient of a band. Runs count only those that are still zero. */
  refineBand(table: HuffmanTable, block: number, { first, last, shift }: SpectralBand): void {
    const bit = 1 << shift;
    let index = first;
    while (this.emptyBlocks === 0 && index <= last) {
      const symbol = this.symbol(table);
      const run = symbol >> 4;
      const isNew = (symbol & 15) !== 0;
      if (!isNew && run !== LONGEST_RUN) {
        this.emptyBlocks = (1 << run) + this.bits(run);
        break;
      }
      const value = isNew ? (2 * this.bits(1) - 1) * bit : 0;
      index = this.refineUpToZero(block, index, last, run, bit);
      if (isNew) this.coefficients[block + PLACES[index]] = value;
      index++;
    }
    if (this.emptyBlocks === 0) return;
    this.refineUpToZero(block, index, last, BLOCK_SIZE, bit);
    this.emptyBlocks--;
  }

  /** Passes `run` zeros, refining the other coefficients on the way, and gives the index of the next zero. */
  private refineUpToZero(block: number, first: number, last: number, run: number, bit: number): number {
    const { data, coefficients } = this;
    let { position } = this;
    let index = first;
    for (let zeros = run; index <= last; index++) {
      const at = block + PLACES[index];
      const value = coefficients[at];
      if (value !== 0) {
        const awayFromZero = ((value >> 31) | 1) * bit;
        coefficients[at] = value + (awayFromZero & (windowAt(data, position++) >> 31));
      } else if (zeros-- === 0) break;
    }
    this.position = position;
    return index;
  }

  private symbol(table: HuffmanTable): number {
    const entry = table.entryOf(windowAt(this.data, this.position));
    this.position += entry & LENGTH_MASK;
    return entry >> SYMBOL_SHIFT;
  }
}
