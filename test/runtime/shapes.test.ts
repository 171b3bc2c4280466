// What programs for different shapes share, and what each keeps.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { product, range, times, total } from "../../src/core/arrays.ts";
import { Key, KeyedCache } from "../../src/core/keyed-cache.ts";
import { backendNamed, generatedNames } from "../support/backends.ts";
import { useCountingBackend } from "../support/counting-backend.ts";

const ANY_ROWS = (width) => ({ inputSignature: [{ dtype: "float32", shape: [null, width] }] });
const randomVariable = (...shape) => tf.variable(tf.random.normal(shape).mul(0.05));
const bytesOf = (variables) => 4 * total(variables.map((variable) => product(variable.shape)));

/** The second product is deep enough to be cut into chunks for few rows, and the third has a last, narrow panel. */
function network() {
  tf.random.setSeed(1);
  const weights = [randomVariable(256, 2048), randomVariable(2048, 512), randomVariable(512, 1000)];
  const offsets = randomVariable(300, 1);
  // Each number of rows has kept results of its own too.
  const run = (x) =>
    weights.reduce((y, w) => y.matMul(w).tanh(), x).add(tf.slice(offsets.exp(), [0, 0], [tf.shape(x).slice(0), 1]));
  return { weights, run, traced: tf.function(run, ANY_ROWS(256)) };
}

for (const target of generatedNames) {
  test(`on ${target}, every number of rows uses the same packed weights`, () => {
    const counts = useCountingBackend(backendNamed(target, 1));
    const { weights, run, traced } = network();
    // This grows the arena further than any later call needs.
    tf.function((x) => x.transpose().matMul(x.matMul(x.transpose())))(tf.ones([1500, 4]));
    for (const call of [traced, run]) call(tf.ones([300, 256]));
    const before = counts.live();
    for (const rows of [1, 2, 3, 5, 7, 16, 49, 100]) {
      const x = tf.random.normal([rows, 256]);
      assert.ok(traced(x).sub(run(x)).abs().max().item() < 1e-4, `${rows} rows`);
    }
    assert.ok(counts.live() - before < bytesOf(weights.slice(2)) / 2, `${counts.live() - before} more bytes`);
  });

  test(`on ${target}, a call gives the same bits whichever shapes came before it`, async () => {
    const bitsAfter = (earlier) => {
      useCountingBackend(backendNamed(target, 1));
      const { traced } = network();
      for (const rows of earlier) traced(tf.ones([rows, 256]));
      return traced(tf.ones([3, 256])).bytes();
    };
    assert.deepEqual(await bitsAfter([64, 1]), await bitsAfter([]));
  });

  test(`on ${target}, only a weight that was assigned is packed again, for all shapes`, () => {
    const counts = useCountingBackend(backendNamed(target, 1));
    const { weights, run, traced } = network();
    const inputs = [tf.ones([2, 256]), tf.ones([9, 256])];
    for (const x of inputs) traced(x);
    for (const weight of [weights[2], weights[0], weights[0]]) {
      weight.assign(weight.neg());
      counts.pinned.length = 0;
      const results = inputs.map((x) => traced(x));
      assert.equal(total(counts.pinned.map(({ byteLength }) => byteLength)), bytesOf([weight]));
      for (const [at, x] of inputs.entries()) assert.ok(results[at].sub(run(x)).abs().max().item() < 1e-4);
    }
  });
}

test("a long function that meets many shapes in turn compiles each once", () => {
  const counts = useCountingBackend(backendNamed(generatedNames[0], 1));
  const traced = tf.function(
    (x) =>
      range(0, 100)
        .reduce((y) => y.sin(), x)
        .sum(),
    ANY_ROWS(4),
  );
  const inputs = times(100, (rows) => tf.tensor(new Float32Array(4 * rows), { shape: [rows, 4] }));
  for (const x of inputs) traced(x);
  counts.loads = 0;
  for (const x of inputs) traced(x);
  assert.equal(counts.loads, 0);
});

test("a cache stays within its weight, and lets go of what was used longest ago", () => {
  const evicted = [];
  const cache = new KeyedCache(100, (value) => evicted.push(value));
  const keyOf = (name) => Object.assign(new Key(), { parts: [name] });
  for (const [name, weight] of Object.entries({ a: 30, b: 30, c: 30 })) cache.set(keyOf(name), name, weight);
  cache.get(keyOf("a"));
  cache.set(keyOf("d"), "d", 20);
  assert.deepEqual(evicted, ["b"]);
  cache.set(keyOf("e"), "e", 500);
  assert.deepEqual([evicted, cache.get(keyOf("e"))], [["b", "c", "a", "d"], "e"]);
});
