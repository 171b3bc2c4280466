import assert from "node:assert/strict";
import { test } from "node:test";
import { ConstantPool } from "../../../../src/backends/cpu/native/kernel-binary.ts";
import { IN_MEMORY } from "../../../../src/backends/cpu/native/machine-op.ts";
import { X64Assembler } from "../../../../src/backends/cpu/x64/assembler.ts";
import { assembleKernel, planKernel } from "../../../../src/backends/cpu/x64/kernel.ts";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import { times } from "../../../../src/core/arrays.ts";
import { convolutionCode, hoard } from "../native/kernels.ts";

/** Code for these can be generated on any machine. */
const TARGETS = [
  { name: "avx2", vectorBytes: 32, vectorRegisters: 16 },
  { name: "avx512", vectorBytes: 64, vectorRegisters: 32 },
];
const [AVX2, AVX512] = TARGETS;

/** The ops of the first innermost loop, and the one that repeats it. */
function innerLoop(code, target) {
  const { ops } = planKernel(new ConstantPool(new X64Assembler()), code, target);
  const end = ops.findIndex(({ role }) => role === "repeat");
  return ops.slice(ops.findLastIndex(({ role }, at) => role === "enter" && at < end) + 1, end + 1);
}

const moveCount = (ops) => ops.flatMap((op) => op.movesBefore).length;
const storeCount = (ops) => ops.filter(({ output }) => output?.spilled && output.kind === "fixed").length;
const foldCount = (ops) => ops.filter((op) => op.inputRegisters.includes(IN_MEMORY)).length;

const TILES = [
  [AVX2, 6, 2],
  [AVX2, 4, 3],
  [AVX512, 6, 4],
  [AVX512, 8, 3],
  [AVX512, 9, 3],
  [AVX512, 5, 5],
];

for (const [target, rows, vectors] of TILES) {
  test(`${target.name}: a ${rows} by ${vectors} tile stays in registers`, () => {
    const ops = innerLoop(convolutionCode(target.vectorBytes / 4, rows, vectors), target);
    assert.deepEqual([moveCount(ops), storeCount(ops), foldCount(ops)], [0, 0, 0]);
    const scalarOps = ["scale the counter", "count", "compare", "repeat"].length;
    assert.equal(ops.length, rows * vectors + rows + vectors + scalarOps);
  });
}

test("constants that do not fit in registers are read where they are", () => {
  for (const target of TARGETS) {
    const v = new VectorBuilder(target.vectorBytes / 4);
    v.loop(0, v.argument(1), v.lanes, (at) => {
      const pointer = v.pointer(v.argument(0), [[at, 4]]);
      const x = v.load("b32", pointer);
      const coefficients = times(50, (power) => v.constant([power + 1]));
      const square = v.apply("f32.mul", x, x);
      const polynomial = coefficients.reduce((sum, coefficient) => v.apply("f32.fma", sum, x, coefficient), square);
      v.store("b32", pointer, polynomial);
    });
    const ops = innerLoop(v.finish(), target);
    assert.deepEqual([moveCount(ops), storeCount(ops), foldCount(ops)], [0, 0, 52 - target.vectorRegisters]);
  }
});

test("a kernel that would spill more than a thread has room for is refused", () => {
  const v = new VectorBuilder(16);
  hoard(v, v.argument(0), 17_000);
  assert.throws(() => assembleKernel(v.finish(), AVX512), { code: "RESOURCE_EXHAUSTED", message: /spilled/ });
});
