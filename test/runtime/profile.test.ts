import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";

test("a profile lists fused kernels and host routines by node, and leaves results as they were", () => {
  const [weights, bias] = [tf.variable(tf.ones([40, 32])), tf.variable(tf.ones([32]))];
  const layer = tf.function((x) => tf.executeOp("Unique", [x.matMul(weights).add(bias).relu().reshape([-1])])[0]);
  const x = tf.ones([24, 40]);
  const results = [];
  const profile = tf.profile(() => results.push(layer(x)), { runs: 3 });

  assert.deepEqual(results[3].toArray(), [41]);
  const opsOf = ({ nodes }) => nodes.map((node) => node.split(" ")[0]);
  assert.deepEqual(profile.entries.map(opsOf), [["MatMul", "AddV2", "Relu"], ["Unique"]]);
  const [product] = profile.entries;
  assert.equal(product.calls, 1);
  assert.equal(Math.round(product.gigaflopsPerSecond * product.milliseconds * 1e6), 24 * 32 * (2 * 40 + 2));
  assert.equal(
    Math.round(product.gigabytesPerSecond * product.milliseconds * 1e6),
    4 * (24 * 40 + 40 * 32 + 32 + 24 * 32),
  );
  assert.match(String(profile), /GFLOP\/s.*\n.*node "/);
  assert.match(profile.plan(), /#0 MatMul.*\nfor i0 </);
  assert.equal(JSON.parse(profile.trace()).traceEvents.length, 6);
});

test("a profile refuses bad options and asynchronous callbacks", () => {
  assert.throws(() => tf.profile(() => {}, { runs: 0 }), { code: "INVALID_ARGUMENT" });
  assert.throws(() => tf.profile(async () => {}), { code: "INVALID_ARGUMENT" });
});

test("a profile of a first call leaves out the constants that compiling computes", () => {
  const f = tf.function((x) => x.div(tf.sqrt(tf.tensor([4, 9, 16]))));
  const x = tf.ones([2, 3]);
  const { entries } = tf.profile(() => f(x), { warmupRuns: 0 });
  assert.deepEqual(
    entries.map(({ nodes }) => nodes.at(-1)),
    ['RealDiv (node "RealDiv")'],
  );
});

test("a profile lists the queued ops that its callback started, and not those that it only waited for", async () => {
  const executor = new tf.Executor();
  const x = tf.ones([2, 3]);
  const earlier = executor.run(() => x.exp());
  const { entries } = tf.profile(() => executor.run(() => earlier.neg()).toArray(), { warmupRuns: 0 });
  assert.deepEqual(
    entries.map(({ nodes }) => nodes),
    [["Neg"]],
  );
  await executor.wait();
});
