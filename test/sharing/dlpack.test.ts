import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as tf from "millrace";
import * as browser from "../../src/backends/cpu/native/open.ts";
import { nativeNames } from "../support/backends.ts";
import { callDeleter, callDeletersElsewhere, deletionsOf, inspect, place, produce, readAt } from "./c-library.ts";
import { eventually, runScript } from "./support.ts";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

const NATIVE_ONLY = { skip: !nativeNames.includes(tf.info().target) };
const importFrom = (address) => tf.fromDLPack(new tf.DLPackCapsule(address));
const refusal = (message) => ({ code: "INVALID_ARGUMENT", message });
const floatsOf = (address, length) => readAt(inspect(address).data, Float32Array, length);

const TYPES = {
  int8: [0, 8],
  int16: [0, 16],
  int32: [0, 32],
  int64: [0, 64],
  uint8: [1, 8],
  uint16: [1, 16],
  uint32: [1, 32],
  uint64: [1, 64],
  float16: [2, 16],
  float32: [2, 32],
  float64: [2, 64],
  bfloat16: [4, 16],
  complex64: [5, 64],
  complex128: [5, 128],
  bool: [6, 8],
};

describe("exporting", NATIVE_ONLY, () => {
  test("gives each dtype's code, one lane, no offset and row-major strides", async () => {
    for (const [dtype, [code, bits]] of Object.entries(TYPES)) {
      const x = tf.range(0, 24).reshape([2, 3, 4]).cast(dtype);
      const address = tf.toDLPack(x).take();
      const { data, managerContext: _, deleter: __, ...fields } = inspect(address);
      assert.deepEqual(fields, {
        device: { type: 1, id: 0 },
        ndim: 3,
        dtype: { code, bits, lanes: 1 },
        shape: [2, 3, 4],
        strides: [12, 4, 1],
        byteOffset: 0,
      });
      assert.deepEqual(readAt(data, Uint8Array, 3 * bits), [...(await x.bytes())]);
      callDeleter(address);
    }
  });

  test("a round trip keeps device, dtype, shape, data and address", async () => {
    for (const dtype of Object.keys(TYPES)) {
      for (const shape of [[], [0], [3, 0, 2], [5], [2, 1, 700]]) {
        const x = tf.random.uniform(shape).mul(9).cast(dtype);
        const y = tf.fromDLPack(tf.toDLPack(x));
        assert.deepEqual([y.device, y.dtype, y.shape, await y.bytes()], [x.device, dtype, shape, await x.bytes()]);
        if (!shape.includes(0)) assert.equal(tf.devicePointer(y), tf.devicePointer(x));
      }
    }
  });

  test("a large tensor stays where it is, and a small one moves once to a multiple of 64", () => {
    for (const length of [1, 3, 4, 8, 12, 256, 257, 100_000]) {
      const x = tf.range(0, length).cast("float32");
      const before = BigInt(x.storage.address);
      const [first, second] = [tf.toDLPack(x).take(), tf.toDLPack(x).take()];
      const { data } = inspect(first);
      assert.equal(data % 64n, 0n);
      assert.deepEqual([inspect(second).data, tf.devicePointer(x)], [data, data]);
      if (length > 256) assert.equal(data, before);
      assert.deepEqual(floatsOf(first, length), x.add(0).toArray());
      callDeletersElsewhere([first, second]);
    }
  });

  test("the data outlives its tensor, and is neither recycled nor overwritten by a variable", () => {
    const w = tf.variable(tf.fill([4096], 1));
    w.assignAdd(tf.fill([4096], 1));
    const address = tf.scope(() => tf.toDLPack(w.read()).take());
    for (let step = 0; step < 3; step++) tf.scope(() => void w.assignAdd(tf.fill([4096], 5)));
    w.dispose();
    collectGarbage();
    tf.fill([4096], 9);
    assert.deepEqual(new Set(floatsOf(address, 4096)), new Set([2]));
    callDeleter(address);
  });

  test("the memory is freed after the last deleter, whichever threads call them", async () => {
    let freed = 0;
    const options = { dtype: "float32", shape: [2], deallocator: () => freed++ };
    const x = tf.wrapMemory(place(Float32Array.of(1, 2)), options);
    const [last, ...others] = Array.from({ length: 16 }, () => tf.toDLPack(x).take());
    const { storage } = x;
    x.dispose();
    callDeletersElsewhere(others);
    await eventually(() => storage.count === 1);
    assert.equal(freed, 0);
    callDeletersElsewhere([last]);
    await eventually(() => freed > 0);
    assert.equal(freed, 1);
  });

  test("a loop that never yields reuses the memory of deleted exports", () => {
    const addresses = new Set();
    for (let step = 0; step < 100; step++) {
      using x = tf.fill([1 << 18], step);
      using _ = tf.toDLPack(x);
      addresses.add(tf.devicePointer(x));
    }
    assert.ok(addresses.size < 10, `${addresses.size} buffers`);
  });

  test("names the tensor's CPU, and an import goes to CPU:0 of the current context", () => {
    const address = tf.toDLPack(tf.withDevice("/device:CPU:1", () => tf.ones([2]).add(1))).take();
    assert.deepEqual(inspect(address).device, { type: 1, id: 1 });
    const context = new tf.Context();
    const x = context.run(() => importFrom(address));
    assert.deepEqual([x.device, x.toArray()], [context.devices[0], [2, 2]]);
    context.dispose();
    assert.throws(() => tf.devicePointer(x), { code: "FAILED_PRECONDITION" });
  });

  test("waits for a value that an executor has queued, or throws its error", () => {
    using context = new tf.Context({ executor: new tf.Executor() });
    context.run(() => {
      const x = tf.tensor([1, 2, 3]);
      const [doubled, squared] = [x.add(x), x.mul(x)];
      assert.match(String(doubled), /pending/);
      assert.deepEqual(readAt(tf.devicePointer(doubled), Float32Array, 3), [2, 4, 6]);
      assert.deepEqual(tf.fromDLPack(tf.toDLPack(squared)).toArray(), [1, 4, 9]);
      const failed = tf.gather(x, tf.tensor([7], { dtype: "int32" }));
      assert.throws(() => tf.devicePointer(failed), refusal(/7/));
    });
  });

  test("refuses strings, variables, disposed tensors and traced ones", () => {
    const disposed = tf.tensor(1);
    disposed.dispose();
    for (const share of [tf.toDLPack, tf.devicePointer]) {
      assert.throws(() => share(tf.tensor("a")), refusal(/string tensors have no fixed layout/));
      assert.throws(() => share(tf.variable(1)), refusal(/expected a tensor/));
      assert.throws(() => share(null), refusal(/expected a tensor, but got null/));
      assert.throws(() => share(disposed), { code: "FAILED_PRECONDITION", message: /disposed/ });
      assert.throws(() => tf.function((x) => share(x))(tf.tensor(1)), refusal(/symbolic/));
    }
  });
});

