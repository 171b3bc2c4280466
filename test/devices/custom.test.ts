import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { local, loggingDevice, throws } from "./support.ts";

const x = tf.tensor([1, 2]);

test("an op goes to the device when placed there, or when unplaced with an input there", () => {
  using device = loggingDevice();
  const y = tf.withDevice(device.name, () => x.add(x));
  const z = y.mul(x);
  assert.deepEqual([y.device, z.device, z.backingDevice, z.shape], [device.name, device.name, device.name, [2]]);
  assert.deepEqual(device.log, ["AddV2", "Mul"]);
  assert.deepEqual(device.unwrap(z).toArray(), [2, 8]);
  assert.equal(device.unwrap(x), undefined);
});

test("copies go through the callbacks, as does a literal once it is needed", async () => {
  using device = loggingDevice();
  const there = tf.copyTo(x, "CUSTOM:0");
  assert.deepEqual(tf.copyTo(there, "CPU:1").toArray(), [1, 2]);
  assert.deepEqual([...(await there.data())], [1, 2]);
  const literal = tf.withDevice(device.name, () => tf.tensor(3));
  assert.deepEqual([literal.device, literal.backingDevice], [device.name, local("CPU:0")]);
  literal.neg();
  assert.deepEqual(device.log, ["copyOn", "copyOff", "copyOff", "copyOn", "Neg"]);
});

test("explicit physical placement wins, and an error of copyOff surfaces", () => {
  using device = loggingDevice();
  const sum = tf.withDevice("/cpu:0", () => tf.copyTo(x, device.name).sum());
  assert.deepEqual([sum.item(), sum.device], [3, local("CPU:0")]);
  using sealed = loggingDevice(1, {
    copyOff() {
      throw new tf.MillraceError("DATA_LOSS", "sealed");
    },
  });
  throws(() => tf.withDevice("/cpu:0", () => tf.copyTo(x, sealed.name).neg()), "DATA_LOSS", /sealed/);
});

test("inputs on two custom devices are refused", () => {
  using first = loggingDevice(0);
  using second = loggingDevice(1);
  const [a, b] = [first, second].map(({ name }) => tf.copyTo(x, name));
  throws(() => a.add(b), "INVALID_ARGUMENT", /two custom devices/);
  throws(() => tf.withDevice(first.name, () => a.add(b)), "INVALID_ARGUMENT");
});

test("the callback sees the requested placement and may refuse; shouldPin may let an op go", () => {
  using strict = loggingDevice(0, {
    execute({ requestedDevice }) {
      throw new tf.MillraceError("ABORTED", `placed on ${requestedDevice}`);
    },
    shouldPin: ({ op }) => op !== "Abs",
  });
  const there = tf.copyTo(x, strict.name);
  throws(() => there.neg(), "ABORTED", /placed on null/);
  throws(() => tf.withDevice("/device:CUSTOM:0", () => x.neg()), "ABORTED", /placed on \/device:CUSTOM:0/);
  assert.equal(there.abs().device, local("CPU:0"));
});

test("registration needs a full, free name and every required callback, and disposes on failure", () => {
  let disposed = 0;
  const callbacks = { copyOn() {}, copyOff() {}, execute() {}, dispose: () => disposed++ };
  const device = new tf.CustomDevice(local("CUSTOM:0"), callbacks);
  throws(() => new tf.CustomDevice("/device:CUSTOM:1", callbacks), "INVALID_ARGUMENT");
  throws(() => new tf.CustomDevice(local("CUSTOM:0"), callbacks), "ALREADY_EXISTS");
  throws(() => new tf.CustomDevice(local("CPU:0"), callbacks), "ALREADY_EXISTS");
  throws(
    () => new tf.CustomDevice(local("CUSTOM:1"), { ...callbacks, copyOff: undefined }),
    "INVALID_ARGUMENT",
    /copyOff/,
  );
  assert.equal(disposed, 4);
  throws(() => device.pack([x]), "UNIMPLEMENTED");
  throws(() => tf.withDevice(device.name, () => x.neg()), "INTERNAL", /CUSTOM:0 gave undefined/);
  device.dispose();
  device.dispose();
  assert.equal(disposed, 5);
});

test("a context disposes its custom devices", () => {
  const context = new tf.Context();
  const device = context.run(loggingDevice);
  const there = context.run(() => tf.copyTo(x, device.name));
  assert.equal(tf.getContext().devices.includes(device.name), false);
  context.dispose();
  assert.equal(device.log.at(-1), "dispose");
  throws(() => there.toArray(), "FAILED_PRECONDITION");
});

test("a handle supplies its shape lazily, a summary, and a deallocator that runs once", () => {
  using device = loggingDevice(0, {
    pack: (parts) => device.wrap(parts, { dtype: "int32", shape: () => [parts.length] }),
  });
  const calls = [];
  const shape = () => calls.push("shape") && [2, null];
  const tensor = device.wrap("data", {
    dtype: "int8",
    shape,
    summary: () => "opaque",
    dispose: () => calls.push("dispose"),
  });
  const copy = tf.copyTo(tensor, device.name);
  tensor.dispose();
  assert.deepEqual(calls, []);
  assert.equal(String(copy), `Tensor int8 [2, ?] on ${device.name} opaque`);
  copy.dispose();
  copy.dispose();
  assert.deepEqual(calls, ["shape", "dispose"]);
  assert.deepEqual(device.pack([x, x, x]).shape, [3]);
});

test("variables, functions and gradients work, and a tape does not record the device's own ops", async () => {
  using device = loggingDevice();
  const v = tf.withDevice(device.name, () => tf.variable([1, 2], { name: "v" }));
  assert.deepEqual([v.device, v.shape], [device.name, [2]]);
  v.assignAdd([1, 1]);
  const loss = tf.function(() => v.mul(v).sum());
  const tape = new tf.GradientTape();
  const [gradient] = tape.gradient(
    tape.record(() => loss().add(v.sum())),
    [v],
  );
  assert.deepEqual([gradient.toArray(), gradient.device], [[5, 7], device.name]);
  assert.equal((await loss.callAsync()).item(), 13);
  assert.ok(["VarHandleOp", "AssignAddVariableOp", "StatefulPartitionedCall"].every((op) => device.log.includes(op)));
});

test("placement on a custom device inside a function body is refused", () => {
  using device = loggingDevice();
  throws(() => tf.function((a) => tf.withDevice(device.name, () => a.neg()))(x), "INVALID_ARGUMENT", /while tracing/);
});

test("a callback's own exception names the device", () => {
  using device = loggingDevice(0, { execute: () => undefined.crash });
  throws(() => tf.withDevice(device.name, () => x.neg()), "UNKNOWN", /CUSTOM:0/);
  assert.deepEqual(x.neg().toArray(), [-1, -2]);
});
