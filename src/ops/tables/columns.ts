// The keys or the values of a table: rows of one dtype and one width, in flat buffers outside the JavaScript heap.

import { times } from "../../core/arrays.ts";
import { NO_BYTES } from "../../core/bytes.ts";
import { bytesPerElement, type DType, holdsObjects } from "../../core/dtype.ts";
import { arrayClassOf, type TypedArray } from "../../core/elements.ts";
import { FlatStrings } from "../../core/flat-strings.ts";
import { claimItems, ITEM_BYTES, VIEW_BYTES } from "../../core/js-heap.ts";
import { REFERENCE_BYTES } from "../../core/limits.ts";

/** Numbers are moved and compared as words, or bools as bytes, which makes no bigints. */
type Lanes = Int32Array | Uint8Array;

/** Rows one after another, as `itemsOf` gives them. */
export type PackedRows = Lanes | readonly unknown[];

/** Keys may also be strings as an op made them in bulk, since an array for each takes longer than finding it. */
export type KeyRows = PackedRows | FlatStrings;

/** The elements of one key or one value. */
export type Row = readonly unknown[];

/** Stands for a row that a column does not have. */
export const MISSING = -1;

/** A view of a tensor's elements, in the form that columns take. */
export function itemsOf(elements: ArrayLike<unknown>): PackedRows {
  if (!ArrayBuffer.isView(elements) || elements instanceof Int32Array || elements instanceof Uint8Array) {
    return elements as PackedRows;
  }
  return new Int32Array(elements.buffer, elements.byteOffset, elements.byteLength / Int32Array.BYTES_PER_ELEMENT);
}

export interface Column {
  /** Makes room for so many rows in all. */
  reserve(rows: number): void;
  /** Copies row `from` of the items to a row that there is room for. */
  set(row: number, items: KeyRows, from: number): void;
  get(row: number): Row;
  /** The elements of the rows. `defaults` has one row for all that are MISSING, or one for each place. */
  take(rows: Int32Array, defaults: PackedRows): ArrayLike<unknown>;
  /** Drops all but these rows, which rise. */
  keep(rows: Int32Array): void;
  /** What row `from` of the items would take here. */
  bytesFor(items: KeyRows, from: number): number;
}

export interface KeyColumn extends Column {
  equals(row: number, items: KeyRows, from: number): boolean;
  hashOfRow(row: number): number;
  hashOfItems(items: KeyRows, from: number): number;
}

/** No result depends on it. It keeps keys from being chosen to collide. */
const SEED = Math.floor(Math.random() * 2 ** 32) | 0;
/** 2^32 over the golden ratio, made odd. */
const MULTIPLIER = 0x9e3779b1 | 0;

function mix(hash: number, lane: number): number {
  const product = Math.imul(hash ^ lane, MULTIPLIER);
  return product ^ (product >>> 15);
}

function hashOfLanes(lanes: Lanes, start: number, count: number): number {
  let hash = SEED;
  for (let at = start; at < start + count; at++) hash = mix(mix(hash, lanes[at]), 0);
  return hash;
}

function mixBytes(earlier: number, bytes: Uint8Array, start: number, count: number): number {
  let hash = earlier;
  for (let at = start; at < start + count; at++) hash = mix(hash, bytes[at]);
  return mix(hash, count);
}

/** The array itself if it has `length` items, and otherwise a longer copy, at least twice as long. */
export function grown<T extends Lanes | Uint32Array>(array: T, length: number): T {
  if (length <= array.length) return array;
  const longer = new (array.constructor as new (length: number) => T)(Math.max(length, 2 * array.length));
  longer.set(array);
  return longer;
}

function keptRows<T extends Lanes>(array: T, rows: Int32Array, width: number): T {
  rows.forEach((row, place) => {
    for (let at = 0; at < width; at++) array[place * width + at] = array[row * width + at];
  });
  return array.slice(0, rows.length * width) as T;
}

class NumberColumn implements KeyColumn {
  private lanes: Lanes;
  /** Of a row, in lanes. */
  private readonly span: number;
  private readonly ArrayClass: ReturnType<typeof arrayClassOf>;

  constructor(
    dtype: DType,
    private readonly width: number,
  ) {
    this.ArrayClass = arrayClassOf(dtype);
    this.lanes = dtype === "bool" ? new Uint8Array() : new Int32Array();
    this.span = (width * bytesPerElement(dtype)) / this.lanes.BYTES_PER_ELEMENT;
  }

