// TensorFlow's dense table is an open-addressed array, which it saves whole and restores without hashing again. So an
// export must put each key in a bucket where TensorFlow's probing finds it.

import { invalidArgument } from "../../core/errors.ts";
import { elementCount, shapesAgree, showShape } from "../../core/shape.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import { zeros } from "../sparse/elements.ts";
import { murmur64 } from "../strings/hashes.ts";
import { identityOf, MutableTable, type Row, showRow, type TableType } from "./table.ts";

export interface DenseLayout {
  /** Marks a bucket that was never used. */
  readonly emptyKey: Row;
  /** Marks a bucket whose entry was removed. */
  readonly deletedKey: Row | undefined;
  readonly initialBuckets: number;
  readonly maxLoad: number;
}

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
  private readonly markers: readonly unknown[];

  constructor(
    name: string,
    type: TableType,
    private readonly layout: DenseLayout,
  ) {
    super(name, type);
    const { emptyKey, deletedKey, initialBuckets, maxLoad } = layout;
    this.buckets = initialBuckets;
    this.markers = (deletedKey ? [emptyKey, deletedKey] : [emptyKey]).map(identityOf);
    if (this.markers[0] === this.markers[1]) throw invalidArgument("empty_key and deleted_key must differ.");
    if (!(maxLoad > 0 && maxLoad < 1)) throw invalidArgument(`max_load_factor must be in (0, 1), but is ${maxLoad}.`);
    if (!isBucketCount(initialBuckets)) {
      throw invalidArgument(
        `initial_num_buckets must be a power of 2 from ${FEWEST_BUCKETS} up, not ${initialBuckets}.`,
      );
    }
  }

  override insert(keys: HostTensor, values: HostTensor): void {
    const needed = this.size + this.keysOf(keys).length;
    super.insert(keys, values);
    this.growFor(needed);
  }

  override import(keys: HostTensor, values: HostTensor): void {
    const [buckets = 1] = keys.shape;
    const wanted = [buckets, elementCount(this.type.keyShape)];
    if (!shapesAgree(keys.shape, wanted) && !shapesAgree(keys.shape, [buckets, ...this.type.keyShape])) {
      throw invalidArgument(`the keys must have shape ${showShape(wanted)}, but have ${showShape(keys.shape)}.`);
    }
    this.replace(this.entriesOf(keys, values, [buckets]).filter((entry) => !this.isMarker(entry.key)));
    if (isBucketCount(buckets)) this.buckets = buckets;
    this.growFor(this.size);
  }

  override export(): HostResult[] {
    const { buckets, type, layout } = this;
    const keys = zeros(type.keyDType, [buckets, elementCount(type.keyShape)]);
    const values = zeros(type.valueDType, [buckets, elementCount(type.valueShape)]);
    const write = ({ data }: typeof keys, bucket: number, row: Row): void => {
      for (let at = 0; at < row.length; at++) data[bucket * row.length + at] = row[at];
    };
    for (let bucket = 0; bucket < buckets; bucket++) write(keys, bucket, layout.emptyKey);
    const isTaken = new Uint8Array(buckets);
    for (const { key, value } of this.entries.values()) {
      let bucket = Number(hashOf(key) % BigInt(buckets));
      for (let probes = 1; isTaken[bucket]; probes++) bucket = (bucket + probes) % buckets;
      isTaken[bucket] = 1;
      write(keys, bucket, key);
      write(values, bucket, value);
    }
    return [keys, values];
  }

  protected override keysOf(keys: HostTensor): Row[] {
    const rows = super.keysOf(keys);
    const marker = rows.find((key) => this.isMarker(key));
    if (marker)
      throw invalidArgument(`${showRow(marker)} is the table's empty_key or deleted_key, so it cannot be a key.`);
    return rows;
  }

  private isMarker(key: Row): boolean {
    return this.markers.includes(identityOf(key));
  }

  private growFor(entries: number): void {
    while (entries > this.buckets * this.layout.maxLoad) this.buckets *= 2;
  }
}
