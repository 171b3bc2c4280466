// Small tests never run long enough to leave V8's baseline compiler, and Node 20 has relaxed SIMD only behind a flag.

import assert from "node:assert/strict";
import { setFlagsFromString } from "node:v8";
import { openWasmMachine } from "../../../../src/backends/cpu/wasm/machine.ts";
import { testMachine } from "../../../support/machine-suite.ts";

setFlagsFromString("--no-liftoff");
setFlagsFromString("--no-wasm-dynamic-tiering");
if (process.versions.node.startsWith("20.")) setFlagsFromString("--experimental-wasm-relaxed-simd");

testMachine("optimised, relaxed wasm", () => {
  const machine = openWasmMachine();
  assert.ok(machine.target.hasFusedMultiplyAdd);
  return machine;
});
