// Ops, variables and functions on real TensorFlow servers give the answers that they give here.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as tf from "millrace";
import { Failure } from "../../../src/distribute/cluster/failure.ts";
import { enterLoopbackNamespace } from "./namespace.ts";
import { PATIENCE_MS, until } from "./peer.ts";
import { assertClose, computedOn, fullName, useWorkers, valuesOf, W0, W1 } from "./workers.ts";

enterLoopbackNamespace();
useWorkers();
tf.random.setSeed(1);

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

const HERE = "/job:localhost/replica:0/task:0/device:CPU:0";
const patient = { timeout: PATIENCE_MS };

/** Gives a function that asks the server itself whether it still has the tensor. */
function presenceOf(tensor) {
  const { queue, handle } = tensor.value;
  return async () => !((await queue.read(handle, 0)) instanceof Failure);
}

/** The items of each request that the worker of `tensor` gets while `run` runs. */
async function requestsDuring(t, tensor, run) {
  await tf.getContext().wait();
  const { mock } = t.mock.method(tensor.value.queue.lease, "run");
  await run();
  mock.restore();
  return mock.calls.map((call) => call.arguments[0].map(({ item }) => item.case));
}

const countOf = (kind, requests) => requests.flat().filter((item) => item === kind).length;

describe("ops", patient, () => {
  test("the context lists the devices of each worker after its own", () => {
    const remote = [fullName(W0), fullName(W0, 1), fullName(W1)];
    assert.deepEqual(tf.getContext().devices.slice(-3), remote);
  });

  test("an op returns at once with its shape, and its result stays remote until it is read", async () => {
    const [a, b] = [tf.random.normal([40, 30]), tf.random.normal([30, 20])];
    const product = tf.withDevice(W1, () => tf.matMul(a, b));
    assert.deepEqual([product.shape, product.device], [[40, 20], fullName(W1)]);
    assert.throws(() => product.toArray(), { code: "FAILED_PRECONDITION", message: /Await/ });
    assert.throws(() => tf.withDevice(HERE, () => product.add(1)), { code: "FAILED_PRECONDITION" });
    const following = product.relu().sum({ axis: 0 });
    assert.equal(following.device, fullName(W1));
    await assertClose(following, tf.matMul(a, b).relu().sum({ axis: 0 }), 1e-4);
  });

  test("a run of ops and its read take one request", async (t) => {
    const start = computedOn(W0, 0);
    const requests = await requestsDuring(t, start, async () => {
      let count = start;
      for (let step = 0; step < 100; step++) count = count.add(1);
      assert.deepEqual(await valuesOf(count), [100]);
    });
    assert.equal(requests.filter((items) => items.includes("operation")).length, 1);
  });

  test("a run that is too long for one request keeps its order", async () => {
    const count = tf.withDevice(W0, () => tf.variable(0, { dtype: "int32" }));
    let expected = 0;
    for (let step = 0; step < 400; step++) {
      tf.scope(() => count.assign(tf.floorMod(count.mul(3).add(step), 1009)));
      expected = (expected * 3 + step) % 1009;
    }
    assert.deepEqual(await valuesOf(count), [expected]);
  });

  test("every dtype makes the round trip, small and large", async () => {
    const numeric = ["float16", "bfloat16", "float32", "float64", "bool", "complex64", "complex128"];
    const integers = [8, 16, 32, 64].flatMap((bits) => [`int${bits}`, `uint${bits}`]);
    for (const size of [0, 3, 2000]) {
      const originals = [...numeric, ...integers].map((dtype) => tf.floorMod(tf.range(0, size), 100).cast(dtype));
      originals.push(
        tf.tensor(
          Array.from({ length: size }, (_, at) => `ä${at}`),
          { dtype: "string", shape: [size] },
        ),
      );
      for (const original of originals) {
        const [copy] = tf.withDevice(W0, () => tf.executeOp("Identity", [original]));
        assert.deepEqual(await copy.data(), await original.data(), original.dtype);
      }
    }
  });

  test("a tensor beyond gRPC's default limit makes the round trip", async () => {
    const large = tf.random.uniform([3, 1 << 20]);
    assert.deepEqual(await tf.withDevice(W0, () => large.neg().neg()).bytes(), await large.bytes());
  });

  test("a size that depends on data is null until the worker has replied", async () => {
    const [distinct] = tf.executeOp("Unique", [computedOn(W0, [3, 1, 3, 2])]);
    const doubled = distinct.mul(2);
    assert.deepEqual(doubled.shape, [null]);
    assert.deepEqual(await valuesOf(doubled), [6, 2, 4]);
    assert.deepEqual([distinct.shape, doubled.shape], [[3], [3]]);
  });

  test("sizes that come from tf.shape stay known", async () => {
    const x = computedOn(W0, [1, 2, 3, 4, 5, 6], { shape: [2, 3] });
    const reshaped = computedOn(W0, [6, 5, 4, 3, 2, 1]).reshape(tf.shape(x));
    assert.deepEqual(reshaped.shape, [2, 3]);
    assert.deepEqual(await valuesOf(reshaped.add(x)), [7, 7, 7, 7, 7, 7]);
  });

  test("tensors move between workers, between a worker's devices, and back here", async () => {
    const x = computedOn(W0, [1, 2, 3]);
    const there = tf.copyTo(x, W1);
    const beside = tf.copyTo(x, `${W0}/device:CPU:1`);
    x.dispose();
    const sum = tf.withDevice(W0, () => there.mul(10).add(tf.withDevice(W1, () => beside.square())));
    assert.deepEqual([there.device, beside.device, sum.device], [fullName(W1), fullName(W0, 1), fullName(W0)]);
    const back = await tf.copyToAsync(sum, HERE);
    assert.deepEqual([back.device, back.toArray()], [HERE, [11, 24, 39]]);
  });

  test("they run under an executor too", async () => {
    const executor = new tf.Executor();
    const result = executor.run(() => {
      const local = tf.tensor([1, 2]).square();
      return tf.withDevice(W1, () => local.add(computedOn(W0, [10, 20])));
    });
    await executor.wait();
    assert.deepEqual(await valuesOf(result), [11, 24]);
  });

  test("a tape follows a computation across this process and both workers", async () => {
    const [x, w] = [tf.random.normal([5, 4]), tf.random.normal([4, 3])];
    const gradientsWith = (first, second) => {
      const tape = new tf.GradientTape();
      tape.watch([x, w]);
      const loss = tape.record(() => {
        const squashed = x.tanh();
        const hidden = tf.withDevice(first, () => tf.matMul(squashed, w).softmax());
        return tf.withDevice(second, () => tf.gather(hidden, [2, 0, 2]).log().mean({ axis: 1 }).sum());
      });
      return tape.gradient(loss, [x, w]);
    };
    const [remote, local] = [gradientsWith(W0, W1), gradientsWith(null, null)];
    for (const at of [0, 1]) await assertClose(remote[at], local[at]);
  });
});

