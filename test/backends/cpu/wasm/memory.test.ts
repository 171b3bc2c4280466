import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { openWasmMachine } from "../../../../src/backends/cpu/wasm/machine.ts";
import { LinearMemory } from "../../../../src/backends/cpu/wasm/memory.ts";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import { checkKernel, storageOf } from "../../../support/check-kernel.ts";
import { INSTRUCTION_CASES } from "../../../support/instruction-cases.ts";
import { loadCode } from "../../../support/load-code.ts";

const MEGABYTE = 2 ** 20;
const UPDATED = { read: true, written: true };

const contentsOf = (storage) => [...new Int32Array(storage.bytes().slice().buffer)];

/** A list whose tile `t` adds `amount` to the `t`th vector of its slot, one at a time. */
function countingList(machine, tiles, amount) {
  const v = new VectorBuilder(4);
  const pointer = v.pointer(v.argument(0), [[v.tile(), 16]]);
  const sum = v.accumulator(v.load("b32", pointer));
  v.loop(0, v.argument(1), 1, () => v.update(sum, "i32.add", sum, v.constant([1])));
  v.store("b32", pointer, sum);
  const [kernel] = loadCode(machine, [v.finish()]);
  return machine.link([{ kernel, arguments: [{ slot: 0, byteOffset: 0 }, amount], tiles, nanoseconds: 0 }], [UPDATED]);
}

test("pinned storage is freed at count zero, and keeps its contents when the memory grows", () => {
  const memory = new LinearMemory();
  const small = memory.allocatePinned(4);
  small.bytes().set([1, 2, 3, 4]);
  const large = memory.allocatePinned(50 * MEGABYTE).retain();
  assert.deepEqual([...small.bytes()], [1, 2, 3, 4]);
  large.release();
  assert.equal(memory.allocator.usedBytes, 50 * MEGABYTE + 64);
  large.release();
  memory.unpin(small);
  assert.equal(memory.allocator.usedBytes, 0);
  assert.deepEqual([small.address, ...small.bytes()], [0, 1, 2, 3, 4]);
});

test("pinned storage that was evicted is freed once, wherever it is by then", () => {
  const memory = new LinearMemory(8 * MEGABYTE);
  const [released, returned] = [memory.allocatePinned(MEGABYTE), memory.allocatePinned(MEGABYTE)];
  memory.allocatePinned(5 * MEGABYTE).release();
  assert.equal(memory.allocator.usedBytes, 0);
  openWasmMachine(1, memory).link([], [UPDATED]).run([returned]);
  released.release();
  assert.equal(memory.allocator.usedBytes, MEGABYTE);
  returned.release();
  assert.deepEqual([memory.allocator.usedBytes, memory.sweeper.bytes], [0, 0]);
});

test("running out of linear memory is an error, after which the machine still works", async () => {
  const memory = new LinearMemory(8 * MEGABYTE);
  const machine = openWasmMachine(1, memory);
  const exhausted = { code: "RESOURCE_EXHAUSTED", message: /\d+ bytes of WebAssembly memory.*smaller batch/ };
  const slots = [memory.allocate(3 * MEGABYTE), memory.allocate(4 * MEGABYTE)];
  const list = machine.link([], [UPDATED, UPDATED]);
  for (const size of [7 * MEGABYTE, 2 ** 40]) assert.throws(() => memory.allocatePinned(size), exhausted);
  assert.throws(() => memory.pin(memory.allocate(7 * MEGABYTE)), exhausted);
  assert.throws(() => list.run(slots), exhausted);
  await assert.rejects(list.runAsync(slots), exhausted);
  assert.equal(memory.allocator.usedBytes, 0);
  const counts = storageOf(machine, new Int32Array(4));
  await countingList(machine, 1, 3).runAsync([counts]);
  assert.deepEqual(contentsOf(counts), [3, 3, 3, 3]);
});

test("kernels work on addresses beyond 2 GB, and loop across that mark", () => {
  const machine = openWasmMachine(1, new LinearMemory());
  const huge = machine.memory.allocatePinned(3000 * MEGABYTE);
  for (const casesFor of Object.values(INSTRUCTION_CASES)) {
    for (const kernelCase of casesFor("narrow", 4)) checkKernel(machine, kernelCase);
  }
  const v = new VectorBuilder(4);
  v.loop(v.argument(0), v.argument(1), 16, (address) => v.store("b32", v.pointer(address), v.constant([0x07070707])));
  const [kernel] = loadCode(machine, [v.finish()]);
  const mark = 2 ** 31 - huge.address;
  const bounds = [mark - 32, mark + 32].map((byteOffset) => ({ slot: 0, byteOffset }));
  machine.link([{ kernel, arguments: bounds, tiles: 1, nanoseconds: 0 }], [UPDATED]).run([huge]);
  assert.deepEqual([...huge.bytes(mark - 33, 66)], [0, ...new Array(64).fill(7), 0]);
});

for (const startsPinned of [false, true]) {
  test(`an asynchronous run lets other work move its ${startsPinned ? "pinned" : "unpinned"} storage`, async () => {
    const memory = new LinearMemory();
    const machine = openWasmMachine(1, memory);
    const [tiles, amount] = [300, 500_000];
    const counts = storageOf(machine, new Int32Array(4 * tiles));
    const others = storageOf(machine, new Int32Array(4 * tiles));
    const otherList = countingList(machine, tiles, 1);
    if (startsPinned) memory.pin(counts);
    let isRunning = true;
    const run = countingList(machine, tiles, amount).runAsync([counts]);
    run.finally(() => (isRunning = false));
    let turns = 0;
    for (; isRunning; turns++) {
      await nextTurn();
      memory[turns % 2 === 0 ? "unpin" : "pin"](counts);
      memory.allocatePinned(turns * MEGABYTE).release();
      otherList.run([others]);
    }
    await run;
    assert.ok(turns >= 3, `the event loop turned ${turns} times`);
    assert.deepEqual(new Set(contentsOf(counts)), new Set([amount]));
    assert.deepEqual(new Set(contentsOf(others)), new Set([turns]));
    counts.release();
    assert.equal(memory.allocator.usedBytes, 0);
  });
}

test("timers fire during a series of short asynchronous runs", async () => {
  const machine = openWasmMachine(1, new LinearMemory());
  const list = countingList(machine, 1, 1);
  const counts = storageOf(machine, new Int32Array(4));
  let ticks = 0;
  const timer = setInterval(() => ticks++, 1);
  const deadline = performance.now() + 120_000;
  while (ticks < 5 && performance.now() < deadline) await list.runAsync([counts]);
  clearInterval(timer);
  assert.ok(ticks >= 5, `the timer fired ${ticks} times`);
});