describe("importing", NATIVE_ONLY, () => {
  const SIX = [1, 2, 3, 4, 5, 6];

  test("takes null or compact strides, any on an axis of size 1, and any if empty", () => {
    const cases = [
      [[2, 3], undefined],
      [
        [2, 3],
        [3, 1],
      ],
      [
        [1, 2, 1, 3],
        [-7, 3, 99, 1],
      ],
    ];
    for (const [shape, strides] of cases) {
      const address = produce(SIX, shape, { strides });
      const x = importFrom(address);
      assert.deepEqual([x.shape, x.reshape([-1]).add(0).toArray()], [shape, SIX]);
      assert.equal(tf.devicePointer(x), inspect(address).data);
    }
    const empty = produce([], [2, 0, 3], { strides: [5, -1, 7], data: 0 });
    assert.deepEqual(importFrom(empty).shape, [2, 0, 3]);
    assert.equal(deletionsOf(empty), 1);
    assert.equal(importFrom(produce([7], null, { ndim: 0 })).item(), 7);
  });

  test("every CPU id becomes 0", () => {
    assert.match(importFrom(produce([1], [1], { device: { type: 1, id: 3 } })).device, /CPU:0$/);
  });

  test("a refused tensor stays in its capsule, which calls the deleter", () => {
    const cases = [
      [[2, 3], { strides: [1, 2] }, /strides are \[1, 2\].*\[3, 1\]/],
      [[3], { strides: [2] }, /strides/],
      [[3], { strides: [0] }, /strides/],
      [[3], { byteOffset: 4 }, /byte offset is 4/],
      [[3], { dtype: { bits: 24 } }, /code 2 and 24 bits/],
      [[3], { dtype: { code: 6, bits: 1 } }, /code 6 and 1 bits/],
      [[3], { dtype: { code: 1, bits: 0 } }, /code 1 and 0 bits/],
      [[3], { dtype: { code: 3 } }, /code 3/],
      [[1], { dtype: { lanes: 4 } }, /4 lanes/],
      [[3], { device: { type: 2, id: 0 } }, /device type 2/],
      [[-1, 0], {}, /negative/],
      [[2 ** 32, 2 ** 32], {}, /too large/],
      [[0, 2n ** 62n], {}, /too large/],
      [[3], { ndim: -1 }, /rank is -1/],
      [[3], { ndim: 1000 }, /rank is 1000/],
      [null, { ndim: 2 }, /shape array at 0x0/],
      [[3], { data: 0 }, /data at 0x0/],
      [[3], { data: place(new Float32Array(3), 2) }, /aligned to 4/],
      [[2], { dtype: { code: 6, bits: 8 }, data: place(Uint8Array.of(1, 2)) }, /only 0 and 1/],
    ];
    for (const [shape, fields, message] of cases) {
      const address = produce(SIX, shape, fields);
      const capsule = new tf.DLPackCapsule(address);
      assert.throws(() => tf.fromDLPack(capsule), refusal(message));
      assert.deepEqual([capsule.name, deletionsOf(address)], ["dltensor", 0]);
      capsule.dispose();
      capsule.dispose();
      assert.equal(deletionsOf(address), 1);
    }
  });

  test("refuses what is not a capsule or an address", () => {
    assert.throws(() => tf.fromDLPack(produce([1], [1])), refusal(/expected a capsule/));
    for (const address of [0n, 64n, -8n, 2n ** 63n, 4096, null]) {
      assert.throws(() => new tf.DLPackCapsule(address), refusal(/^DLPackCapsule: /));
    }
  });

  test("a capsule is used up by an import or a take", () => {
    for (const use of [tf.fromDLPack, (capsule) => callDeleter(capsule.take())]) {
      const capsule = tf.toDLPack(tf.tensor([1, 2]));
      assert.equal(capsule.name, "dltensor");
      use(capsule);
      assert.equal(capsule.name, "used_dltensor");
      assert.throws(() => tf.fromDLPack(capsule), refusal(/used_dltensor/));
      assert.throws(() => capsule.take(), refusal(/used_dltensor/));
      capsule.dispose();
    }
  });

  test("the deleter runs once, after the last alias, tape and pending call", async () => {
    const address = produce(SIX, [6]);
    const x = importFrom(address);
    const alias = tf.identity(x);
    const pending = tf.function((a) => a.square().sum()).callAsync(x);
    x.dispose();
    alias.dispose();
    assert.equal(deletionsOf(address), 0);
    assert.equal((await pending).item(), 91);
    assert.equal(deletionsOf(address), 1);

    const taped = produce(SIX, [6]);
    const y = importFrom(taped);
    const tape = new tf.GradientTape();
    const w = tf.variable(tf.ones([6]));
    const loss = tape.record(() => y.mul(w).sum());
    y.dispose();
    assert.equal(deletionsOf(taped), 0);
    assert.deepEqual(tape.gradient(loss, [w])[0].toArray(), SIX);
  });

  test("a scope, or garbage collection, calls the deleter, and there need not be one", async () => {
    const addresses = [0, 1, 2].map(() => produce(SIX, [6]));
    tf.scope(() => void importFrom(addresses[0]));
    assert.equal(deletionsOf(addresses[0]), 1);
    (() => [importFrom(addresses[1]), new tf.DLPackCapsule(addresses[2])])();
    await eventually(() => {
      collectGarbage();
      return addresses.every((address) => deletionsOf(address) > 0);
    });
    assert.deepEqual(addresses.map(deletionsOf), [1, 1, 1]);
    importFrom(produce(SIX, [6], { deleter: 0 })).dispose();
  });

  test("a variable never overwrites imported memory, and nothing reuses it", () => {
    const address = produce(new Float32Array(4096).fill(3), [4096]);
    const w = tf.scope(() => tf.variable(importFrom(address)));
    assert.equal(deletionsOf(address), 0);
    for (let step = 0; step < 3; step++) tf.scope(() => void w.assignAdd(tf.ones([4096])));
    assert.equal(w.max().item(), 6);
    assert.deepEqual(new Set(floatsOf(address, 4096)), new Set([3]));
    assert.equal(deletionsOf(address), 1);
  });

  test("an import can be exported again, with a copy only if it is not aligned", () => {
    for (const offset of [0, 4]) {
      const data = place(Float32Array.from(SIX), offset);
      const address = produce([], [6], { data });
      const x = importFrom(address);
      const exported = tf.toDLPack(x).take();
      assert.deepEqual([tf.devicePointer(x), x.sum().item()], [data, 21]);
      x.dispose();
      assert.deepEqual([inspect(exported).data % 64n, inspect(exported).data === data], [0n, offset === 0]);
      assert.deepEqual([floatsOf(exported, 6), deletionsOf(address)], [SIX, offset === 0 ? 0 : 1]);
      callDeleter(exported);
      assert.equal(deletionsOf(address), 1);
    }
  });
});