describe("errors", patient, () => {
  const outOfRange = { code: "INVALID_ARGUMENT", message: /\/job:worker\/replica:0\/task:0.*indices\[0\] = 7/s };
  const failing = () => tf.gather(computedOn(W0, [1, 2, 3]), [7]);

  test("what a shape rule can see is thrown at once", () => {
    assert.throws(() => computedOn(W0, [1, 2, 3]).add([1, 2]), { code: "INVALID_ARGUMENT" });
    assert.throws(() => computedOn("/job:worker/task:2", 1), { code: "INVALID_ARGUMENT", message: /no device/ });
  });

  test("a kernel's failure comes with the read, spares earlier results, and skips what follows until then", async () => {
    const count = tf.withDevice(W0, () => tf.variable(0));
    const [earlier] = tf.executeOp("Unique", [computedOn(W0, [5, 5, 6])]);
    const earlierRead = valuesOf(earlier);
    count.assignAdd(1);
    const failed = failing();
    count.assignAdd(10);
    const later = earlier.add(1);
    assert.deepEqual([await earlierRead, earlier.shape], [[5, 6], [2]]);
    count.assignAdd(100);
    await assert.rejects(later.data(), outOfRange);

    assert.deepEqual(await valuesOf(count), [1]);
    assert.deepEqual(await valuesOf(earlier.add(1)), [6, 7]);
    await assert.rejects(failed.data(), outOfRange);
    await assert.rejects(failed.add(1).data(), outOfRange);
    await tf.getContext().wait();
  });

  test("the context's wait reports a failure that nobody has read, once", async () => {
    failing().dispose();
    await assert.rejects(tf.getContext().wait(), outOfRange);
    await tf.getContext().wait();
  });

  test("a failure passes to the worker that needs the result", async () => {
    const failed = failing();
    await assert.rejects(tf.withDevice(W1, () => failed.add(1)).data(), outOfRange);
    assert.deepEqual(await valuesOf(computedOn(W0, 1).add(computedOn(W1, 2))), [3]);
  });

  test("of two asynchronous calls, only the one that fails rejects", async () => {
    const pick = tf.function((x, index) => tf.gather(x, index));
    const x = computedOn(W0, [1, 2, 3]);
    const [good, bad] = [[1], [7]].map((index) => pick.callAsync(x, tf.tensor(index, { dtype: "int32" })));
    await assert.rejects(bad, outOfRange);
    assert.deepEqual(await valuesOf(await good), [2]);
  });
});

