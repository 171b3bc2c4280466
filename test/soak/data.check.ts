// A pipeline's memory stays flat over a file that is several times the heap.

import assert from "node:assert/strict";
import { test } from "node:test";
import { figuresOf, megabytes } from "./support.ts";

const PROGRAM = new URL("read-large-file.ts", import.meta.url);
const [HEAP_MEGABYTES, FILE_MEGABYTES] = [64, 200];
const MOST_GROWTH = 4e6;

for (const format of ["csv", "tfrecord", "gzip"]) {
  test(`${FILE_MEGABYTES} MB of ${format} pass through a heap of ${HEAP_MEGABYTES} MB`, async (t) => {
    const env = { NODE_OPTIONS: `--max-old-space-size=${HEAP_MEGABYTES}` };
    const { missing, readings } = await figuresOf(PROGRAM, [format, String(FILE_MEGABYTES)], { env });
    const [early, late] = readings;
    t.diagnostic(`heap and buffers: ${megabytes(early)} early, and ${megabytes(late)} late`);
    assert.equal(missing, 0);
    assert.ok(early < HEAP_MEGABYTES * 1e6 && late < early + MOST_GROWTH);
  });
}
