import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { assertClose, numbersOf } from "./linalg-support.ts";

const { random } = tf;
const seed = [1, 2];
const seeded = (name, shape, parameters, attrs) =>
  tf.executeOp(name, [Int32Array.from(shape), Int32Array.from(seed), ...parameters], attrs)[0];

test("a seed gives the numbers that TensorFlow 2.19 does", async () => {
  await assertClose(
    random.uniform([3], { seed: [-1, 2] }),
    [0.41359949111938477, 0.6200978755950928, 0.15309679508209229],
    0,
  );
  await assertClose(random.normal([3], { seed }), [0.5441101, 0.2073803, 0.0735643], 1e-6);
  assert.deepEqual(random.shuffle([0, 1, 2, 3, 4, 5], { seed }).toArray(), [4, 5, 0, 3, 1, 2]);
  await assertClose(random.gamma([2], [0.5, 1, 7], { seed, dtype: "float64" }), [
    [0.06695361383821083, 2.2487352006448047, 7.796814425700635],
    [0.62823544551181, 1.89350913788573, 6.317258768477084],
  ]);
  await assertClose(random.poisson([3], [3, 200], { seed }), [5, 217, 5, 187, 4, 208], 0);
  const successes = seeded(
    "StatelessRandomBinomial",
    [2, 4],
    [
      [10, 100, 10, 1000],
      [0.3, 0.3, 0.9, 0.8],
    ],
  );
  await assertClose(successes, [5, 37, 7, 799, 5, 42, 9, 801], 0);
  const bounds = [
    [-2, 0.1, 3, -Infinity],
    [2, 0.5, Infinity, -2],
  ];
  await assertClose(
    seeded("StatelessParameterizedTruncatedNormal", [3, 4], [0, 1, ...bounds]),
    [
      [0.5441101, 0.2087961, 3.2232461, -2.2181046],
      [0.2073803, 0.3597384, 3.0764973, -2.0335841],
      [0.0735643, 0.1427778, 3.1521688, -2.1771734],
    ],
    1e-6,
  );
});

test("each call of a traced function draws afresh, and setSeed repeats the sequence", () => {
  const traced = tf.function(() => [random.uniform([5]), random.uniform([5]), random.truncatedNormal([5])]);
  const sequence = () => {
    random.setSeed(7);
    return [...traced(), ...traced(), random.uniform([5])].map((x) => x.toArray().join());
  };
  const first = sequence();
  assert.equal(new Set(first).size, first.length);
  assert.deepEqual(sequence(), first);
});

test("the seed attributes change a draw", () => {
  for (const name of ["RandomUniform", "TruncatedNormal"]) {
    const draws = [{}, { seed: 1 }, { seed2: 1 }].map((attrs) => {
      random.setSeed(7);
      return tf
        .executeOp(name, [Int32Array.of(4)], { dtype: "float32", ...attrs })[0]
        .toArray()
        .join();
    });
    assert.equal(new Set(draws).size, 3);
  }
});

test("stateful distributions have the right means and variances", async () => {
  random.setSeed(1);
  const count = 4001;
  for (const [samples, mean, variance] of [
    [random.uniform([count], { minval: -1, maxval: 3 }), 1, 16 / 12],
    [random.uniform([count], { minval: -2, maxval: 3, dtype: "int32" }), 0, 2],
    [random.normal([count], { mean: 5, stddev: 2 }), 5, 4],
    [random.truncatedNormal([count]), 0, 0.7737],
    [random.gamma([count], 6, { beta: 2 }), 3, 1.5],
    [random.poisson([count], 40), 40, 40],
    [random.categorical([[0, -Infinity, Math.log(3)]], count), 1.5, 0.75],
  ]) {
    const values = await numbersOf(samples);
    const average = (f) => values.reduce((sum, value) => sum + f(value), 0) / count;
    assert.ok(Math.abs(average(Number) - mean) < 4 * Math.sqrt(variance / count));
    assert.ok(Math.abs(average((value) => (value - mean) ** 2) / variance - 1) < 0.1);
  }
});

test("the counter carries through all its words", () => {
  const bits = (counter, count) => {
    const inputs = [
      Int32Array.of(count),
      BigUint64Array.of(9n),
      BigUint64Array.from(counter),
      tf.tensor(1, { dtype: "int32" }),
    ];
    return tf.executeOp("StatelessRandomUniformFullIntV2", inputs, { dtype: "uint32" })[0].toArray();
  };
  assert.deepEqual(bits([2n ** 64n - 1n, 2n ** 32n - 1n], 8).slice(4), bits([0n, 2n ** 32n], 4));
});

test("RngReadAndSkip returns a generator's state and advances it", () => {
  const state = tf.variable(tf.tensor([-3, 7, 9], { dtype: "int64" }), { trainable: false });
  const inputs = [state.handle, tf.tensor(1, { dtype: "int32" }), tf.tensor(2n ** 60n + 5n, { dtype: "uint64" })];
  assert.deepEqual(tf.executeOp("RngReadAndSkip", inputs)[0].toArray(), [-3n, 7n, 9n]);
  assert.deepEqual(state.read().toArray(), [1277n, 8n, 9n]);
});

test("bad parameters end in an error or NaN, never in an endless search", () => {
  assert.throws(() => random.uniform([2], { minval: 3, maxval: 3, dtype: "int32" }), /maxval must be greater/);
  assert.throws(() => random.normal([2], { seed: [1] }), /seed must have shape \[2\]/);
  assert.throws(() => random.poisson([1], 1e12, { dtype: "int32" }), /which is no int32/);
  assert.throws(() => seeded("StatelessParameterizedTruncatedNormal", [1], [Number.NaN, 1, 0, 1]), /room for a sample/);
  assert.deepEqual(random.poisson([], [Number.NaN, Infinity]).toArray(), [Number.NaN, Infinity]);
  assert.deepEqual(random.gamma([], [Number.NaN, -5]).toArray(), [Number.NaN, Number.NaN]);
});

test("one integer is a seed too", () => {
  const expected = random.normal([3], { seed: [42, 0] }).toArray();
  for (const one of [42, 42n]) assert.deepEqual(random.normal([3], { seed: one }).toArray(), expected);
  assert.throws(() => random.normal([3], { seed: 0.5 }), { code: "INVALID_ARGUMENT" });
});
