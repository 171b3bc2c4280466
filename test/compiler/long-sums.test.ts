// Equal terms are the hard case for a float sum, since their rounding errors all fall the same way.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { generatedNames, isEmulating, isUnderQemu, onTarget } from "../support/backends.ts";

const TENTH = Math.fround(0.1);

function assertAllNear(result, expected, what) {
  const error = result.cast("float64").div(expected).sub(1).abs().max().item();
  assert.ok(error <= 1e-5, `${what} is off by ${error}`);
}

for (const name of isEmulating || isUnderQemu ? [] : generatedNames) {
  const testOnTarget = (title, run) => test(`${name}: ${title}`, () => onTarget(name, run));

  testOnTarget("the error of a product depends neither on its depth nor on the size of its result", () => {
    for (const [rows, depth, columns] of [
      [3, 300_000, 5],
      [1, 20_000, 600],
      [200, 3000, 200],
      [192, 70_001, 192],
    ]) {
      const right = tf.fill([depth, columns], 0.1);
      const expected = depth * TENTH ** 2;
      assertAllNear(tf.matMul(tf.fill([rows, depth], 0.1), right), expected, `${rows}x${depth}x${columns}`);
      assertAllNear(
        tf.matMul(tf.fill([depth, rows], 0.1), right, { transposeA: true }),
        expected,
        `transposed ${depth}`,
      );
    }
  });

  testOnTarget("a convolution with many channels keeps its digits", () => {
    const result = tf.conv2d(tf.fill([1, 16, 16, 1500], 0.1), tf.fill([3, 3, 1500, 170], 0.1), { padding: "VALID" });
    assertAllNear(result, 9 * 1500 * TENTH ** 2, "the convolution");
  });

  testOnTarget("a sum keeps its digits when fusion turns it across memory, or gives it a long body", () => {
    const x = tf.fill([16_000, 40], 0.1);
    assertAllNear(tf.function((x) => tf.transpose(x).sum({ axis: 1 }))(x), 16_000 * TENTH, "a sum of a transpose");
    const row = tf.fill([16_000], 0.1);
    assertAllNear(tf.function((x) => x.tanh().exp().sum())(row), 16_000 * Math.exp(Math.tanh(TENTH)), "a long body");
  });
}

test("counts are exact past 2^24", { skip: isEmulating || isUnderQemu }, () => {
  const count = 2 ** 24 + 1000;
  const [ids, size] = [tf.zeros([count], { dtype: "int32" }), tf.tensor(1, { dtype: "int32" })];
  for (const op of ["Bincount", "DenseBincount"]) {
    for (const weights of [tf.zeros([0]), tf.ones([count])]) {
      assert.deepEqual(tf.executeOp(op, [ids, size, weights], {})[0].toArray(), [count]);
    }
  }
});
