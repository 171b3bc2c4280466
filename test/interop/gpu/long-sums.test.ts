// Long sums stay within 1e-5 of the largest result. Equal terms are the hard case, since their roundings do not cancel.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import "./adapter.ts";

tf.setDefaultDevice(await tf.initGpu());

const TERM = Math.fround(0.1);
const terms = (shape) => tf.ones(shape).mul(TERM);

async function assertAllNear(result, expected, what) {
  const errors = (await result.data()).map((value) => Math.abs(value / expected - 1));
  const worst = errors.reduce((a, b) => Math.max(a, b));
  assert.ok(worst <= 1e-5, `${what} is off by ${worst}`);
  result.dispose();
}

test("deep products, with small and large results", async () => {
  for (const [rows, depth, columns] of [
    [1, 500_000, 1],
    [3, 500_000, 40],
    [24, 500_000, 24],
    [520, 5000, 520],
    [8, 30_000, 8],
  ]) {
    const product = tf.scope(() => tf.matMul(terms([rows, depth]), terms([depth, columns])));
    await assertAllNear(product, depth * TERM * TERM, `${rows} x ${depth} x ${columns}`);
  }
});

test("long reductions, along and across rows", async () => {
  for (const [shape, axis] of [
    [[2e7], 0],
    [[1e7, 2], 0],
    [[2, 1e7], 1],
    [[1250, 16_000], 1],
    [[16_000, 1250], 0],
  ]) {
    const sum = tf.scope(() => terms(shape).sum({ axis }));
    await assertAllNear(sum, shape[axis] * TERM, `the sum of ${shape} along ${axis}`);
  }
});

test("a long convolution with one filter, whose threads each sum a window", async () => {
  const sums = tf.conv2d(terms([1, 1, 1200, 1]), terms([1, 1000, 1, 1]), { padding: "VALID" });
  await assertAllNear(sums, 1000 * TERM * TERM, "the convolution");
});

test("an infinity in a long sum stays one", async () => {
  const x = tf.concat([tf.ones([16, 1]).div(0), terms([16, 4095])], { axis: 1 });
  assert.deepEqual(new Set(await tf.matMul(x, terms([4096, 16])).data()), new Set([Number.POSITIVE_INFINITY]));
});

test("a long running sum is right at every element", async () => {
  const sums = await tf.cumsum(terms([3_000_001])).data();
  assert.equal(
    sums.findIndex((sum, at) => !(Math.abs(sum / ((at + 1) * TERM) - 1) <= 1e-5)),
    -1,
  );
});
