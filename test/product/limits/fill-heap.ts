// Runs the named jobs at growing sizes until each is refused, and prints the last size that worked. Give it a small heap.

import assert from "node:assert/strict";
import { HEAPLESS, JOBS } from "./heap-jobs.ts";

const [first, growth, ...names] = process.argv.slice(2);

/** So many refusals in a row show that a larger job does not slip past a check that a smaller one met. */
const REFUSALS = 3;

for (const name of names) {
  let [largest, refusals] = [0, 0];
  const last = HEAPLESS.names.includes(name) ? HEAPLESS.largest : Infinity;
  for (let n = Number(first); refusals < REFUSALS && n <= last; n = Math.ceil(n * Number(growth))) {
    try {
      await JOBS[name](n);
      [largest, refusals] = [n, 0];
    } catch (error) {
      assert.equal(error.code, "RESOURCE_EXHAUSTED", error);
      refusals++;
    }
  }
  await JOBS[name](1000);
  console.log(`${name}: ${largest}`);
}
