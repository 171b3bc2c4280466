import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Allocator } from "../../../../src/backends/cpu/wasm/allocator.ts";

const START = 4096;
const LIMIT = 1 << 16;

const growUpToLimit = (end) => (end <= LIMIT ? Math.ceil(end / 1024) * 1024 : undefined);

function largestGap(spans) {
  const ordered = spans.toSorted((a, b) => a.start - b.start);
  const ends = [START, ...ordered.map(({ start, size }) => start + size)];
  const gaps = [...ordered.map(({ start }) => start), LIMIT].map((start, at) => start - ends[at]);
  assert.ok(Math.min(...gaps) >= 0, "spans overlap, or leave the range");
  return Math.max(...gaps);
}

test("spans are aligned and apart, are refused only if no gap fits, and merge when freed", () => {
  const step = fc.oneof(fc.record({ allocate: fc.nat(6000) }), fc.record({ free: fc.nat(1000) }));
  const property = fc.property(fc.array(step, { maxLength: 300, size: "max" }), (steps) => {
    const allocator = new Allocator(START, growUpToLimit);
    const live = [];
    for (const { allocate, free } of steps) {
      if (allocate === undefined) {
        if (live.length > 0) allocator.free(live.splice(free % live.length, 1)[0]);
        continue;
      }
      const span = allocator.allocate(allocate);
      assert.equal(span !== undefined, largestGap(live) >= Math.max(allocate, 1));
      if (!span) continue;
      assert.ok(span.start % 64 === 0 && span.size >= allocate);
      live.push(span);
    }
    for (const span of live) allocator.free(span);
    assert.equal(allocator.usedBytes, 0);
    assert.equal(allocator.allocate(LIMIT - START).start, START);
  });
  fc.assert(property, { seed: 1 });
});
