// Nobody has to free anything, even in a loop that never yields, where no finalizer runs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as tf from "millrace";
import { VectorBackend } from "../../src/backends/cpu/backend.ts";
import { openWasmMachine } from "../../src/backends/cpu/wasm/machine.ts";
import { LinearMemory } from "../../src/backends/cpu/wasm/memory.ts";
import { Sweeper } from "../../src/core/sweeper.ts";
import { backendNamed, generatedNames } from "../support/backends.ts";
import { useCountingBackend } from "../support/counting-backend.ts";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

const MEGABYTE = 2 ** 20;
/** Of 4 MB. */
const SHAPE = [1024, 1024];

function useWasm(bytes) {
  const memory = new LinearMemory(bytes);
  return { memory, counts: useCountingBackend(new VectorBackend(openWasmMachine(1, memory))) };
}

test("a sweeper bounds what is dropped, and stops evicting what is used in a cycle", () => {
  const evicted = new Set();
  const sweeper = new Sweeper(100, (item) => {
    sweeper.delete(item);
    evicted.add(item);
  });
  const use = (item) => {
    item.wasUsed = true;
    const hasReturned = evicted.delete(item);
    if (!sweeper.items.has(item)) sweeper.add(item, hasReturned);
    sweeper.sweepIfDue();
    return hasReturned;
  };
  const weights = Array.from({ length: 100 }, () => ({ weight: 10 }));
  for (let lap = 0; lap < 500; lap++) {
    const returns = weights.filter(use).length;
    if (lap >= 5) assert.equal(returns, 0);
    use({ weight: 50 });
    assert.ok(sweeper.bytes < 2000, `${sweeper.bytes} bytes`);
  }
});

test("on wasm, what scopes return and dropped variables leave linear memory, and what is kept stays right", () => {
  const { memory } = useWasm();
  const [x, idle] = [tf.ones(SHAPE), tf.variable(tf.fill(SHAPE, 7))];
  const first = tf.scope(() => x.add(1));
  let latest = first;
  for (let step = 0; step < 25; step++) {
    latest = tf.scope(() => latest.add(1));
    tf.variable(x).assignAdd(x);
    assert.ok(memory.allocator.usedBytes < 100 * MEGABYTE, `${memory.allocator.usedBytes} bytes in step ${step}`);
  }
  assert.equal(memory.regionOf(first.storage), undefined);
  assert.deepEqual([first.mean().item(), latest.mean().item(), idle.assignAdd(x).mean().item()], [2, 27, 8]);
  assert.ok(memory.regionOf(first.storage));
});

test("on wasm, more variables than linear memory holds can be used in turn", () => {
  useWasm(16 * MEGABYTE);
  const variables = Array.from({ length: 8 }, (_, at) => tf.variable(tf.fill(SHAPE, at)));
  for (const [at, variable] of variables.entries()) assert.equal(variable.max().item(), at);
});

test("on wasm, an asynchronous call leaves the weights where kernels reach them", async () => {
  const { memory } = useWasm();
  const w = tf.variable(tf.ones([64]));
  await tf.function(() => w.sum()).callAsync();
  assert.ok(memory.regionOf(w.read().storage));
});

test("the packed weights and the constants of dropped functions go, and a live function's come back", () => {
  const counts = useCountingBackend(backendNamed(generatedNames[0], 1));
  const [x, ones] = [tf.ones([8, 1024]), new Float32Array(1024 * 1024).fill(1)];
  const newFunction = () => tf.function((input) => input.matMul(tf.tensor(ones, { shape: SHAPE })));
  const held = () => {
    // The second collection waits for the first one's buffers to be swept.
    collect();
    collect();
    return process.memoryUsage().arrayBuffers;
  };
  const live = newFunction();
  live(x);
  const before = held();
  for (let step = 0; step < 50; step++) newFunction()(x);
  assert.ok(counts.live() < 100 * MEGABYTE, `${counts.live()} bytes are kept`);
  counts.pinned.length = 0;
  assert.ok(held() - before < 150 * MEGABYTE);
  assert.equal(live(x).mean().item(), 1024);
});

/** The bytes of the buffers that the tensors hold, for each of them. */
function bytesForEach(tensors) {
  const buffers = new Set(tensors.map(({ storage }) => storage.block.buffer));
  return [...buffers].reduce((bytes, { byteLength }) => bytes + byteLength, 0) / tensors.length;
}

test("small tensors that are kept among dropped ones hold little more than their own bytes", () => {
  useCountingBackend(backendNamed(generatedNames[0], 1));
  const x = tf.ones([256]);
  const kept = (make) => Array.from({ length: 300 }, make);
  assert.ok(bytesForEach(kept(() => x.add(1).mul(2).square().mean())) < 64);
  assert.ok(bytesForEach(kept(() => x.neg().neg().neg().abs())) < 1100);
  const scalar = tf.ones([]);
  const lastOfMany = () => Array.from({ length: 40 }, () => scalar.neg()).pop();
  assert.ok(bytesForEach(kept(lastOfMany)) <= 512);
});
