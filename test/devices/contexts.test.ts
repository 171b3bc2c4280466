import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { STATUS_CODES } from "../../src/core/errors.ts";
import { local, rejects, throws } from "./support.ts";

const x = tf.tensor([1, 2]);

test("status codes keep TensorFlow's numbers", () => {
  assert.equal(STATUS_CODES.length, 17);
  assert.deepEqual(
    [3, 5, 9, 14, 16].map((number) => STATUS_CODES[number]),
    ["INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "UNAVAILABLE", "UNAUTHENTICATED"],
  );
});

test("a context lists as many CPU devices as it was asked for", () => {
  assert.deepEqual(tf.getContext().devices, [local("CPU:0"), local("CPU:1")]);
  const context = new tf.Context({ cpuDevices: 3, threads: 1 });
  assert.deepEqual(context.devices, ["CPU:0", "CPU:1", "CPU:2"].map(local));
  assert.equal(context.run(tf.getContext), context);
  assert.equal(context.run(tf.info).threads, 1);
  context.dispose();
});

test("bad settings are refused", () => {
  for (const options of [
    { cpuDevices: 0 },
    { cpus: 2 },
    { placementPolicy: "loud" },
    { softPlacement: 1 },
    { executor: {} },
    "x",
  ]) {
    throws(() => new tf.Context(options), "INVALID_ARGUMENT");
  }
});

test("a disposed context, and all that it made, cannot be used", async () => {
  const context = new tf.Context();
  const double = tf.function((a) => a.mul(2));
  const [sum, literal, v] = context.run(() => [double(x), tf.tensor(3), tf.variable([1])]);
  assert.deepEqual(sum.add(x).toArray(), [3, 6]);
  context.dispose();
  context.dispose();
  for (const use of [
    () => sum.toArray(),
    () => literal.add(1),
    () => v.read(),
    () => context.run(() => 1),
    () => context.devices,
  ]) {
    throws(use, "FAILED_PRECONDITION");
  }
  await rejects(sum.data(), "FAILED_PRECONDITION");
  assert.match(String(sum), /disposed/);
  assert.deepEqual(double(x).toArray(), [2, 4], "a function that was traced there lives on");
  throws(() => tf.getContext().dispose(), "FAILED_PRECONDITION");
});

test("contexts that come and go reuse their threads", () => {
  const backends = new Set();
  for (let round = 0; round < 50; round++) {
    using context = new tf.Context({ threads: 3 });
    assert.equal(context.run(() => x.sum()).item(), 3);
    backends.add(context.host.backend);
  }
  assert.equal(backends.size, 1);
});

test("a partial name picks a device, and nested names merge", () => {
  for (const name of ["/device:CPU:1", "/cpu:1", "/CPU:1", "/job:localhost/device:CPU:1", local("CPU:1")]) {
    assert.equal(tf.withDevice(name, () => x.add(x)).device, local("CPU:1"));
  }
  assert.equal(tf.withDevice("/device:CPU:*", () => x.add(x)).device, local("CPU:0"));
  const inner = (name) => tf.withDevice("/cpu:1", () => tf.withDevice(name, () => x.add(x))).device;
  assert.equal(inner("/job:localhost"), local("CPU:1"));
  assert.equal(inner(null), local("CPU:0"));
  assert.equal(tf.withDevice("/cpu:1", () => tf.tensor(1)).device, local("CPU:1"));
});

test("a malformed name is refused, and an absent device when an op runs", () => {
  for (const name of ["CPU:1", "/device:CPU:x", "/job:", "//", "/task:-1", 1, undefined]) {
    throws(() => tf.withDevice(name, () => 1), "INVALID_ARGUMENT", /not a device name/);
  }
  throws(
    () => tf.withDevice("/device:CPU:7", () => x.add(x)),
    "INVALID_ARGUMENT",
    /no device \/device:CPU:7.*CPU:0, CPU:1/,
  );
  throws(() => tf.setDefaultDevice("/device:GPU:0"), "INVALID_ARGUMENT");
  throws(() => tf.withDevice("/cpu:0", async () => {}), "INVALID_ARGUMENT", /must not be async/);
  using soft = new tf.Context({ softPlacement: true });
  assert.equal(soft.run(() => tf.withDevice("/device:GPU:3", () => x.add(x))).device, local("CPU:0"));
});

test("an unplaced op does not follow its input to CPU:1, but the default device does take it", () => {
  const there = tf.copyTo(x, "CPU:1");
  assert.equal(there.add(there).device, local("CPU:0"));
  using context = new tf.Context();
  context.run(() => {
    tf.setDefaultDevice("/cpu:1");
    assert.equal(x.add(x).device, local("CPU:1"));
    assert.equal(tf.withDevice("/cpu:0", () => x.add(x)).device, local("CPU:0"));
    tf.setDefaultDevice(null);
    assert.equal(x.add(x).device, local("CPU:0"));
  });
});

test("the placement policy decides about inputs on another device", (t) => {
  const warn = t.mock.method(console, "warn", () => {});
  const integers = x.cast("int32");
  const negate = (placementPolicy, input) => {
    using context = new tf.Context({ placementPolicy });
    return context.run(() => tf.withDevice("/cpu:1", () => input.neg().add(1).toArray()));
  };
  throws(() => negate("explicit", x), "INVALID_ARGUMENT", /on CPU:0, but the op runs on CPU:1/);
  throws(() => negate("explicit", integers), "INVALID_ARGUMENT");
  throws(() => negate("silentForInt32", x), "INVALID_ARGUMENT");
  assert.deepEqual(negate("silentForInt32", integers), [0, -1]);
  assert.deepEqual(negate("explicit", tf.copyTo(x, "CPU:1")), [0, -1]);
  assert.deepEqual(negate(undefined, x), [0, -1]);
  assert.equal(warn.mock.callCount(), 0);
  assert.deepEqual(negate("warn", x), [0, -1]);
  assert.equal(warn.mock.callCount(), 1);

  const strictly = (run) => tf.withRunOptions({ placementPolicy: "explicit" }, run);
  throws(() => strictly(() => tf.withDevice("/cpu:1", () => x.neg())), "INVALID_ARGUMENT");
  assert.equal(strictly(() => tf.copyTo(x, "CPU:1")).device, local("CPU:1"));
});

test("a copy shares the buffer, outlives its source and passes gradients", async () => {
  const source = tf.tensor([1, 2]);
  for (const target of ["CPU:0", "CPU:1", "/cpu:1"]) assert.equal(tf.copyTo(source, target).storage, source.storage);
  const copy = await tf.copyToAsync(source, "CPU:1");
  source.dispose();
  assert.deepEqual([copy.toArray(), copy.device, copy.backingDevice], [[1, 2], local("CPU:1"), local("CPU:1")]);
  assert.deepEqual(
    tf
      .grad((a) => tf.copyTo(a, "CPU:1").square().sum())(x)
      .toArray(),
    [2, 4],
  );
  throws(() => tf.copyTo(x, "CPU:9"), "INVALID_ARGUMENT");
  throws(() => tf.copyTo(null, "CPU:0"), "INVALID_ARGUMENT");
  await rejects(tf.copyToAsync(x, "GPU:0"), "INVALID_ARGUMENT");
});

test("ops on a variable run on its device, and a function where it was placed", async () => {
  const v = tf.withDevice("/cpu:1", () => tf.variable([1, 2]));
  assert.equal(v.device, local("CPU:1"));
  assert.equal(tf.withDevice("/cpu:0", () => v.read()).device, local("CPU:1"));
  const step = tf.function(() => v.assignAdd([1, 1]).sum());
  assert.equal(step().device, local("CPU:0"));
  const result = await tf.withDevice("/cpu:1", () => step.callAsync());
  assert.deepEqual([result.item(), result.device], [7, local("CPU:1")]);
});

test("a shared name means one variable for each device of each context", () => {
  const handle = () => tf.executeOp("VarHandleOp", [], { dtype: "float32", shape: [], shared_name: "w" })[0];
  const isSet = () => tf.executeOp("VarIsInitializedOp", [handle()])[0].item();
  tf.executeOp("AssignVariableOp", [handle(), tf.tensor(1)]);
  using other = new tf.Context();
  assert.deepEqual([isSet(), tf.withDevice("/cpu:1", isSet), other.run(isSet)], [true, false, false]);
});

test("cancelling a waiting call leaves the order of the others", async () => {
  const v = tf.variable(0);
  const big = tf.ones([200, 200]);
  const add = tf.function((amount) => v.assign(v.mul(10).add(amount).add(tf.matMul(big, big).sum().mul(0))).read());
  const controller = new AbortController();
  const first = add.callAsync(tf.tensor(1));
  const second = tf.withRunOptions({ signal: controller.signal }, () => add.callAsync(tf.tensor(2)));
  const third = add.callAsync(tf.tensor(3));
  controller.abort();
  await rejects(second, "CANCELLED");
  assert.deepEqual([(await first).item(), (await third).item(), v.item()], [1, 13, 13]);
  throws(() => tf.withRunOptions({ signal: controller.signal }, () => x.neg()), "CANCELLED");
});

test("a signal stops an endless loop, and its assignments are undone", async () => {
  const v = tf.variable(0);
  const spin = tf.function(() =>
    tf.whileLoop(
      (i) => i.greaterEqual(0),
      (i) => [i.add(v.assignAdd(1).mul(0))],
      [tf.tensor(0)],
    ),
  );
  const keepAlive = setInterval(() => {}, 1000);
  await rejects(
    tf.withRunOptions({ signal: AbortSignal.timeout(50) }, () => spin.callAsync()),
    "DEADLINE_EXCEEDED",
  );
  clearInterval(keepAlive);
  assert.equal(v.item(), 0);
});
