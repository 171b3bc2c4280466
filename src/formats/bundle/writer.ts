// Writes tensors as a bundle with one shard. Their bytes pass through one small buffer, which spares small tensors a
// write each, and stays valid during a write even if ops that run meanwhile move the storage.

import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { dtypeCode, holdsObjects } from "../../core/dtype.ts";
import { encodeText } from "../../core/elements.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { fetchToHost } from "../../core/foreign-tensor.ts";
import type { Storage } from "../../core/storage.ts";
import { runTaskAsync } from "../../core/task.ts";
import { Tensor } from "../../core/tensor.ts";
import * as io from "../../io/index.ts";
import type { FillOptions } from "../../io/writer.ts";
import { type BundleEntryProto, BundleEntryProtoSchema, BundleHeaderProtoSchema } from "../../proto/bundle_pb.ts";
import { shapeToProto } from "../../proto/tensors.ts";
import { crc32c, maskCrc } from "../crc32c.ts";
import { BUNDLE_VERSION } from "./read-index.ts";
import { shardSuffix } from "./reader.ts";
import { encodeTable, type TableEntry } from "./write-table.ts";

const BUFFER_BYTES = 2 ** 20;

/** An entry that is copied from another bundle as it is, checksum included. See `BundleReader.readRaw`. */
interface RawValue {
  readonly proto: BundleEntryProto;
  readonly bytes: Uint8Array;
}

export type BundleValue = Tensor | RawValue;

class ShardWriter {
  position = 0;
  private readonly buffer = new Uint8Array(BUFFER_BYTES);
  private filled = 0;

  constructor(private readonly file: io.FileWriter) {}

  /** Appends the bytes, and gives their checksum. They are asked for anew after each write. */
  async append(source: Pick<Storage, "bytes" | "byteLength">, previousCrc = 0): Promise<number> {
    let crc = previousCrc;
    for (let start = 0; start < source.byteLength; ) {
      const piece = source.bytes(start, Math.min(source.byteLength - start, BUFFER_BYTES - this.filled));
      crc = crc32c(piece, crc);
      this.buffer.set(piece, this.filled);
      start += piece.length;
      this.filled += piece.length;
      if (this.filled === BUFFER_BYTES) await this.drain();
    }
    this.position += source.byteLength;
    return crc;
  }

  appendBytes(bytes: Uint8Array, previousCrc = 0): Promise<number> {
    const view = (start = 0, length = 0): Uint8Array => bytes.subarray(start, start + length);
    return this.append({ byteLength: bytes.length, bytes: view }, previousCrc);
  }

  async drain(): Promise<void> {
    await this.file.write(this.buffer.subarray(0, this.filled));
    this.filled = 0;
  }
}

/** The lengths are stored as varints, but summed as uint32. Their own checksum and the strings follow. */
async function appendStrings(shard: ShardWriter, strings: readonly Uint8Array[]): Promise<number> {
  const lengths = Uint32Array.from(strings, ({ length }) => length);
  const varints = new BinaryWriter();
  for (const length of lengths) varints.uint32(length);
  await shard.appendBytes(varints.finish());
  let crc = crc32c(new Uint8Array(lengths.buffer));
  crc = await shard.appendBytes(new BinaryWriter().fixed32(maskCrc(crc)).finish(), crc);
  for (const string of strings) crc = await shard.appendBytes(string, crc);
  return crc;
}

async function appendValue(
  shard: ShardWriter,
  value: BundleValue,
): Promise<Pick<BundleEntryProto, "dtype" | "shape" | "crc32c">> {
  if (!(value instanceof Tensor)) {
    await shard.appendBytes(value.bytes);
    return value.proto;
  }
  const copy = await runTaskAsync(fetchToHost(value));
  try {
    const { dtype, storage, sizes } = copy;
    await storage.fetch?.();
    const crc = await (dtype === "string"
      ? appendStrings(shard, storage.objects as Uint8Array[])
      : shard.append(storage));
    return { dtype: dtypeCode(dtype), shape: shapeToProto(sizes), crc32c: maskCrc(crc) };
  } finally {
    copy.dispose();
  }
}

async function writeShard(file: io.FileWriter, values: ReadonlyMap<string, BundleValue>): Promise<TableEntry[]> {
  const shard = new ShardWriter(file);
  const entries: TableEntry[] = [];
  for (const [key, value] of values) {
    const offset = BigInt(shard.position);
    const { dtype, shape, crc32c } = await appendValue(shard, value);
    const entry = create(BundleEntryProtoSchema, {
      dtype,
      shape,
      crc32c,
      offset,
      size: BigInt(shard.position) - offset,
    });
    entries.push([encodeText(key), toBinary(BundleEntryProtoSchema, entry)]);
  }
  await shard.drain();
  await file.sync();
  await file.close();
  return entries;
}

function checkEntry(key: string, value: BundleValue): void {
  // The empty key is the header's, and those of slices start with a zero byte.
  if (key === "" || key.startsWith("\0") || /\p{Surrogate}/u.test(key)) {
    throw invalidArgument(`${JSON.stringify(key)} cannot be a key in a checkpoint.`);
  }
  if (value instanceof Tensor && holdsObjects(value.dtype) && value.dtype !== "string") {
    throw unimplemented(`"${key}" has dtype ${value.dtype}, which cannot be stored in a checkpoint.`);
  }
}

/**
 * Writes and syncs `PREFIX.data-00000-of-00001`, and then `PREFIX.index`, in a folder that exists. Both are written in
 * place, so use a prefix that nothing refers to yet. The tensors must not be disposed until the promise settles.
 */
export async function writeBundle(
  prefix: io.PathLike,
  values: ReadonlyMap<string, BundleValue>,
  options: FillOptions = {},
): Promise<void> {
  for (const [key, value] of values) checkEntry(key, value);
  const file = await io.openWriter(io.addSuffix(prefix, shardSuffix(0, 1)), options);
  const entries = await writeShard(file, values).finally(() => file.abort());
  const header = create(BundleHeaderProtoSchema, { numShards: 1, version: { producer: BUNDLE_VERSION } });
  entries.push([new Uint8Array(), toBinary(BundleHeaderProtoSchema, header)]);
  await io.writeFile(io.addSuffix(prefix, ".index"), encodeTable(entries), { ...options, sync: true });
}
