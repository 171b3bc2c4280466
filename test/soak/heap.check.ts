// Nothing that fills the JavaScript heap ends the process, and tables of millions of keys do not fill it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { HEAPLESS, JOBS } from "../product/limits/heap-jobs.ts";
import { figuresOf, megabytes, TIMEOUT_MS } from "./support.ts";

const FILL_HEAP = fileURLToPath(new URL("../product/limits/fill-heap.ts", import.meta.url));
const LARGE_TABLE = new URL("large-table.ts", import.meta.url);

describe("in a heap of 96 MB, at growing sizes", { concurrency: 2 }, () => {
  for (const name of Object.keys(JOBS)) {
    const isHeapless = HEAPLESS.names.includes(name);
    test(`${name} works ${isHeapless ? "at every size" : "and is then refused"}`, async () => {
      const args = [...process.execArgv, "--max-old-space-size=96", FILL_HEAP, "10000", "1.5", name];
      const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: TIMEOUT_MS });
      assert.ok(Number(stdout.split(": ").at(-1)) >= (isHeapless ? HEAPLESS.largest / 1.5 : 10_000), stdout);
    });
  }
});

for (const [kind, keys, mostBytesPerKey] of [
  ["int64", 20_000_000, 32],
  ["string", 5_000_000, 56],
]) {
  test(`a table of ${keys} ${kind} keys finds them all, in under ${mostBytesPerKey} bytes a key`, async (t) => {
    const { wrong, bytes } = await figuresOf(LARGE_TABLE, [kind, String(keys)]);
    t.diagnostic(`the table takes ${megabytes(bytes)}`);
    assert.equal(wrong, 0);
    assert.ok(bytes < keys * mostBytesPerKey);
  });
}
