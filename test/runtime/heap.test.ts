import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Heap } from "../../src/backends/heap.ts";

test("a released buffer serves a size that differs a little", () => {
  const heap = new Heap();
  const first = heap.allocate(1_000_000);
  first.release();
  const second = heap.allocate(1_010_000);
  assert.equal(second.block, first.block);
  assert.equal(second.bytes().length, 1_010_000);
});

test("storage has room for its bytes and shares them with no other, whatever was released before", () => {
  const steps = fc.array(fc.record({ size: fc.integer({ min: 0, max: 5000 }), isReleased: fc.boolean() }), {
    maxLength: 200,
    size: "max",
  });
  const property = fc.property(steps, (list) => {
    const heap = new Heap();
    const live = [];
    for (const [mark, { size, isReleased }] of list.entries()) {
      const storage = heap.allocate(size);
      storage.bytes().fill(mark);
      if (isReleased) storage.release();
      else live.push({ storage, expected: new Uint8Array(size).fill(mark) });
    }
    for (const { storage, expected } of live) assert.deepEqual(storage.bytes(), expected);
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
});