describe("variables and functions", patient, () => {
  test("a variable lives on its worker, and earlier reads keep their value", async () => {
    const v = tf.withDevice(W1, () => tf.variable([1, 2], { name: "v" }));
    const before = v.read();
    tf.withDevice(W0, () => v.assignAdd(tf.tensor([1, 1]).mul(10)));
    assert.deepEqual([v.device, v.shape], [fullName(W1), [2]]);
    assert.deepEqual(
      [await valuesOf(before), await valuesOf(v)],
      [
        [1, 2],
        [11, 12],
      ],
    );
    assert.throws(() => v.assign([1, 2, 3]), { code: "INVALID_ARGUMENT" });
    v.dispose();
    v.dispose();
    assert.throws(() => v.read(), { code: "FAILED_PRECONDITION", message: /"v" was disposed/ });
  });

  test("a function with a loop, a branch and a variable gives local answers and gradients", async () => {
    const resultsOn = (device) =>
      tf.withDevice(device, () => {
        const [scale, calls] = [tf.variable([0.5, 2]), tf.variable(0)];
        const f = tf.function((x, count) => {
          calls.assignAdd(1);
          const [, y] = tf.whileLoop(
            (step) => step.less(count),
            (step, value) => [step.add(1), value.mul(scale).tanh()],
            [tf.tensor(0), x],
          );
          return tf.cond(
            y.sum().greater(0),
            () => y.square().sum(),
            () => y.sum(),
          );
        });
        const x = tf.tensor([0.3, 0.7]);
        const tape = new tf.GradientTape();
        tape.watch(x);
        const y = tape.record(() => f(x, tf.tensor(3)));
        return [y, ...tape.gradient(y, [x, scale]), f(x.neg(), tf.tensor(2)), calls.read()];
      });
    const [remote, local] = [resultsOn(W0), resultsOn(null)];
    assert.equal(remote[0].device, fullName(W0));
    for (const [at, expected] of local.entries()) await assertClose(remote[at], expected);
  });

  test("functions of the same name stay apart", async () => {
    const [double, triple] = [2, 3].map((factor) => tf.function((x) => x.mul(factor), { name: "scale" }));
    assert.deepEqual(await valuesOf(triple(double(computedOn(W0, [1])))), [6]);
  });

  test("a function and its captures are sent once, and a local variable again after it has changed", async (t) => {
    const [table, bias] = [tf.random.normal([1000]), tf.variable(tf.zeros([1000]))];
    const other = computedOn(W1, [2]);
    const f = tf.function((x) => table.add(bias).mul(x).sum());
    const x = computedOn(W0, [3]);
    const check = () => assertClose(f(x), f(tf.tensor([3])), 1e-3);
    const first = await requestsDuring(t, x, check);
    assert.deepEqual([countOf("registerFunction", first), countOf("sendTensor", first)], [1, 2]);
    const second = await requestsDuring(t, x, check);
    assert.deepEqual([countOf("registerFunction", second), countOf("sendTensor", second)], [0, 0]);
    bias.assignAdd(tf.ones([1000]));
    assert.equal(countOf("sendTensor", await requestsDuring(t, x, check)), 1);
    assert.deepEqual(await valuesOf(tf.function((y) => y.mul(other))(x)), [6]);
  });

  test("a function cannot change a variable that is elsewhere", () => {
    const [here, first, second] = [null, W0, W1].map((device, at) =>
      tf.withDevice(device, () => tf.variable(0, { name: `v${at}` })),
    );
    const copying = (from, to) => tf.function(() => void to.assign(from));
    assert.throws(copying(first, here), { code: "INVALID_ARGUMENT", message: /"v0" is in this process/ });
    assert.throws(copying(first, second), { code: "INVALID_ARGUMENT", message: /"v2" is on .*task:1/ });
  });

  test("a remote variable is saved in a checkpoint, and restored there or here", async () => {
    const remote = tf.withDevice(W0, () => tf.variable([1, 2]));
    const saving = tf.saveCheckpoint("ram://remote", { weights: remote });
    remote.assign([5, 6]);
    const local = tf.variable([0, 0]);
    for (const weights of [remote, local]) await tf.restoreCheckpoint(await saving, { weights });
    assert.deepEqual(
      [(await tf.copyToAsync(remote, "CPU:0")).toArray(), local.toArray()],
      [
        [1, 2],
        [1, 2],
      ],
    );
  });

  test("a loaded SavedModel runs on a worker", async () => {
    const { signatures } = await tf.loadSavedModel("test/fixtures/models/keras");
    const serve = signatures.serve;
    const inputs = Object.fromEntries(
      Object.entries(serve.inputs).map(([name, { shape, dtype }]) => [
        name,
        tf.random.uniform(shape.map((size) => size ?? 2)).cast(dtype),
      ]),
    );
    const remote = await tf.withDevice(W1, () => serve.callAsync(inputs));
    for (const [name, expected] of Object.entries(serve(inputs))) {
      assert.equal(remote[name].device, fullName(W1));
      await assertClose(remote[name], expected);
    }
  });
});

