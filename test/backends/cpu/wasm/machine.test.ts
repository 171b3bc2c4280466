import assert from "node:assert/strict";
import { test } from "node:test";
import { openWasmMachine } from "../../../../src/backends/cpu/wasm/machine.ts";
import { loadCode } from "../../../support/load-code.ts";
import { testMachine } from "../../../support/machine-suite.ts";

testMachine("wasm", openWasmMachine);

test("a kernel with more values than a function may have locals is refused", () => {
  const machine = openWasmMachine();
  const codeWith = (count) => ({ lanes: 4, scratchBytes: 0, registers: new Array(count).fill("scalar"), body: [] });
  assert.equal(loadCode(machine, [codeWith(49_996)]).length, 1);
  assert.throws(() => loadCode(machine, [codeWith(49_997)]), { code: "RESOURCE_EXHAUSTED", message: /49997 values/ });
});
