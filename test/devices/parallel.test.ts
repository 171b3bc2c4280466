import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { mapInBuckets } from "../../src/collectives/buckets.ts";
import { runTask, Strand } from "../../src/core/task.ts";
import { together } from "../../src/devices/optional/together.ts";
import { local, rejects, throws } from "./support.ts";

const parallel = new tf.ParallelDevice(["CPU:0", "CPU:1"]);
const values = (x, device = parallel) => device.unpack(x).map((component) => component.toArray());
const oneAndTwo = parallel.pack([1, 2]);
const GROUP = { group_size: 2, group_key: 0, instance_key: 0 };
const reduce = (x, attrs = {}) =>
  tf.executeOp("CollectiveReduce", [x], { ...GROUP, merge_op: "Add", final_op: "Id", subdiv_offsets: [], ...attrs })[0];

test("TPUReplicatedInput packs, ops run on each component, and TPUReplicatedOutput unpacks", () => {
  const parts = [tf.tensor(3), tf.tensor(4)];
  const components = tf.withDevice(parallel.name, () => {
    const [packed] = tf.executeOp("TPUReplicatedInput", parts);
    return tf.executeOp("TPUReplicatedOutput", [packed.mul(oneAndTwo).add(1)], { num_replicas: 2 });
  });
  assert.deepEqual(
    components.map((one) => [one.item(), one.device]),
    [
      [4, local("CPU:0")],
      [9, local("CPU:1")],
    ],
  );
  assert.deepEqual([oneAndTwo.device, parallel.components], [local("PARALLEL:0"), ["CPU:0", "CPU:1"].map(local)]);
  assert.deepEqual(values(parallel.deviceIds()), [0, 1]);
  assert.equal(parallel.deviceIds().dtype, "int32");
});

test("what cannot be packed, unpacked, read or copied is refused with TensorFlow's codes", async () => {
  const plain = tf.tensor(1);
  throws(() => parallel.pack([1, 2, 3]), "INVALID_ARGUMENT", /2 components/);
  throws(
    () => parallel.run(() => tf.executeOp("TPUReplicatedOutput", [oneAndTwo], { num_replicas: 3 })),
    "INVALID_ARGUMENT",
  );
  throws(() => parallel.pack([oneAndTwo, plain]), "INVALID_ARGUMENT");
  throws(() => parallel.unpack(plain), "INVALID_ARGUMENT");
  throws(() => parallel.pack([]), "INTERNAL");
  throws(() => parallel.pack([plain, plain.cast("int32")]), "INTERNAL");
  throws(() => parallel.run(() => oneAndTwo.add(plain)), "INVALID_ARGUMENT", /Pack it/);
  throws(() => oneAndTwo.neg(), "INTERNAL", /must be placed/);
  throws(() => oneAndTwo.toArray(), "UNIMPLEMENTED");
  await rejects(oneAndTwo.data(), "UNIMPLEMENTED");
  throws(() => tf.copyTo(oneAndTwo, "CPU:0"), "UNIMPLEMENTED");
  throws(() => tf.copyTo(plain, parallel.name), "UNIMPLEMENTED");
  throws(() => tf.executeOp("TPUReplicatedInput", [plain]), "INVALID_ARGUMENT");
  throws(() => new tf.ParallelDevice([]), "INVALID_ARGUMENT");
  throws(() => new tf.ParallelDevice(["CPU:5"]), "INVALID_ARGUMENT");
});

test("unequal sizes read as null, unequal ranks have no shape, and the summary shows each component", () => {
  const ragged = parallel.pack([tf.ones([2, 3]), tf.ones([4, 3])]);
  assert.deepEqual(ragged.shape, [null, 3]);
  assert.deepEqual(values(parallel.run(() => ragged.sum())), [6, 12]);
  throws(() => parallel.pack([tf.ones([2]), 1]).shape, "UNIMPLEMENTED");
  assert.ok(String(oneAndTwo).endsWith('{"CPU:0": 1, "CPU:1": 2}'));
});

