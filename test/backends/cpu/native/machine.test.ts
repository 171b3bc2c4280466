import assert from "node:assert/strict";
import { test } from "node:test";
import crc32c from "crc-32/crc32c";
import { openNativeMachine } from "#native";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import { times } from "../../../../src/core/arrays.ts";
import { checkKernel, noise } from "../../../support/check-kernel.ts";
import { loadCode } from "../../../support/load-code.ts";
import { testMachine } from "../../../support/machine-suite.ts";
import { hoard, NATIVE_ONLY, openAnyMachine, TARGET_NAMES } from "./kernels.ts";

for (const name of TARGET_NAMES) testMachine(name, () => openNativeMachine(name, 7));

for (const name of TARGET_NAMES) {
  test(`${name}: spills may outgrow the stack of an asynchronous call`, async () => {
    const machine = openNativeMachine(name, 1);
    const write = (v, cell) => hoard(v, cell, 6000);
    checkKernel(machine, { label: "hoard", width: "narrow", arguments: [noise(64)], write });

    const v = new VectorBuilder(machine.target.vectorBytes / 4);
    write(v, v.argument(0));
    const [kernel] = loadCode(machine, [v.finish()]);
    const list = machine.link([{ kernel, arguments: [{ slot: 0, byteOffset: 0 }], tiles: 1, nanoseconds: 1 }], [{}]);
    const [now, later] = times(2, () => machine.memory.allocate(64));
    list.run([now]);
    await list.runAsync([later]);
    assert.deepEqual(later.bytes(), now.bytes());
  });
}

test("the processor's CRC-32C agrees with the table's, at any alignment", NATIVE_ONLY, () => {
  const { addToCrc32c } = openAnyMachine(1);
  for (const [start, length] of [
    [0, 0],
    [0, 8],
    [3, 16],
    [5, 4096],
  ]) {
    const bytes = noise(5000).subarray(start, start + length);
    assert.equal(~addToCrc32c(~77, bytes), crc32c.buf(bytes, 77));
  }
});
