// A hash index that numbers keys in the order of their arrival. Its slots are one array, probed linearly.

import type { DType } from "../../core/dtype.ts";
import { resourceExhausted } from "../../core/errors.ts";
import { grown, type KeyColumn, type KeyRows, MISSING, newKeyColumn } from "./columns.ts";

const MAX_KEYS = 2 ** 29;
const FEWEST_SLOTS = 8;
const MOST_LOAD = 0.75;

export class KeyIndex {
  readonly keys: KeyColumn;
  /** How many numbers have been given out, those of removed keys included. */
  rows = 0;
  size = 0;
  /**
   * 0, or a key's number plus one. The bits that no number needs hold those of its hash, so that a probe seldom has to
   * read another key. A removed key keeps its slot until the index is compacted.
   */
  private slots = new Int32Array(FEWEST_SLOTS);
  /** As long as the last removal needed. */
  private isRemoved = new Uint8Array();

  constructor(dtype: DType, width: number) {
    this.keys = newKeyColumn(dtype, width);
  }

  /** The number of row `from` of the items, or MISSING. */
  find(items: KeyRows, from: number): number {
    return this.rowAt(this.slotOf(this.keys.hashOfItems(items, from), items, from));
  }

  findAll(items: KeyRows, count: number): Int32Array {
    const rows = new Int32Array(count);
    for (let at = 0; at < count; at++) rows[at] = this.find(items, at);
    return rows;
  }

  /** Gives the key's number, which is the next one if it is new. */
  add(items: KeyRows, from: number): number {
    const hash = this.keys.hashOfItems(items, from);
    let slot = this.slotOf(hash, items, from);
    const known = this.rowAt(slot);
    if (known !== MISSING) return known;
    if (this.reserve(this.rows + 1)) slot = this.slotOf(hash, items, from);
    this.keys.set(this.rows, items, from);
    this.fill(slot, hash, this.rows);
    this.size++;
    return this.rows++;
  }

  remove(items: KeyRows, from: number): void {
    const row = this.find(items, from);
    if (row === MISSING) return;
    this.isRemoved = grown(this.isRemoved, row + 1);
    this.isRemoved[row] = 1;
    this.size--;
  }

  /** Makes room for so many keys in all, and tells whether that has moved the slots. */
  reserve(rows: number): boolean {
    if (rows > MAX_KEYS) throw resourceExhausted(`cannot hold ${rows} distinct keys: the limit is ${MAX_KEYS}.`);
    this.keys.reserve(rows);
    if (rows <= this.slots.length * MOST_LOAD) return false;
    this.rehash(rows);
    return true;
  }

  /** The numbers of the keys that have not been removed. */
  liveRows(): Int32Array {
    const live = new Int32Array(this.size);
    for (let row = 0, place = 0; row < this.rows; row++) if (this.isLive(row)) live[place++] = row;
    return live;
  }

  /** Numbers the keys again, without gaps, and gives the numbers that they had. */
  compact(): Int32Array {
    const live = this.liveRows();
    this.keys.keep(live);
    this.rows = live.length;
    this.isRemoved = new Uint8Array();
    this.rehash(live.length);
    return live;
  }

  private isLive(row: number): boolean {
    return row >= this.isRemoved.length || this.isRemoved[row] === 0;
  }

  private rowAt(slot: number): number {
    const row = (this.slots[slot] & (this.slots.length - 1)) - 1;
    return row !== MISSING && this.isLive(row) ? row : MISSING;
  }

  /** The slot that has the key, or else the free one where it belongs. */
  private slotOf(hash: number, items: KeyRows, from: number): number {
    const { slots, keys } = this;
    const mask = slots.length - 1;
    for (let slot = hash & mask; ; slot = (slot + 1) & mask) {
      const word = slots[slot];
      if (word === 0 || (((word ^ hash) & ~mask) === 0 && keys.equals((word & mask) - 1, items, from))) return slot;
    }
  }

  private fill(slot: number, hash: number, row: number): void {
    this.slots[slot] = (hash & -this.slots.length) | (row + 1);
  }

  private rehash(rows: number): void {
    let length = FEWEST_SLOTS;
    while (rows > length * MOST_LOAD) length *= 2;
    this.slots = new Int32Array(length);
    for (let row = 0; row < this.rows; row++) {
      if (!this.isLive(row)) continue;
      const hash = this.keys.hashOfRow(row);
      let slot = hash & (length - 1);
      while (this.slots[slot] !== 0) slot = (slot + 1) & (length - 1);
      this.fill(slot, hash, row);
    }
  }
}