test("a chain of round trips is freed from its end", NATIVE_ONLY, () => {
  const address = produce([1], [1]);
  let x = importFrom(address);
  for (let trip = 0; trip < 1000; trip++) {
    using earlier = x;
    x = tf.fromDLPack(tf.toDLPack(earlier));
  }
  assert.deepEqual([x.item(), deletionsOf(address)], [1, 0]);
  x.dispose();
  assert.equal(deletionsOf(address), 1);
});

describe("wrapped memory", NATIVE_ONLY, () => {
  test("is shared, and deallocated once after its last use", () => {
    let calls = 0;
    const address = place(Int32Array.of(1, 2, 3, 4));
    const x = tf.wrapMemory(address, { dtype: "int32", shape: [2, 2], deallocator: () => calls++ });
    const alias = tf.identity(x);
    assert.deepEqual([tf.devicePointer(x), x.sum().item()], [address, 10]);
    x.dispose();
    assert.equal(calls, 0);
    alias.dispose();
    alias.dispose();
    assert.equal(calls, 1);
  });

  test("is deallocated once if the tensor cannot be made", () => {
    const address = place(new Float32Array(4));
    const cases = [
      [address, { dtype: "string" }],
      [address, { dtype: "float" }],
      [address, { shape: [-1] }],
      [address, { length: 4 }],
      [address + 1n, {}],
      [0n, {}],
      [Number(address), {}],
    ];
    for (const [at, changes] of cases) {
      let calls = 0;
      const options = { dtype: "float32", shape: [2], deallocator: () => calls++, ...changes };
      assert.throws(() => tf.wrapMemory(at, options), refusal(/^wrapMemory: /));
      assert.equal(calls, 1);
    }
    assert.throws(() => tf.wrapMemory(address), refusal(/options object/));
    assert.throws(() => tf.wrapMemory(address, { deallocator: 1 }), refusal(/must be a function/));
  });
});

test("without a native target, sharing is a FAILED_PRECONDITION", () => {
  const script = `
    const x = tf.tensor([1]);
    for (const share of [tf.toDLPack, tf.fromDLPack, tf.devicePointer, tf.wrapMemory]) {
      try { share(x); } catch (error) { console.log(error.code, /needs a native target/.test(error.message)); }
    }`;
  for (const target of ["wasm", "reference"]) {
    const lines = runScript(script, { env: { MILLRACE_TARGET: target } }).split("\n");
    assert.deepEqual(lines, Array(4).fill("FAILED_PRECONDITION true"));
  }
  assert.throws(browser.foreignMemory, { code: "FAILED_PRECONDITION" });
});
