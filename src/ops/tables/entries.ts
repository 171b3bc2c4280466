// What a table holds: an index of keys, and a value for each, in the order in which the keys arrived.

import type { DType } from "../../core/dtype.ts";
import { failedPrecondition } from "../../core/errors.ts";
import { currentBudget } from "../../core/limits.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import { showBytes } from "../strings/bytes.ts";
import { type Column, type KeyRows, MISSING, newColumn, type PackedRows, type Row } from "./columns.ts";
import { KeyIndex } from "./key-index.ts";

export interface TableType {
  readonly keyDType: DType;
  readonly keyShape: Shape;
  readonly valueDType: DType;
  readonly valueShape: Shape;
}

/** What the index takes for a key, at its emptiest. */
const INDEX_BYTES = 12;

export const showRow = (row: Row): string =>
  row.map((element) => (element instanceof Uint8Array ? showBytes(element) : element)).join(", ");

function sameElement(a: unknown, b: unknown): boolean {
  if (!(a instanceof Uint8Array && b instanceof Uint8Array)) return a === b;
  return a.length === b.length && a.every((byte, at) => byte === b[at]);
}

export class Entries {
  readonly index: KeyIndex;
  readonly values: Column;

  /** @param expected How many keys to make room for. */
  constructor({ keyDType, keyShape, valueDType, valueShape }: TableType, expected = 0) {
    this.index = new KeyIndex(keyDType, elementCount(keyShape));
    this.values = newColumn(valueDType, elementCount(valueShape));
    this.index.reserve(expected);
    this.values.reserve(expected && expected + 1);
  }

  /** Enters row `at` of the keys and of the values. A key that is there already gets the new value. */
  put(keys: KeyRows, values: PackedRows, at: number): void {
    const { index } = this;
    const budget = currentBudget();
    if (budget && index.find(keys, at) === MISSING) {
      budget.take(INDEX_BYTES + index.keys.bytesFor(keys, at) + this.values.bytesFor(values, at));
    }
    this.values.set(this.rowFor(keys, at), values, at);
  }

  /** As `put`, for scalars. A key may come again only with the same value. */
  putOnce(keys: KeyRows, values: PackedRows, at: number): void {
    const { rows } = this.index;
    const row = this.rowFor(keys, at);
    const earlier = row < rows ? this.values.get(row) : undefined;
    this.values.set(row, values, at);
    if (!earlier || sameElement(earlier[0], this.values.get(row)[0])) return;
    const both = `${showRow(earlier)} and ${showRow(this.values.get(row))}`;
    throw failedPrecondition(`key ${showRow(this.index.keys.get(row))} is given two values, ${both}.`);
  }

  remove(keys: KeyRows, count: number): void {
    const { index } = this;
    for (let at = 0; at < count; at++) index.remove(keys, at);
    if (index.rows > 2 * index.size) this.values.keep(index.compact());
  }

  private rowFor(keys: KeyRows, at: number): number {
    // There is room for one more value first, so that a lack of memory leaves no key without one.
    this.values.reserve(this.index.rows + 1);
    return this.index.add(keys, at);
  }
}
