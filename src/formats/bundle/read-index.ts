// A bundle's index says where the bytes of each tensor lie. All of it is checked here, before anything is allocated.

import { fromBinary } from "@bufbuild/protobuf";
import { sameItems, total } from "../../core/arrays.ts";
import { bytesPerElement, type DType, dtypeFromCode, isHandle } from "../../core/dtype.ts";
import { byteKey, decodeText, fromByteKey } from "../../core/elements.ts";
import { dataLoss, MillraceError, messageOf, unimplemented } from "../../core/errors.ts";
import { elementCount, type Shape, showShape } from "../../core/shape.ts";
import {
  type BundleEntryProto,
  BundleEntryProtoSchema,
  BundleHeaderProto_Endianness,
  BundleHeaderProtoSchema,
} from "../../proto/bundle_pb.ts";
import { concreteShapeFromProto } from "../../proto/tensors.ts";
import { readTable } from "./read-table.ts";
import { fitsWhole, type Slice, sliceFromProto, sliceKey } from "./slices.ts";

/** The newest layout of bundles that Millrace knows, and the one that it writes. */
export const BUNDLE_VERSION = 1;
const NOT_ASCII = /[\x80-\xff]/;

export interface BundleEntry {
  readonly key: string;
  /** Absent for a variant, and for a dtype that Millrace lacks. */
  readonly dtype: DType | undefined;
  readonly shape: Shape;
  readonly proto: BundleEntryProto;
  /** The slices that it is stored as. If there are none, it has bytes of its own. */
  readonly parts: readonly { readonly slice: Slice; readonly entry: BundleEntry }[];
}

export interface BundleIndex {
  readonly shardCount: number;
  readonly entries: ReadonlyMap<string, BundleEntry>;
}

function parseEntry(key: string, bytes: Uint8Array, shardCount: number): BundleEntry {
  const proto = fromBinary(BundleEntryProtoSchema, bytes);
  const named = dtypeFromCode(proto.dtype);
  const dtype = named && isHandle(named) ? undefined : named;
  const shape = concreteShapeFromProto(proto.shape);
  const { shardId, offset, size } = proto;
  if (shardId < 0 || shardId >= shardCount || offset < 0n || size < 0n) {
    throw dataLoss(`"${key}" is said to lie at byte ${offset} of shard ${shardId}, of ${shardCount}.`);
  }
  if (dtype && proto.slices.length === 0) {
    const count = elementCount(shape);
    const fits = dtype === "string" ? size >= count : Number(size) === count * bytesPerElement(dtype);
    if (!fits) throw dataLoss(`"${key}" has ${size} bytes, which do not make ${dtype} ${showShape(shape)}.`);
  }
  return { key, dtype, shape, proto, parts: [] };
}

function withParts(whole: BundleEntry, table: ReadonlyMap<string, Uint8Array>, shardCount: number): BundleEntry {
  const { key, proto, shape } = whole;
  if (proto.slices.length === 0) return whole;
  const parts = proto.slices.map((box) => {
    const slice = sliceFromProto(box, shape);
    const bytes = fitsWhole(slice) && table.get(byteKey(sliceKey(key, box)));
    const entry = bytes && parseEntry(key, bytes, shardCount);
    const isPart = entry && entry.proto.dtype === proto.dtype && entry.proto.slices.length === 0;
    if (isPart && sameItems(entry.shape, slice.shape)) return { slice, entry };
    throw dataLoss(`the slice of "${key}" that starts at [${slice.start.join(", ")}] is missing or does not fit.`);
  });
  const corners = new Set(parts.map(({ slice }) => `${slice.start} ${slice.shape}`));
  const covered = total(parts.map(({ slice }) => elementCount(slice.shape)));
  if (corners.size === parts.length && covered === elementCount(shape)) return { ...whole, parts };
  throw dataLoss(`the slices of "${key}" do not make up its shape ${showShape(shape)}.`);
}

function parseIndex(table: ReadonlyMap<string, Uint8Array>): BundleIndex {
  const headerBytes = table.get("");
  if (!headerBytes) throw dataLoss("the index has no header.");
  const { numShards, endianness, version } = fromBinary(BundleHeaderProtoSchema, headerBytes);
  if (endianness !== BundleHeaderProto_Endianness.LITTLE) throw unimplemented("the checkpoint is big-endian.");
  if (version && version.minConsumer > BUNDLE_VERSION) {
    throw unimplemented(`the checkpoint needs a reader of version ${version.minConsumer}, not ${BUNDLE_VERSION}.`);
  }
  const entries = new Map<string, BundleEntry>();
  for (const [rawKey, bytes] of table) {
    // The keys of slices start with a zero byte.
    if (rawKey === "" || rawKey.startsWith("\0")) continue;
    const key = NOT_ASCII.test(rawKey) ? decodeText(fromByteKey(rawKey)) : rawKey;
    entries.set(key, withParts(parseEntry(key, bytes, numShards), table, numShards));
  }
  return { shardCount: numShards, entries };
}

export function readIndex(bytes: Uint8Array): BundleIndex {
  const table = readTable(bytes);
  try {
    return parseIndex(table);
  } catch (cause) {
    if (cause instanceof MillraceError && cause.code !== "INVALID_ARGUMENT") throw cause;
    throw dataLoss(`an entry is malformed: ${messageOf(cause)}`, { cause });
  }
}