  reserve(rows: number): void {
    this.lanes = grown(this.lanes, rows * this.span);
  }

  set(row: number, items: Lanes, from: number): void {
    const { lanes, span } = this;
    for (let at = 0; at < span; at++) lanes[row * span + at] = items[from * span + at];
  }

  get(row: number): Row {
    const elements = new this.ArrayClass(this.lanes.buffer, row * this.bytesFor(), this.width);
    return times(this.width, (at) => elements[at]);
  }

  take(rows: Int32Array, defaults: Lanes): TypedArray {
    const { lanes, span } = this;
    const elements = new this.ArrayClass(new ArrayBuffer(rows.length * this.bytesFor()), 0, rows.length * this.width);
    const taken = itemsOf(elements) as Lanes;
    const defaultStep = defaults.length > span ? span : 0;
    for (let place = 0; place < rows.length; place++) {
      const row = rows[place];
      const source = row === MISSING ? defaults : lanes;
      const start = row === MISSING ? place * defaultStep : row * span;
      for (let at = 0; at < span; at++) taken[place * span + at] = source[start + at];
    }
    return elements;
  }

  keep(rows: Int32Array): void {
    this.lanes = keptRows(this.lanes, rows, this.span);
  }

  bytesFor(): number {
    return this.span * this.lanes.BYTES_PER_ELEMENT;
  }

  equals(row: number, items: Lanes, from: number): boolean {
    const { lanes, span } = this;
    for (let at = 0; at < span; at++) if (lanes[row * span + at] !== items[from * span + at]) return false;
    return true;
  }

  hashOfRow(row: number): number {
    return hashOfLanes(this.lanes, row * this.span, this.span);
  }

  hashOfItems(items: Lanes, from: number): number {
    return hashOfLanes(items, from * this.span, this.span);
  }
}

/** A string's place is three words: the number of its chunk, its start there, and its length. */
const PLACE_WORDS = 3;
const SMALLEST_CHUNK = 256;
const LARGEST_CHUNK = 2 ** 16;

type Strings = readonly Uint8Array[] | FlatStrings;

const holderOf = (items: Strings, at: number): Uint8Array => (items instanceof FlatStrings ? items.bytes : items[at]);
const startOf = (items: Strings, at: number): number => (items instanceof FlatStrings ? items.startOf(at) : 0);
const lengthOf = (items: Strings, at: number): number =>
  items instanceof FlatStrings ? items.endOf(at) - items.startOf(at) : items[at].length;

function bytesOf(items: Strings, at: number): Uint8Array {
  return items instanceof FlatStrings ? items.bytes.subarray(items.startOf(at), items.endOf(at)) : items[at];
}

/** Bytes are never overwritten, so a result may be a view of them. Chunks are small since such a view keeps one alive. */
class StringColumn implements KeyColumn {
  private places = new Int32Array();
  private chunks: Uint8Array[] = [NO_BYTES];
  private usedOfLastChunk = 0;
  private bytesInUse = 0;
  private bytesReplaced = 0;

  constructor(private readonly width: number) {}

  reserve(rows: number): void {
    this.places = grown(this.places, rows * this.width * PLACE_WORDS);
  }

  set(row: number, items: Strings, from: number): void {
    const { width } = this;
    for (let at = 0; at < width; at++) {
      const replaced = this.places[(row * width + at) * PLACE_WORDS + 2];
      this.bytesInUse -= replaced;
      this.bytesReplaced += replaced;
      this.append(row * width + at, bytesOf(items, from * width + at));
    }
    if (this.bytesReplaced > this.bytesInUse + this.places.byteLength + LARGEST_CHUNK) this.repack();
  }

  get(row: number): Row {
    return times(this.width, (at) => this.stringAt(row * this.width + at));
  }

  take(rows: Int32Array, defaults: readonly Uint8Array[]): Uint8Array[] {
    const { width } = this;
    const count = rows.length * width;
    const found = rows.reduce((sum, row) => sum + Number(row !== MISSING), 0) * width;
    claimItems(count, ITEM_BYTES + VIEW_BYTES * (found && found / count));
    return times(count, (at) => {
      const row = rows[Math.floor(at / width)];
      return row === MISSING ? defaults[at % defaults.length] : this.stringAt(row * width + (at % width));
    });
  }

  keep(rows: Int32Array): void {
    this.places = keptRows(this.places, rows, this.width * PLACE_WORDS);
    this.repack();
  }

