// A scan in blocks, which the GPU uses, gives what a scan in order does.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "../../src/compiler/ir/math.ts";
import { scan, scanInBlocks } from "../../src/compiler/ir/scan.ts";
import { backendNamed } from "../support/backends.ts";
import { ProgramMaker } from "../support/random-programs.ts";
import { runProgram } from "../support/run-primitives.ts";

/** It is associative but does not commute, so it shows the order of the terms. */
const lastPositive = (sofar, next) => m.select(m.less(0, next), next, sofar);

test("around the edges of blocks, and of blocks of blocks, along each axis", () => {
  for (const length of [1, 2, 7, 8, 9, 16, 17, 64, 72, 73, 584, 585, 1000]) {
    for (const axis of [0, 1, 2]) {
      const maker = new ProgramMaker(length, 0);
      const x = maker.input([2, 3, 2].with(axis, length), "int32");
      const results = (scanner) =>
        runProgram(backendNamed("reference"), maker.inputs, [scanner(x, axis, m.add), scanner(x, axis, lastPositive)]);
      assert.deepEqual(results(scanInBlocks), results(scan), `${length} along ${axis}`);
    }
  }
});
