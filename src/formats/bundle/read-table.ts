// A checkpoint's index is a sorted table in LevelDB's layout: data blocks, an index block that lists them, and a footer
// that points to the index block.

import { snappyUncompress } from "hysnappy";
import { byteKey } from "../../core/elements.ts";
import { dataLoss } from "../../core/errors.ts";
import { crc32c, maskCrc } from "../crc32c.ts";
import { Cursor } from "./cursor.ts";

export const FOOTER_BYTES = 48;
export const TABLE_MAGIC = Uint8Array.of(0x57, 0xfb, 0x80, 0x8b, 0x24, 0x75, 0x47, 0xdb);

export const UNCOMPRESSED = 0;
const SNAPPY = 1;
/** Snappy's densest item turns 3 bytes into 64. */
const MOST_SNAPPY_GROWTH = 22;

interface BlockHandle {
  readonly offset: number;
  readonly size: number;
}

const readHandle = (cursor: Cursor): BlockHandle => ({ offset: cursor.varint(), size: cursor.varint() });

function uncompress(compressed: Uint8Array, what: string): Uint8Array {
  const length = new Cursor(compressed, what).varint();
  if (length > compressed.length * MOST_SNAPPY_GROWTH) throw dataLoss(`${what} cannot expand to ${length} bytes.`);
  try {
    return snappyUncompress(compressed, length);
  } catch (cause) {
    throw dataLoss(`${what} is not valid Snappy data.`, { cause });
  }
}

/** A block is followed by its kind of compression, and by a checksum of both. */
function blockAt(table: Uint8Array, { offset, size }: BlockHandle, what: string): Uint8Array {
  const cursor = new Cursor(table.subarray(offset), what);
  const checked = cursor.take(size + 1);
  if (cursor.uint32() !== maskCrc(crc32c(checked))) throw dataLoss(`${what} does not match its checksum.`);
  if (checked[size] === UNCOMPRESSED) return checked.subarray(0, size);
  if (checked[size] === SNAPPY) return uncompress(checked.subarray(0, size), what);
  throw dataLoss(`${what} has the unknown compression ${checked[size]}.`);
}

function* entriesOfBlock(table: Uint8Array, handle: BlockHandle): Iterable<[string, Uint8Array]> {
  const what = `the block at byte ${handle.offset}`;
  const block = blockAt(table, handle, what);
  // The offsets at the end serve a binary search. All entries are read in order here, so they are skipped.
  const end = block.length - 4 * (new Cursor(block.subarray(-4), what).uint32() + 1);
  if (end < 0) throw dataLoss(`${what} ends too soon.`);
  const cursor = new Cursor(block.subarray(0, end), what);
  let key = "";
  while (!cursor.isAtEnd) {
    const [shared, unshared, valueLength] = [cursor.varint(), cursor.varint(), cursor.varint()];
    if (shared > key.length) throw dataLoss(`${what} has a key that repeats more than the one before it holds.`);
    key = key.slice(0, shared) + byteKey(cursor.take(unshared));
    yield [key, cursor.take(valueLength)];
  }
}

/** Every entry of a table. Keys are in the form of `byteKey`, since they need not be text. */
export function readTable(table: Uint8Array): Map<string, Uint8Array> {
  const magic = table.subarray(-TABLE_MAGIC.length);
  if (table.length < FOOTER_BYTES || byteKey(magic) !== byteKey(TABLE_MAGIC)) {
    throw dataLoss("the file is cut short, or is not the index of a checkpoint.");
  }
  const footer = new Cursor(table.subarray(-FOOTER_BYTES), "the footer");
  const [, index] = [readHandle(footer), readHandle(footer)];
  const entries = new Map<string, Uint8Array>();
  let end = 0;
  for (const [, pointer] of entriesOfBlock(table, index)) {
    const handle = readHandle(new Cursor(pointer, "the list of blocks"));
    if (handle.offset < end) throw dataLoss(`the block at byte ${handle.offset} overlaps an earlier one.`);
    end = handle.offset + handle.size;
    for (const [key, value] of entriesOfBlock(table, handle)) entries.set(key, value);
  }
  return entries;
}
