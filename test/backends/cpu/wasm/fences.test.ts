import assert from "node:assert/strict";
import { test } from "node:test";
import { examineEngine } from "../../../../src/backends/cpu/wasm/engine.ts";
import { placeFences } from "../../../../src/backends/cpu/wasm/fences.ts";
import { LinearMemory } from "../../../../src/backends/cpu/wasm/memory.ts";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import { times } from "../../../../src/core/arrays.ts";

/** The body of a loop that takes four steps of a product with 4 x 2 sums, and those sums. */
function productBody() {
  const v = new VectorBuilder(4);
  const sums = times(8, () => v.accumulator(v.constant([0])));
  v.loop(0, 64, 1, (counter) => {
    const at = (operand, offset) => v.volatile(v.pointer(v.argument(operand), [[counter, 128]], offset));
    for (let step = 0; step < 4; step++) {
      const right = times(2, (vector) => v.load("b32", at(1, 32 * step + 16 * vector)));
      for (let row = 0; row < 4; row++) {
        const left = v.broadcast("b32", at(0, 4 * step + 1024 * row));
        for (const [column, factor] of right.entries()) {
          const sum = sums[2 * row + column];
          v.update(sum, "f32.fma", left, factor, sum);
        }
      }
    }
  });
  return { body: v.finish().body.at(-1).body, sums: sums.map((sum) => sum.register) };
}

test("a fence that names every sum goes between the steps of a product that fills the registers", () => {
  const { body, sums } = productBody();
  const fences = [...placeFences(body, 15)].map(([load, named]) => [load.address.displacement, named]);
  const expected = [32, 64, 96].map((displacement) => [displacement, sums]);
  assert.deepEqual(fences, expected);
  assert.equal(placeFences(body, 64).size, 0);
});

test("the processor's registers are told from its NaNs", () => {
  assert.equal(examineEngine(new LinearMemory()).registers, process.arch === "x64" ? 15 : 28);
});
