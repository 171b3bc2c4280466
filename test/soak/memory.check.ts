// Memory stays flat in long loops that free nothing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { figuresOf, megabytes, TARGETS } from "./support.ts";

const PROGRAM = new URL("memory-loop.ts", import.meta.url);

const LOOPS = [
  ["inferences", 100_000],
  ["inferences by callAsync", 100_000],
  ["traced training steps", 10_000],
  ["eager training steps", 10_000],
];

/** What a collection leaves. Less than one small object for each inference; optimised code accounts for some. */
const MOST_GROWTH_OF_OBJECTS = 2e6;
/** This sees native and linear memory too, but also what malloc keeps. A tensor lost in each turn is several times more. */
const MOST_GROWTH_OF_PROCESS = 80e6;
const MOST_PEAK = 500e6;

for (const target of TARGETS) {
  for (const [loop, count] of LOOPS) {
    test(`${count} ${loop} on ${target}`, async (t) => {
      const { warm, end, peak } = await figuresOf(PROGRAM, [loop, count], { env: { MILLRACE_TARGET: target } });
      const change = (name) => `${megabytes(warm[name])} to ${megabytes(end[name])}`;
      t.diagnostic(`objects ${change("objects")}, process ${change("process")}, peak ${megabytes(peak)}`);
      assert.ok(end.objects - warm.objects < MOST_GROWTH_OF_OBJECTS, `objects grew from ${change("objects")}`);
      assert.ok(end.process - warm.process < MOST_GROWTH_OF_PROCESS, `the process grew from ${change("process")}`);
      assert.ok(peak < MOST_PEAK, `the peak was ${megabytes(peak)}`);
    });
  }
}