test("variables, functions and gradients run per component", async () => {
  const v = parallel.run(() => tf.variable(10));
  const step = tf.function((x) => v.assignAdd(x).mul(x));
  assert.deepEqual(values(parallel.run(() => step(oneAndTwo))), [11, 24]);
  assert.deepEqual(values(await parallel.run(() => step.callAsync(oneAndTwo))), [12, 28]);
  const gradient = parallel.run(() => {
    const tape = new tf.GradientTape();
    return tape.gradient(
      tape.record(() => v.square()),
      [v],
    )[0];
  });
  assert.deepEqual(
    [values(v), values(gradient)],
    [
      [12, 14],
      [24, 28],
    ],
  );
});

test("gradients flow through pack and unpack", () => {
  const x = tf.tensor(3);
  const tape = new tf.GradientTape();
  tape.watch(x);
  const [, second] = tape.record(() => parallel.unpack(parallel.run(() => parallel.pack([x, x]).mul(oneAndTwo))));
  const [gradient] = tape.gradient(second, [x]);
  assert.equal(gradient.item(), 2);
});

test("collectives reduce and gather, immediate and traced", () => {
  assert.deepEqual(values(parallel.run(() => reduce(oneAndTwo))), [3, 3]);
  assert.deepEqual(values(parallel.run(() => reduce(oneAndTwo, { final_op: "Div" }))), [1.5, 1.5]);
  const all = (x) => [
    ...["sum", "mean", "prod", "min", "max"].map((reduction) => parallel.allReduce(x.add(1), { reduction })),
    parallel.allGather(x),
    parallel.allGather(x.reshape([1, 1])),
  ];
  for (const run of [all, tf.function(all)]) {
    const results = parallel.run(() => run(oneAndTwo)).map((result) => values(result));
    assert.deepEqual(
      results,
      [5, 2.5, 6, 2, 3, [1, 2], [[1], [2]]].map((value) => [value, value]),
    );
  }
});

test("a collective that cannot complete fails rather than hangs", async () => {
  throws(() => parallel.run(() => reduce(oneAndTwo, { group_size: 3 })), "FAILED_PRECONDITION", /never join/);
  const short = tf.function((x) => reduce(x, { group_size: 3 }));
  await rejects(
    parallel.run(() => short.callAsync(oneAndTwo)),
    "FAILED_PRECONDITION",
  );
  throws(() => reduce(tf.tensor(1)), "FAILED_PRECONDITION", /ParallelDevice/);
  const ragged = parallel.pack([[1], [1, 2]]);
  throws(() => parallel.run(() => reduce(ragged)), "INVALID_ARGUMENT", /\[1\].*\[2\]/);
});

test("a failing component cancels the others, its error wins, and all works afterwards", async () => {
  const guarded = tf.function((x) => {
    tf.executeOp("Assert", [x.less(2), x]);
    return reduce(x);
  });
  throws(() => parallel.run(() => guarded(oneAndTwo)), "INVALID_ARGUMENT", /Assert/);
  await rejects(
    parallel.run(() => guarded.callAsync(oneAndTwo)),
    "INVALID_ARGUMENT",
    /Assert/,
  );
  assert.deepEqual(values(parallel.run(() => guarded(oneAndTwo.mul(0.5)))), [1.5, 1.5]);
});

test("concurrent calls do not mix their collectives", async () => {
  const big = parallel.run(() => tf.ones([128, 128]));
  const sum = tf.function((x) => reduce(x.add(tf.matMul(big, big).sum().mul(0))));
  const calls = [1, 10, 100].map((scale) => parallel.run(() => sum.callAsync(oneAndTwo.mul(scale))));
  assert.deepEqual(
    (await Promise.all(calls)).map((result) => values(result)),
    [
      [3, 3],
      [30, 30],
      [300, 300],
    ],
  );
});

