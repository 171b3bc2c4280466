// Builds a checkpoint's index: sorted entries in data blocks, an index block with the last key of each, and a footer.

import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { crc32c, maskCrc } from "../crc32c.ts";
import { FOOTER_BYTES, TABLE_MAGIC, UNCOMPRESSED } from "./read-table.ts";

export type TableEntry = readonly [key: Uint8Array, value: Uint8Array];

/** A reader checks a whole block to find one key, so blocks end once they hold this much. */
const BLOCK_BYTES = 64 * 1024;
/** Every so many entries a key is stored whole, so that a binary search can start there. */
const RESTART_INTERVAL = 16;

function sharedLength(a: Uint8Array, b: Uint8Array): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

function compareKeys([a]: TableEntry, [b]: TableEntry): number {
  const at = sharedLength(a, b);
  return (a[at] ?? -1) - (b[at] ?? -1);
}

function encodeRun(entries: readonly TableEntry[]): Uint8Array {
  const run = new BinaryWriter();
  for (const [at, [key, value]] of entries.entries()) {
    const shared = at === 0 ? 0 : sharedLength(entries[at - 1][0], key);
    run.uint32(shared);
    run.uint32(key.length - shared);
    run.uint32(value.length);
    run.raw(key.subarray(shared)).raw(value);
  }
  return run.finish();
}

/** The block with its kind of compression, which its checksum covers too. Even an empty block has one restart. */
function encodeBlock(entries: readonly TableEntry[]): Uint8Array {
  const block = new BinaryWriter();
  const restarts: number[] = [];
  let offset = 0;
  for (let first = 0; first < Math.max(entries.length, 1); first += RESTART_INTERVAL) {
    const run = encodeRun(entries.slice(first, first + RESTART_INTERVAL));
    restarts.push(offset);
    block.raw(run);
    offset += run.length;
  }
  for (const word of [...restarts, restarts.length]) block.fixed32(word);
  return block.raw(Uint8Array.of(UNCOMPRESSED)).finish();
}

function* splitIntoBlocks(entries: readonly TableEntry[]): Iterable<TableEntry[]> {
  let [first, size] = [0, 0];
  for (const [at, [key, value]] of entries.entries()) {
    size += key.length + value.length;
    if (size < BLOCK_BYTES && at < entries.length - 1) continue;
    yield entries.slice(first, at + 1);
    [first, size] = [at + 1, 0];
  }
}

/** @param entries In any order, with distinct keys. */
export function encodeTable(entries: readonly TableEntry[]): Uint8Array {
  const table = new BinaryWriter();
  let offset = 0;
  const addBlock = (content: readonly TableEntry[]): Uint8Array => {
    const block = encodeBlock(content);
    const size = block.length - 1;
    const handle = new BinaryWriter().uint64(offset).uint64(size).finish();
    table.raw(block).fixed32(maskCrc(crc32c(block)));
    offset += block.length + 4;
    return handle;
  };
  const blocks = [...splitIntoBlocks(entries.toSorted(compareKeys))];
  const index = blocks.map((block): TableEntry => [block[block.length - 1][0], addBlock(block)]);
  const footer = new Uint8Array(FOOTER_BYTES);
  // The first handle is that of a block of metadata, of which bundles have none.
  footer.set([...addBlock([]), ...addBlock(index)]);
  footer.set(TABLE_MAGIC, FOOTER_BYTES - TABLE_MAGIC.length);
  return table.raw(footer).finish();
}
