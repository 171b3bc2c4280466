// Lookup tables. All kinds keep their entries in a Map, and differ in when they may change and how they are exported.

import { times } from "../../core/arrays.ts";
import type { DType } from "../../core/dtype.ts";
import { byteKey } from "../../core/elements.ts";
import { failedPrecondition, invalidArgument, MillraceError, unimplemented } from "../../core/errors.ts";
import { currentBudget, OBJECT_BYTES, REFERENCE_BYTES } from "../../core/limits.ts";
import type { TensorType } from "../../core/op.ts";
import { elementCount, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { Resource, resourceOfKind } from "../../runtime/resource.ts";
import { zeros } from "../sparse/elements.ts";
import { showBytes } from "../strings/bytes.ts";

export interface TableType {
  readonly keyDType: DType;
  readonly keyShape: Shape;
  readonly valueDType: DType;
  readonly valueShape: Shape;
}

/** The elements of one key or one value. */
export type Row = readonly unknown[];

export interface Entry {
  readonly key: Row;
  readonly value: Row;
}

const primitiveOf = (element: unknown): unknown => (element instanceof Uint8Array ? byteKey(element) : element);

/** Something that is the same for equal rows, as a Map compares its keys. */
export function identityOf(row: Row): unknown {
  return row.length === 1 ? primitiveOf(row[0]) : JSON.stringify(row.map((element) => String(primitiveOf(element))));
}

export const showRow = (row: Row): string =>
  row.map((element) => (element instanceof Uint8Array ? showBytes(element) : element)).join(", ");

/** What a handle tells tracing: the type of a key, whose own contents are the type of a value. */
export function contentsOf({ keyDType, keyShape, valueDType, valueShape }: TableType): TensorType {
  return { dtype: keyDType, shape: keyShape, contents: { dtype: valueDType, shape: valueShape } };
}

function splitIntoRows({ elements }: HostTensor, count: number, width: number): Row[] {
  return times(count, (row) => times(width, (at) => elements[row * width + at]));
}

export abstract class Table extends Resource {
  protected entries = new Map<unknown, Entry>();
  readonly contents: TensorType;

  constructor(
    name: string,
    readonly type: TableType,
  ) {
    super(name);
    this.contents = contentsOf(type);
  }

  get size(): number {
    return this.entries.size;
  }

  abstract insert(keys: HostTensor, values: HostTensor): void;
  abstract remove(keys: HostTensor): void;
  /** Takes what `export` gave. */
  abstract import(keys: HostTensor, values: HostTensor): void;

  export(): HostResult[] {
    const entries = [...this.entries.values()];
    return [
      { shape: [this.size], data: entries.flatMap((entry) => entry.key) },
      { shape: [this.size, ...this.type.valueShape], data: entries.flatMap((entry) => entry.value) },
    ];
  }

  /** `defaults` is one value for all missing keys, or one for each key. */
  find(keys: HostTensor, defaults: HostTensor): HostResult {
    const { valueDType, valueShape } = this.type;
    this.checkDTypes(keys.dtype, defaults.dtype);
    const shape = [...this.batchShape(keys), ...valueShape];
    if (!shapesAgree(defaults.shape, valueShape) && !shapesAgree(defaults.shape, shape)) {
      const wanted = `${showShape(valueShape)} or ${showShape(shape)}`;
      throw invalidArgument(`the default value must have shape ${wanted}, but has ${showShape(defaults.shape)}.`);
    }
    const found = zeros(valueDType, shape);
    const [width, fallback] = [elementCount(valueShape), defaults.elements];
    this.keysOf(keys).forEach((key, row) => {
      const value = this.entries.get(identityOf(key))?.value;
      for (let at = 0; at < width; at++) {
        found.data[row * width + at] = value ? value[at] : fallback[(row * width + at) % fallback.length];
      }
    });
    return found;
  }

  override destroy(): void {
    this.entries.clear();
  }

  checkDTypes(key: DType, value = this.type.valueDType): void {
    const { keyDType, valueDType } = this.type;
    if (key === keyDType && value === valueDType) return;
    throw invalidArgument(`table "${this.name}" maps ${keyDType} to ${valueDType}, not ${key} to ${value}.`);
  }

  /** The axes of `keys` that are not those of one key. */
  private batchShape({ shape }: HostTensor): Shape {
    const { keyShape } = this.type;
    const rank = Math.max(shape.length - keyShape.length, 0);
    if (shapesAgree(shape.slice(rank), keyShape)) return shape.slice(0, rank);
    throw invalidArgument(`the shape of the keys must end with ${showShape(keyShape)}, but is ${showShape(shape)}.`);
  }

  protected keysOf(keys: HostTensor): Row[] {
    this.checkDTypes(keys.dtype);
    return splitIntoRows(keys, elementCount(this.batchShape(keys)), elementCount(this.type.keyShape));
  }

  protected entriesOf(keys: HostTensor, values: HostTensor, batch = this.batchShape(keys)): Entry[] {
    const { keyShape, valueShape } = this.type;
    this.checkDTypes(keys.dtype, values.dtype);
    const [count, wanted] = [elementCount(batch), [...batch, ...valueShape]];
    // An exported dense table has an axis of size 1 for scalar keys and values alike.
    const isExportedColumn = batch.length < keys.rank && shapesAgree(values.shape, [count, elementCount(valueShape)]);
    if (!shapesAgree(values.shape, wanted) && !isExportedColumn) {
      throw invalidArgument(`the values must have shape ${showShape(wanted)}, but have ${showShape(values.shape)}.`);
    }
    const valueRows = splitIntoRows(values, count, elementCount(valueShape));
    return splitIntoRows(keys, count, elementCount(keyShape)).map((key, at) => ({ key, value: valueRows[at] }));
  }
}

/** A table that is filled once. */
export class StaticTable extends Table {
  isInitialized = false;

  /** As in TensorFlow, a second initialisation is ignored if it has as many entries as the first. */
  initialize(entries: readonly Entry[]): void {
    if (this.isInitialized) {
      if (entries.length === this.size) return;
      throw failedPrecondition(`table "${this.name}" was already initialised with other data.`);
    }
    const filled = new Map<unknown, Entry>();
    for (const entry of entries) {
      const identity = identityOf(entry.key);
      const earlier = filled.get(identity);
      if (earlier && identityOf(earlier.value) !== identityOf(entry.value)) {
        const values = `${showRow(earlier.value)} and ${showRow(entry.value)}`;
        throw failedPrecondition(`key ${showRow(entry.key)} is given two values, ${values}.`);
      }
      filled.set(identity, entry);
    }
    this.entries = filled;
    this.isInitialized = true;
  }

  import(keys: HostTensor, values: HostTensor): void {
    if (keys.size === 0) throw invalidArgument(`table "${this.name}" cannot be initialised with no keys.`);
    this.initialize(this.entriesOf(keys, values));
  }

  override find(keys: HostTensor, defaults: HostTensor): HostResult {
    if (!this.isInitialized) throw failedPrecondition(`table "${this.name}" has not been initialised.`);
    return super.find(keys, defaults);
  }

  override export(): HostResult[] {
    if (!this.isInitialized) throw new MillraceError("ABORTED", `table "${this.name}" has not been initialised.`);
    return super.export();
  }

  insert(): void {
    throw unimplemented(`table "${this.name}" is static. Use a mutable table to insert keys.`);
  }

  remove(): void {
    throw unimplemented(`table "${this.name}" is static. Use a mutable table to remove keys.`);
  }

  override destroy(): void {
    super.destroy();
    this.isInitialized = false;
  }
}

export class MutableTable extends Table {
  insert(keys: HostTensor, values: HostTensor): void {
    this.add(this.entriesOf(keys, values));
  }

  remove(keys: HostTensor): void {
    for (const key of this.keysOf(keys)) this.entries.delete(identityOf(key));
  }

  import(keys: HostTensor, values: HostTensor): void {
    this.replace(this.entriesOf(keys, values));
  }

  protected add(entries: readonly Entry[]): void {
    const budget = currentBudget();
    for (const entry of entries) {
      const identity = identityOf(entry.key);
      if (budget && !this.entries.has(identity)) budget.take(OBJECT_BYTES + REFERENCE_BYTES * entry.value.length);
      this.entries.set(identity, entry);
    }
  }

  protected replace(entries: readonly Entry[]): void {
    this.entries.clear();
    this.add(entries);
  }
}

export const tableOf = (handle: HostTensor): Table => resourceOfKind(handle.tensor, Table, "a table");
