// A task runs under what was in force when it started, and under nothing of whoever happens to drive it.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { ambient } from "../../src/core/ambient.ts";
import { waitFor } from "../../src/core/task.ts";
import { defineOp } from "../../src/runtime/define-op.ts";
import { loggingDevice, rejects } from "./support.ts";

let onProbe = () => {};

const passThrough = { inputs: { x: "float32" }, outputs: { y: "float32" }, state: "reads", shape: ({ x }) => x.shape };

defineOp("Probe", {
  ...passThrough,
  // biome-ignore lint/correctness/useYield: it is a generator so that the callback runs when the task does.
  *task({ x }) {
    onProbe();
    return [x.alias()];
  },
});

defineOp("Wait", {
  ...passThrough,
  *task({ x }) {
    yield waitFor(async () => {}, "Await it.");
    return [x.alias()];
  },
});

const x = tf.tensor(3);
const probe = (input) => tf.executeOp("Probe", [input])[0];
const probeAroundWait = tf.function((input) => probe(tf.executeOp("Wait", [probe(input)])[0]));

/** Queues an op that calls back. `finish` runs it on the spot, and `result` is then what the callback gave. */
function queued(callback) {
  const pending = new tf.Executor().run(() => probe(x));
  const job = { finish: () => pending.item() };
  onProbe = () => {
    job.result = callback();
  };
  return job;
}

const fieldsInForce = () => Object.keys(ambient()).filter((name) => ambient()[name] !== undefined);

test("a callAsync keeps its context after it has waited", async () => {
  using context = new tf.Context();
  const seen = [];
  onProbe = () => seen.push(tf.getContext() === context);
  await context.run(() => probeAroundWait.callAsync(x));
  assert.deepEqual(seen, [true, true]);
});

test("a callAsync keeps its budget after it has waited", async () => {
  let probes = 0;
  onProbe = () => probes++ > 0 && tf.fill([1000], 1);
  const call = tf.withRunOptions({ memoryBudget: 1000 }, () => probeAroundWait.callAsync(x));
  await rejects(call, "RESOURCE_EXHAUSTED");
  assert.equal(probes, 2);
});

test("a callAsync takes along neither the scope nor the tape of its caller", async () => {
  const made = [];
  onProbe = () => made.push(x.mul(x));
  const tape = new tf.GradientTape();
  tape.watch(x);
  const { call } = tf.scope(() => tape.record(() => ({ call: probeAroundWait.callAsync(x) })));
  await call;
  assert.deepEqual(
    made.map((square) => square.item()),
    [9, 9],
  );
  assert.equal(tape.gradient(made[0], x), null);
});

test("a tape does not record a queued op that it waits for", () => {
  const job = queued(() => x.mul(x));
  const tape = new tf.GradientTape();
  tape.watch(x);
  tape.record(job.finish);
  assert.equal(tape.gradient(job.result, x), null);
});

test("a queued op is not traced by a function that waits for it, and may make a variable", () => {
  const f = tf.function((input, finish) => input.add(finish?.() ?? 0));
  f(x);
  const job = queued(() => [x.mul(x), tf.variable(1)]);
  assert.equal(f(x, job.finish).item(), 6);
  assert.deepEqual([job.result[0].item(), job.result[1].read().item()], [9, 1]);
});

test("a trace does not come to depend on the settings that a queued op reads", () => {
  const weight = tf.variable(1);
  const job = queued(() => weight.trainable);
  let traces = 0;
  const f = tf.function((input) => {
    traces++;
    return input.add(job.finish());
  });
  f(x);
  weight.trainable = false;
  f(x);
  assert.equal(traces, 1);
});

test("a layer does not come to own what a queued op makes", () => {
  const job = queued(() => tf.variable(1));
  class Waiting extends nn.Layer {
    forward(input) {
      return input.add(job.finish());
    }
  }
  const layer = new Waiting();
  layer.call(x);
  layer.trainable = false;
  assert.equal(job.result.trainable, true);
});

test("a queued op is no component of the parallel device that waits for it", () => {
  const job = queued(() => fieldsInForce());
  using waiting = loggingDevice(0, { execute: () => [tf.tensor(job.finish())] });
  using parallel = new tf.ParallelDevice(["CPU:0", waiting.name]);
  const packed = parallel.pack([x, x]);
  parallel.run(() => packed.neg());
  assert.deepEqual(job.result, ["choices"]);
});

test("a queued op is not under the budget of whoever waits for it", () => {
  const job = queued(() => tf.fill([1000], 1));
  assert.equal(tf.withRunOptions({ memoryBudget: 100 }, job.finish), 3);
});

test("nothing stays in force after a callback has thrown", () => {
  const fail = tf.function(() => assert.fail("stop"));
  const nested = () => tf.scope(() => new tf.GradientTape().record(() => tf.withDevice("/device:CPU:1", fail)));
  assert.throws(() => tf.withRunOptions({ timeoutMs: 10_000 }, nested), /stop/);
  assert.deepEqual(fieldsInForce(), []);
});