test("calls on separate devices meet in a broadcast, and a signal frees one that waits alone", async () => {
  const attrs = { ...GROUP, T: "float32", shape: [2] };
  const send = tf.function((x) => tf.executeOp("CollectiveBcastSend", [x], attrs)[0]);
  const receive = tf.function(() => tf.executeOp("CollectiveBcastRecv", [], attrs)[0]);
  const controller = new AbortController();
  const alone = tf.withRunOptions({ signal: controller.signal }, () => receive.callAsync());
  controller.abort();
  await rejects(alone, "CANCELLED");
  const results = await Promise.all([
    tf.withDevice("/cpu:1", () => receive.callAsync()),
    send.callAsync(tf.tensor([5, 6])),
  ]);
  assert.deepEqual(
    results.map((result) => result.toArray()),
    [
      [5, 6],
      [5, 6],
    ],
  );
});

test("components may repeat and nest, and a collective spans all the leaves", () => {
  using other = new tf.ParallelDevice(["CPU:1", "CPU:1"]);
  using outer = new tf.ParallelDevice([parallel.name, other.name, "CPU:0"]);
  const x = outer.pack([oneAndTwo, other.pack([3, 4]), 5]);
  const gather = (y) => tf.executeOp("CollectiveGather", [y], { ...GROUP, group_size: 5, shape: null })[0];
  const [first, second, third] = outer.unpack(outer.run(() => gather(x.mul(2))));
  const all = [2, 4, 6, 8, 10];
  assert.deepEqual([values(first), values(second, other), third.toArray()], [[all, all], [all, all], all]);
});

test("an asynchronous parallel device queues its ops and defers errors", async () => {
  using device = new tf.ParallelDevice(["CPU:0", "CPU:1"], { async: true, inFlightLimit: 4 });
  const x = device.pack([tf.ones([150, 150]), tf.fill([150, 150], 2)]);
  const total = device.run(() => device.allReduce(tf.matMul(x, x).max()));
  await device.wait();
  assert.deepEqual(values(total, device), [750, 750]);
  device.run(() => x.reshape([7]));
  await rejects(device.wait(), "INVALID_ARGUMENT", /Reshape/);
  assert.deepEqual(
    values(
      device.run(() => total.add(1)),
      device,
    ),
    [751, 751],
  );
});

test("every component is started before any is waited for", () => {
  const events = [];
  function* task(name) {
    yield {
      run: () => events.push(`run ${name}`),
      start: () => events.push(`start ${name}`) && { finish: () => events.push(`join ${name}`) },
    };
    return [];
  }
  runTask(together(["a", "b", "c"].map((name) => new Strand(task(name)))));
  assert.deepEqual(events, ["start a", "start b", "run c", "join a", "join b"]);
});

test("a loop that never yields can run large products on both components", () => {
  const x = parallel.pack([tf.ones([200, 200]), tf.fill([200, 200], 2)]);
  for (let round = 0; round < 300; round++) {
    tf.scope(() => assert.deepEqual(values(parallel.run(() => tf.matMul(x, x).min())), [200, 800]));
  }
});

test("allReduce of a list keeps its nulls, and takes one collective for each bucket", () => {
  const large = parallel.run(() => tf.ones([2 ** 20]));
  const reduceList = (x) =>
    parallel.allReduce([x, null, large, x.cast("int32"), tf.stack([x, x.neg()]).reshape([2, 1]), x.mul(2)]);
  for (const run of [reduceList, tf.function(reduceList)]) {
    const [scalar, absent, ones, ...rest] = parallel.run(() => run(oneAndTwo));
    assert.equal(absent, null);
    assert.deepEqual(
      [scalar, parallel.run(() => ones.mean()), ...rest].map((result) => values(result)),
      [3, 2, 3, [[3], [-3]], 6].map((value) => [value, value]),
    );
  }
  const buckets = [];
  mapInBuckets([tf.ones([2]), tf.ones([2 ** 20]), null, tf.tensor(1n), tf.ones([3, 1])], (bucket) => {
    buckets.push(`${bucket.dtype} [${bucket.shape}]`);
    return bucket;
  });
  assert.deepEqual(buckets, ["float32 [5]", "float32 [1048576]", "int64 []"]);
  assert.deepEqual(values(parallel.run(() => parallel.allReduce([1, 2]))), [
    [2, 4],
    [2, 4],
  ]);
});
