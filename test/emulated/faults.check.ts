// Shows that the rig can fail: faults planted in the encoding of a correct kernel must each be reported.

import assert from "node:assert/strict";
import { test } from "node:test";
import { openEmulatedMachine } from "../../scripts/emulate-avx512/machine.ts";
import { assembleKernel } from "../../src/backends/cpu/x64/kernel.ts";
import { checkKernel, noise } from "../support/check-kernel.ts";

const EVEX = 0x62;
/** Places in an EVEX instruction. */
const [WIDTH_AND_SOURCE, LENGTH_AND_MASK, OPCODE] = [2, 3, 4];
const VPMULLD = 0x40;

const SQUARES = {
  label: "squares of six integers",
  width: "narrow",
  arguments: [noise(24)],
  write(v, integers) {
    const vector = v.load("b32", v.pointer(integers), 6);
    v.store("b32", v.pointer(integers), v.apply("i32.mul", vector, vector), 6);
  },
};

const isMultiply = (bytes, at) => bytes[at + OPCODE] === VPMULLD;
const isMasked = (bytes, at) => (bytes[at + LENGTH_AND_MASK] & 7) !== 0;

const FAULTS = {
  "the wrong lane width": { pick: isMultiply, place: WIDTH_AND_SOURCE, change: (byte) => byte ^ 0x80, report: /got/ },
  "the wrong register": { pick: isMultiply, place: LENGTH_AND_MASK, change: (byte) => byte ^ 0x08, report: /got/ },
  "a reserved length": { pick: isMultiply, place: LENGTH_AND_MASK, change: (byte) => byte | 0x60, report: /invalid/ },
  "a load without its mask": {
    pick: isMasked,
    place: LENGTH_AND_MASK,
    change: (byte) => byte & 0x78,
    report: /absent/,
  },
};

let fault: (typeof FAULTS)[keyof typeof FAULTS] | undefined;

const machine = openEmulatedMachine((code, target) => {
  const binary = assembleKernel(code, target);
  if (fault) {
    const { bytes } = binary;
    const start = bytes.findIndex((byte, at) => byte === EVEX && fault.pick(bytes, at));
    assert.ok(start >= 0, "the kernel lacks the instruction to spoil");
    bytes[start + fault.place] = fault.change(bytes[start + fault.place]);
  }
  return binary;
});

for (const [name, planted] of Object.entries(FAULTS)) {
  test(`${name} is caught, and the machine goes on working`, () => {
    fault = planted;
    assert.throws(() => checkKernel(machine, SQUARES), { message: planted.report });
    fault = undefined;
    checkKernel(machine, SQUARES);
  });
}