  bytesFor(items: Strings, from: number): number {
    let bytes = this.width * PLACE_WORDS * Int32Array.BYTES_PER_ELEMENT;
    for (let at = 0; at < this.width; at++) bytes += lengthOf(items, from * this.width + at);
    return bytes;
  }

  equals(row: number, items: Strings, from: number): boolean {
    const { places, width } = this;
    for (let at = 0; at < width; at++) {
      const place = (row * width + at) * PLACE_WORDS;
      const length = lengthOf(items, from * width + at);
      if (places[place + 2] !== length) return false;
      const other = holderOf(items, from * width + at);
      const otherStart = startOf(items, from * width + at);
      const chunk = this.chunks[places[place]];
      const start = places[place + 1];
      for (let byte = 0; byte < length; byte++) if (chunk[start + byte] !== other[otherStart + byte]) return false;
    }
    return true;
  }

  hashOfRow(row: number): number {
    const { places, width } = this;
    let hash = SEED;
    for (let place = row * width * PLACE_WORDS; place < (row + 1) * width * PLACE_WORDS; place += PLACE_WORDS) {
      hash = mixBytes(hash, this.chunks[places[place]], places[place + 1], places[place + 2]);
    }
    return hash;
  }

  hashOfItems(items: Strings, from: number): number {
    const { width } = this;
    let hash = SEED;
    for (let at = from * width; at < (from + 1) * width; at++) {
      hash = mixBytes(hash, holderOf(items, at), startOf(items, at), lengthOf(items, at));
    }
    return hash;
  }

  private stringAt(element: number, chunks = this.chunks): Uint8Array {
    const { places } = this;
    const place = element * PLACE_WORDS;
    return chunks[places[place]].subarray(places[place + 1], places[place + 1] + places[place + 2]);
  }

  private append(element: number, bytes: Uint8Array): void {
    const { chunks, places } = this;
    if (this.usedOfLastChunk + bytes.length > chunks[chunks.length - 1].length) {
      const usual = Math.min(Math.max(this.bytesInUse, SMALLEST_CHUNK), LARGEST_CHUNK);
      chunks.push(new Uint8Array(Math.max(usual, bytes.length)));
      this.usedOfLastChunk = 0;
    }
    chunks[chunks.length - 1].set(bytes, this.usedOfLastChunk);
    places[element * PLACE_WORDS] = chunks.length - 1;
    places[element * PLACE_WORDS + 1] = this.usedOfLastChunk;
    places[element * PLACE_WORDS + 2] = bytes.length;
    this.usedOfLastChunk += bytes.length;
    this.bytesInUse += bytes.length;
  }

  /** Moves the strings to new chunks, without those that were replaced or dropped. */
  private repack(): void {
    const { chunks } = this;
    this.chunks = [NO_BYTES];
    this.usedOfLastChunk = 0;
    this.bytesInUse = 0;
    this.bytesReplaced = 0;
    for (let element = 0; element * PLACE_WORDS < this.places.length; element++) {
      this.append(element, this.stringAt(element, chunks));
    }
  }
}

/** Variants are objects, so they stay on the heap. */
class VariantColumn implements Column {
  private objects: unknown[] = [];

  constructor(private readonly width: number) {}

  reserve(rows: number): void {
    const length = rows * this.width;
    if (length <= this.objects.length) return;
    this.objects = times(claimItems(Math.max(length, 2 * this.objects.length)), (at) => this.objects[at]);
  }

  set(row: number, items: PackedRows, from: number): void {
    for (let at = 0; at < this.width; at++) this.objects[row * this.width + at] = items[from * this.width + at];
  }

  get(row: number): Row {
    return this.objects.slice(row * this.width, (row + 1) * this.width);
  }

  take(rows: Int32Array, defaults: PackedRows): unknown[] {
    const { objects, width } = this;
    return times(claimItems(rows.length * width), (at) => {
      const row = rows[Math.floor(at / width)];
      return row === MISSING ? defaults[at % defaults.length] : objects[row * width + (at % width)];
    });
  }

  keep(rows: Int32Array): void {
    this.objects = this.take(rows, []);
  }

  bytesFor(): number {
    return this.width * REFERENCE_BYTES;
  }
}

/** For strings, bools, and numbers of 32 bits or more. */
export function newKeyColumn(dtype: DType, width: number): KeyColumn {
  return holdsObjects(dtype) ? new StringColumn(width) : new NumberColumn(dtype, width);
}

export function newColumn(dtype: DType, width: number): Column {
  return dtype === "variant" ? new VariantColumn(width) : newKeyColumn(dtype, width);
}
