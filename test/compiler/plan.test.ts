import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";

const int = (value) => tf.tensor(value, { dtype: "int32" });

test("a slice whose start is data does not have its neighbours compiled again", () => {
  const table = tf.range(0, 40).cast("float32").reshape([10, 4]);
  const f = tf.function((row) => table.slice(row).exp().log().sum());
  const sums = [];
  const profile = tf.profile(() => sums.push(...[1, 2, 3].map((row) => Math.round(f(int(row)).item()))), {
    warmupRuns: 0,
  });
  assert.deepEqual(sums, [22, 38, 54]);
  const heavy = profile.entries.filter(({ nodes }) => nodes.some((node) => node.startsWith("Exp")));
  assert.deepEqual(
    heavy.map(({ calls }) => calls),
    [3],
  );
});

test("what depends only on variables is computed again only after an assignment, for any batch size", () => {
  const weights = tf.variable([1, 4]);
  const f = tf.function((x) => x.mul(weights.sqrt()), { inputSignature: [{ dtype: "float32", shape: [null, 2] }] });
  const rootsTaken = (batch, expected) => {
    const { entries } = tf.profile(() => assert.deepEqual(f(tf.ones([batch, 2])).toArray()[0], expected), {
      warmupRuns: 0,
    });
    return entries.filter(({ nodes }) => nodes.some((node) => node.startsWith("Sqrt"))).length;
  };
  assert.deepEqual([rootsTaken(1, [1, 2]), rootsTaken(1, [1, 2]), rootsTaken(5, [1, 2])], [1, 0, 0]);
  weights.assignAdd([8, 12]);
  assert.deepEqual([rootsTaken(5, [3, 4]), rootsTaken(1, [3, 4])], [1, 0]);
});

test("a counted loop gives the same answer at every length, with and without whole chunks", () => {
  const [input, recurrent] = [tf.variable(tf.random.normal([3, 5])), tf.variable(tf.random.normal([5, 5]).mul(0.3))];
  const cell = (state, x) => {
    const next = x.matMul(input).add(state.matMul(recurrent)).tanh();
    return [next, next];
  };
  const run = (steps) => tf.scan(cell, tf.zeros([2, 5]), steps)[1];
  const traced = tf.function(run, { inputSignature: [{ dtype: "float32", shape: [null, 2, 3] }] });
  for (const length of [1, 3, 4, 19, 20, 27, 45]) {
    const steps = tf.random.normal([length, 2, 3]);
    assert.ok(traced(steps).sub(run(steps)).abs().max().item() < 1e-4, `length ${length}`);
  }
  const steps = tf.zeros([40, 2, 3]);
  const products = tf
    .profile(() => traced(steps))
    .entries.filter(({ nodes }) => nodes.some((node) => node.startsWith("MatMul")));
  // In each of two chunks, one product of all the inputs and one of each state.
  assert.equal(
    products.reduce((calls, entry) => calls + entry.calls, 0),
    2 * 21,
  );
});
