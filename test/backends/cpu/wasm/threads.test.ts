import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { openWasmMachine } from "../../../../src/backends/cpu/wasm/machine.ts";
import { LinearMemory } from "../../../../src/backends/cpu/wasm/memory.ts";
import { VectorBuilder } from "../../../../src/compiler/vector/builder.ts";
import { loadCode } from "../../../support/load-code.ts";
import { Probe, untilTrue } from "./probe.ts";

const MEGABYTE = 2 ** 20;
const UPDATED = { read: true, written: true };

const memory = new LinearMemory();
const machine = openWasmMachine(3, memory);

test("helpers and the caller share a launch, and each tile runs once", async () => {
  const probe = new Probe(machine);
  const seen = new Set();
  await untilTrue(() => {
    for (const thread of probe.run()) seen.add(thread);
    return seen.size === 3;
  });
  assert.ok(seen.has("caller"));
});

test("an asynchronous run leaves the calling thread, which can run launches meanwhile", async () => {
  const probe = new Probe(machine);
  await untilTrue(async () => !(await probe.runAsync()).has("caller"));
  const pending = Array.from({ length: 8 }, () => probe.runAsync());
  for (const run of pending) {
    probe.run();
    assert.ok(!(await run).has("caller"));
  }
});

test("workers reach memory that was added while they ran", async () => {
  const probe = new Probe(machine);
  const fillers = [];
  for (let round = 0; round < 4; round++) {
    const pending = probe.runAsync();
    await Promise.resolve();
    fillers.push(memory.allocatePinned(memory.bytes.length));
    const far = memory.allocatePinned(4 * memory.bytes.length);
    const offset = far.byteLength - MEGABYTE;
    await untilTrue(() => probe.run(far, offset).size > 1);
    await probe.runAsync(far, offset);
    await pending;
    far.release();
    if (memory.bytes.length > 500 * MEGABYTE) break;
  }
  for (const filler of fillers) filler.release();
});

test("a module's copy for the workers is freed with its last kernel, and its place can hold another", async () => {
  const before = memory.allocator.usedBytes;
  for (let step = 1; step <= 5; step++) {
    const probe = new Probe(machine, step);
    await untilTrue(() => probe.run().size > 1);
    probe.kernel.dispose();
    assert.equal(memory.allocator.usedBytes, before);
  }
});

test("a trap on any thread is an error, after which the pool still works", async () => {
  const probe = new Probe(machine);
  await untilTrue(async () => !(await probe.runAsync()).has("caller"));
  const v = new VectorBuilder(4);
  v.store("b32", v.pointer(v.integer(2 ** 32 - 64)), v.constant([0]));
  const [kernel] = loadCode(machine, [v.finish()]);
  const list = machine.link([{ kernel, arguments: [], tiles: 1000, nanoseconds: 1e7 }], []);
  for (let round = 0; round < 20; round++) {
    assert.throws(() => list.run([]), /out of bounds|failed on a worker/);
    await assert.rejects(list.runAsync([]), { code: "INTERNAL" });
    probe.run();
  }
});

test("small work starts no worker", async () => {
  const own = new LinearMemory();
  const small = openWasmMachine(4, own);
  const [kernel] = loadCode(small, [new VectorBuilder(4).finish()]);
  const list = small.link([{ kernel, arguments: [], tiles: 4, nanoseconds: 5000 }], []);
  for (let run = 0; run < 5000; run++) list.run([]);
  await list.runAsync([]);
  assert.equal(own.allocator.usedBytes, 0);
});

test("storage that one machine has pinned works in another without a copy", () => {
  const [first, second] = [openWasmMachine(1), openWasmMachine(2)];
  const storage = first.memory.allocatePinned(16);
  const v = new VectorBuilder(4);
  v.store("b32", v.pointer(v.argument(0)), v.splat(v.argument(0)));
  const [kernel] = loadCode(second, [v.finish()]);
  second
    .link([{ kernel, arguments: [{ slot: 0, byteOffset: 0 }], tiles: 1, nanoseconds: 0 }], [UPDATED])
    .run([storage]);
  assert.equal(new Uint32Array(storage.bytes().slice().buffer)[0], storage.address);
});

test("where memory cannot be shared there is one thread", async () => {
  const alone = openWasmMachine(4, new LinearMemory(64 * MEGABYTE, false));
  const probe = new Probe(alone);
  assert.equal(alone.threads, 1);
  assert.deepEqual([...probe.run(), ...(await probe.runAsync())], ["caller", "caller"]);
});

async function outputOf(options: string[], body: string): Promise<string> {
  const script = `import * as tf from "./dist/index.js";
    const square = tf.function((x) => tf.matMul(x, x).sum());
    const ones = tf.ones([512, 512]);
    ${body}`;
  const { stdout } = await promisify(execFile)(process.execPath, [...options, "--input-type=module", "-e", script], {
    env: { ...process.env, MILLRACE_TARGET: "wasm", MILLRACE_THREADS: "3" },
    timeout: 120_000,
  });
  return stdout.trim();
}

const MIXED_CALLS = `let total = 0;
  for (let call = 0; call < 10; call++) total += square(ones).item() + (await square.callAsync(ones)).item();
  console.log(tf.info().threads, total);`;

test("a process lives for its asynchronous runs, and then ends although it has workers", async () => {
  assert.equal(await outputOf([], MIXED_CALLS), `3 ${20 * 512 ** 3}`);
});

test("a host that forbids workers gets its answers from the calling thread", async () => {
  const permission = process.allowedNodeEnvironmentFlags.has("--permission") ? "" : "experimental-";
  assert.equal(await outputOf([`--${permission}permission`, "--allow-fs-read=*"], MIXED_CALLS), `3 ${20 * 512 ** 3}`);
});

test("a host without WebAssembly is told so", async () => {
  await assert.rejects(outputOf(["--jitless"], ""), { stderr: /cannot compile WebAssembly.*FAILED_PRECONDITION/s });
});
