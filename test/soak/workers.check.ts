// A process starts and ends many workers that compute, and is left with none of their threads, mappings or memory.

import assert from "node:assert/strict";
import { test } from "node:test";
import { figuresOf, LINUX_ONLY, megabytes, TARGETS } from "./support.ts";

const PROGRAM = new URL("worker-churn.ts", import.meta.url);

/** Otherwise glibc adds arenas as threads come, up to a number that depends on the cores, and keeps them. */
const ONE_ARENA = { MALLOC_ARENA_MAX: "1" };

for (const target of TARGETS) {
  // A worker on `wasm` starts workers of its own, which takes longer.
  const count = target === TARGETS[0] ? 200 : 50;
  test(`${count} workers on ${target}`, LINUX_ONLY, async (t) => {
    const env = { MILLRACE_TARGET: target, ...ONE_ARENA };
    const { warm, end, terminated } = await figuresOf(PROGRAM, [count], { env });
    const change = (name, show = String) => `${show(warm[name])} to ${show(end[name])}`;
    const figures =
      `${terminated} terminated; threads ${change("threads")}, mappings ${change("mappings")}, ` +
      `addresses ${change("addresses", megabytes)}, process ${change("resident", megabytes)}`;
    t.diagnostic(figures);
    const growth = (name) => end[name] - warm[name];
    assert.ok(growth("threads") <= 0, figures);
    assert.ok(growth("mappings") < count, figures);
    // These allow for what malloc and V8 keep. One worker that stayed would hold over 500 MB of addresses.
    assert.ok(growth("addresses") < 300e6, figures);
    assert.ok(growth("resident") < 150e6, figures);
  });
}
