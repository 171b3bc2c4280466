// Lookup tables. All kinds keep their entries alike, and differ in when they may change and how they are exported.

import type { DType } from "../../core/dtype.ts";
import { failedPrecondition, invalidArgument, MillraceError, unimplemented } from "../../core/errors.ts";
import { currentBudget } from "../../core/limits.ts";
import type { Attrs, TensorType } from "../../core/op.ts";
import { checkConcreteShape, elementCount, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { type HostResult, type HostTensor, tensorBytes } from "../../runtime/host.ts";
import { Resource, resourceOfKind } from "../../runtime/resource.ts";
import { itemsOf, type KeyRows, type PackedRows } from "./columns.ts";
import { Entries, type TableType } from "./entries.ts";

/** The keys of one call, or its keys and values. */
export interface Keys {
  readonly keys: KeyRows;
  readonly count: number;
}
interface Pairs extends Keys {
  readonly values: PackedRows;
}

/** How to make an empty table like one, given its dtypes and a name. */
export interface TableRecipe {
  readonly op: string;
  readonly attrs: Attrs;
  /** The op's inputs. */
  readonly markers: readonly Tensor[];
}

/** What a handle tells tracing: the type of a key, whose own contents are the type of a value. */
export function contentsOf({ keyDType, keyShape, valueDType, valueShape }: TableType): TensorType {
  return { dtype: keyDType, shape: keyShape, contents: { dtype: valueDType, shape: valueShape } };
}

/** Refuses a result that is too large before any of it is made. */
export function checkResult(dtype: DType, shape: Shape): Shape {
  checkConcreteShape(shape);
  currentBudget()?.requireRoom(tensorBytes(dtype, shape));
  return shape;
}

export abstract class Table extends Resource {
  protected entries: Entries;
  readonly contents: TensorType;

  constructor(
    name: string,
    readonly type: TableType,
  ) {
    super(name);
    this.contents = contentsOf(type);
    this.entries = new Entries(type);
  }

  get size(): number {
    return this.entries.index.size;
  }

  abstract recipe(): TableRecipe;
  abstract insert(keys: HostTensor, values: HostTensor): void;
  abstract remove(keys: HostTensor): void;
  /** Takes what `export` gave. */
  abstract import(keys: HostTensor, values: HostTensor): void;

  export(): HostResult[] {
    const { keyDType, valueDType, valueShape } = this.type;
    const { index, values } = this.entries;
    const rows = index.liveRows();
    return [
      { shape: checkResult(keyDType, [this.size]), data: index.keys.take(rows, []) },
      { shape: checkResult(valueDType, [this.size, ...valueShape]), data: values.take(rows, []) },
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
    checkResult(valueDType, shape);
    const wanted = this.keysOf(keys);
    const rows = this.entries.index.findAll(wanted.keys, wanted.count);
    return { shape, data: this.entries.values.take(rows, itemsOf(defaults.elements)) };
  }

  override destroy(): void {
    this.entries = new Entries(this.type);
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

  protected keysOf(keys: HostTensor): Keys {
    this.checkDTypes(keys.dtype);
    const rows = keys.tensor.storage.flatStrings ?? itemsOf(keys.elements);
    return { keys: rows, count: elementCount(this.batchShape(keys)) };
  }

  protected pairsOf(keys: HostTensor, values: HostTensor, batch = this.batchShape(keys)): Pairs {
    const { valueShape } = this.type;
    this.checkDTypes(keys.dtype, values.dtype);
    const [count, wanted] = [elementCount(batch), [...batch, ...valueShape]];
    // An exported dense table has an axis of size 1 for scalar keys and values alike.
    const isExportedColumn = batch.length < keys.rank && shapesAgree(values.shape, [count, elementCount(valueShape)]);
    if (!shapesAgree(values.shape, wanted) && !isExportedColumn) {
      throw invalidArgument(`the values must have shape ${showShape(wanted)}, but have ${showShape(values.shape)}.`);
    }
    return { keys: itemsOf(keys.elements), values: itemsOf(values.elements), count };
  }
}

/** A table that is filled once. */
export class StaticTable extends Table {
  isInitialized = false;

  recipe(): TableRecipe {
    return { op: "HashTableV2", attrs: {}, markers: [] };
  }

  /** `fill` enters so many keys. As in TensorFlow, a second initialisation is ignored if it has as many as the first. */
  initialize(count: number, fill: (entries: Entries) => void): void {
    if (this.isInitialized) {
      if (count === this.size) return;
      throw failedPrecondition(`table "${this.name}" was already initialised with other data.`);
    }
    const entries = new Entries(this.type, count);
    fill(entries);
    this.entries = entries;
    this.isInitialized = true;
  }

  import(keys: HostTensor, values: HostTensor): void {
    if (keys.size === 0) throw invalidArgument(`table "${this.name}" cannot be initialised with no keys.`);
    const pairs = this.pairsOf(keys, values);
    this.initialize(pairs.count, (entries) => {
      for (let at = 0; at < pairs.count; at++) entries.putOnce(pairs.keys, pairs.values, at);
    });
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

function putAll(entries: Entries, { keys, values, count }: Pairs): Entries {
  for (let at = 0; at < count; at++) entries.put(keys, values, at);
  return entries;
}

export class MutableTable extends Table {
  recipe(): TableRecipe {
    const { valueShape } = this.type;
    if (valueShape.length === 0) return { op: "MutableHashTableV2", attrs: {}, markers: [] };
    return { op: "MutableHashTableOfTensorsV2", attrs: { value_shape: valueShape }, markers: [] };
  }

  insert(keys: HostTensor, values: HostTensor): void {
    putAll(this.entries, this.pairsOf(keys, values));
  }

  remove(keys: HostTensor): void {
    const unwanted = this.keysOf(keys);
    this.entries.remove(unwanted.keys, unwanted.count);
  }

  import(keys: HostTensor, values: HostTensor): void {
    const pairs = this.pairsOf(keys, values);
    this.entries = putAll(new Entries(this.type, pairs.count), pairs);
  }
}

export const tableOf = (handle: HostTensor): Table => resourceOfKind(handle.tensor, Table, "a table");
