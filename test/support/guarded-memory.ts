// Storage that touches an inaccessible page, so that native code which strays by one byte kills the test's process.

import assert from "node:assert/strict";
import koffi from "koffi";
import { roundUp } from "../../src/core/arrays.ts";
import { Storage } from "../../src/core/storage.ts";

const PROT_NONE = 0;
const PROT_READ_WRITE = 3;
const MAP_PRIVATE_ANONYMOUS = 0x22;

let libc: ReturnType<typeof loadLibc> | undefined;

function loadLibc() {
  const host = koffi.load(null);
  return {
    pageBytes: host.func("getpagesize", "int", [])(),
    mmap: host.func("mmap", "int64", ["int64", "int64", "int", "int", "int", "int64"]),
    mprotect: host.func("mprotect", "int", ["int64", "int64", "int"]),
    munmap: host.func("munmap", "int", ["int64", "int64"]),
  };
}

/**
 * Zeroed bytes with a guard page directly before or after them. Linux only. Its last `release()` unmaps it, and no
 * view of it may be used after that.
 */
export function guardedStorage(byteLength: number, side: "before" | "after"): Storage {
  libc ??= loadLibc();
  const { pageBytes, mmap, mprotect, munmap } = libc;
  const openBytes = roundUp(Math.max(byteLength, 1), pageBytes);
  const mappedBytes = openBytes + 2 * pageBytes;
  const mapping = mmap(0, mappedBytes, PROT_NONE, MAP_PRIVATE_ANONYMOUS, -1, 0);
  assert.notEqual(mapping, -1);
  const start = mapping + pageBytes;
  assert.equal(mprotect(start, openBytes, PROT_READ_WRITE), 0);

  const byteOffset = side === "before" ? 0 : openBytes - byteLength;
  const block = { buffer: koffi.view(BigInt(start), openBytes) };
  const recycle = () => {
    block.buffer = new ArrayBuffer(0);
    assert.equal(munmap(mapping, mappedBytes), 0);
  };
  return new Storage(block, byteOffset, byteLength, start + byteOffset, { recycle });
}