describe("the worker's memory", patient, () => {
  test("a handle is released with its last tensor, and not before a read has ended", async () => {
    const x = computedOn(W0, [1, 2]);
    const isThere = presenceOf(x);
    const alias = tf.copyTo(x, W0);
    x.dispose();
    assert.equal(await isThere(), true);
    const read = valuesOf(alias);
    alias.dispose();
    assert.deepEqual(await read, [1, 2]);
    assert.equal(await isThere(), false);
  });

  test("a handle is released when its tensor is collected", async () => {
    const isThere = presenceOf(computedOn(W0, [1, 2]));
    await until(async () => {
      collectGarbage();
      return !(await isThere());
    });
  });

  test("a variable, a copy of a local tensor and a function go when they do here", async (t) => {
    const variable = tf.withDevice(W0, () => tf.variable(1));
    const original = tf.zeros([1000]);
    const copy = tf.copyTo(original, W0);
    const presences = [variable.handle, copy].map(presenceOf);
    for (const spent of [variable, copy, original]) spent.dispose();
    await tf.getContext().wait();
    for (const isThere of presences) assert.equal(await isThere(), false);

    const x = computedOn(W0, 1);
    await tf
      .function((value) => value.neg())(x)
      .data();
    const { mock } = t.mock.method(x.value.queue.lease, "run");
    await until(() => {
      collectGarbage();
      return mock.calls.some((call) => call.arguments[0].some(({ item }) => item.case === "removeFunction"));
    });
    for (const { result } of mock.calls) assert.ok(Array.isArray(await result));
  });

  test("what is released beside a failure is released all the same", async () => {
    const [before, after] = [computedOn(W0, 1), computedOn(W0, 2)];
    const presences = [before, after].map(presenceOf);
    await tf.getContext().wait();
    before.dispose();
    const failed = tf.gather(computedOn(W0, [1]), [7]);
    after.dispose();
    await assert.rejects(failed.data(), { code: "INVALID_ARGUMENT" });
    for (const isThere of presences) assert.equal(await isThere(), false);
  });
});
