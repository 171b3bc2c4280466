// TensorFlow's dense table is an open-addressed array, which it saves whole and restores without hashing again. So an
// export must put each key in a bucket where TensorFlow's probing finds it.

import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { fromElements } from "../../core/literal.ts";
import type { Attrs } from "../../core/op.ts";
import { check, is } from "../../core/rules.ts";
import { elementCount, shapesAgree, showShape } from "../../core/shape.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { zeros } from "../host-elements.ts";
import { murmur64 } from "../strings/hashes.ts";
import { itemsOf, type KeyColumn, type KeyRows, MISSING, newKeyColumn, type Row } from "./columns.ts";
import { Entries, showRow, type TableType } from "./entries.ts";
import { checkResult, type Keys, MutableTable, type TableRecipe } from "./table.ts";

const FEWEST_BUCKETS = 4;
const HASH_INCREMENT = 0x9e3779b97f4a7800n;

function hashOf(key: Row): bigint {
  const hashes = key.map((element) => (element instanceof Uint8Array ? murmur64(element) : BigInt(element as number)));
  if (hashes.length === 1) return BigInt.asUintN(64, hashes[0]);
  return hashes.reduce((a, b) => BigInt.asUintN(64, a ^ (b + HASH_INCREMENT + (a << 10n) + (a >> 4n))), 0n);
}

const isBucketCount = (count: number): boolean => count >= FEWEST_BUCKETS && Number.isInteger(Math.log2(count));

export class DenseTable extends MutableTable {
  private buckets: number;
  private readonly maxLoad: number;
  /** The key that marks a bucket as never used, then the one that marks it as emptied, or else the first again. */
  private readonly markers: KeyColumn;

  constructor(name: string, type: TableType, { empty_key, deleted_key }: Record<string, HostTensor>, attrs: Attrs) {
    super(name, type);
    this.buckets = attrs.initial_num_buckets as number;
    this.maxLoad = check("max_load_factor", attrs.max_load_factor as number, is.number({ above: 0, below: 1 }));
    this.markers = newKeyColumn(type.keyDType, empty_key.size);
    this.markers.reserve(2);
    this.markers.set(0, itemsOf(empty_key.elements), 0);
    this.markers.set(1, itemsOf((deleted_key ?? empty_key).elements), 0);
    if (deleted_key && this.markers.equals(0, itemsOf(deleted_key.elements), 0)) {
      throw invalidArgument("empty_key and deleted_key must differ.");
    }
    if (!isBucketCount(this.buckets)) {
      throw invalidArgument(`initial_num_buckets must be a power of 2 from ${FEWEST_BUCKETS} up, not ${this.buckets}.`);
    }
  }

  override recipe(): TableRecipe {
    const { keyDType, keyShape, valueShape } = this.type;
    const hasOneMarker = this.markers.equals(0, itemsOf(this.markers.take(Int32Array.of(1), [])), 0);
    if (hasOneMarker) throw unimplemented(`table "${this.name}" has no deleted_key, which TensorFlow 2 requires.`);
    return {
      op: "MutableDenseHashTableV2",
      attrs: { value_shape: valueShape, initial_num_buckets: this.buckets, max_load_factor: this.maxLoad },
      markers: [0, 1].map((row) => fromElements(keyDType, keyShape, this.markers.get(row))),
    };
  }

  override insert(keys: HostTensor, values: HostTensor): void {
    const needed = this.size + this.keysOf(keys).count;
    try {
      super.insert(keys, values);
      this.growFor(needed);
    } finally {
      // A budget may stop it halfway, and an export never ends if the keys outnumber the buckets.
      this.growFor(this.size);
    }
  }

  override import(keys: HostTensor, values: HostTensor): void {
    const [buckets = 1] = keys.shape;
    const wanted = [buckets, elementCount(this.type.keyShape)];
    if (!shapesAgree(keys.shape, wanted) && !shapesAgree(keys.shape, [buckets, ...this.type.keyShape])) {
      throw invalidArgument(`the keys must have shape ${showShape(wanted)}, but have ${showShape(keys.shape)}.`);
    }
    const [pairs, entries] = [this.pairsOf(keys, values, [buckets]), new Entries(this.type)];
    for (let at = 0; at < buckets; at++) {
      if (this.markerAt(pairs.keys, at) === MISSING) entries.put(pairs.keys, pairs.values, at);
    }
    this.entries = entries;
    if (isBucketCount(buckets)) this.buckets = buckets;
    this.growFor(this.size);
  }

  override export(): HostResult[] {
    const { keyDType, keyShape, valueDType, valueShape } = this.type;
    const shapeOfKeys = checkResult(keyDType, [this.buckets, elementCount(keyShape)]);
    const shapeOfValues = checkResult(valueDType, [this.buckets, elementCount(valueShape)]);
    const emptyKey = this.markers.take(Int32Array.of(0), []);
    const rows = this.rowsByBucket();
    return [
      { shape: shapeOfKeys, data: this.entries.index.keys.take(rows, itemsOf(emptyKey)) },
      { shape: shapeOfValues, data: this.entries.values.take(rows, itemsOf(zeros(valueDType, valueShape).data)) },
    ];
  }

  protected override keysOf(tensor: HostTensor): Keys {
    const { keys, count } = super.keysOf(tensor);
    for (let at = 0; at < count; at++) {
      const marker = this.markerAt(keys, at);
      if (marker === MISSING) continue;
      const key = showRow(this.markers.get(marker));
      throw invalidArgument(`${key} is the table's empty_key or deleted_key, so it cannot be a key.`);
    }
    return { keys, count };
  }

  private markerAt(keys: KeyRows, at: number): number {
    if (this.markers.equals(0, keys, at)) return 0;
    return this.markers.equals(1, keys, at) ? 1 : MISSING;
  }

  private rowsByBucket(): Int32Array {
    const { buckets } = this;
    const { index } = this.entries;
    const rows = new Int32Array(buckets).fill(MISSING);
    for (const row of index.liveRows()) {
      let bucket = Number(hashOf(index.keys.get(row)) % BigInt(buckets));
      for (let probes = 1; rows[bucket] !== MISSING; probes++) bucket = (bucket + probes) % buckets;
      rows[bucket] = row;
    }
    return rows;
  }

  private growFor(entries: number): void {
    while (entries > this.buckets * this.maxLoad) this.buckets *= 2;
  }
}
