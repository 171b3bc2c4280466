// Programs that would take gigabytes if what they drop, or what their waiting calls need, piled up.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PROGRAMS } from "./peak-program.ts";
import { figuresOf, megabytes, TARGETS } from "./support.ts";

const PROGRAM = new URL("peak-program.ts", import.meta.url);

const MOST_PEAK = 550e6;

for (const target of TARGETS) {
  for (const name of Object.keys(PROGRAMS)) {
    test(`${name} on ${target}`, async (t) => {
      const { peak } = await figuresOf(PROGRAM, [name], { env: { MILLRACE_TARGET: target } });
      t.diagnostic(`peak ${megabytes(peak)}`);
      assert.ok(peak < MOST_PEAK, `the peak was ${megabytes(peak)}`);
    });
  }
}
