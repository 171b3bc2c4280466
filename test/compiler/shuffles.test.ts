// Kernels that move elements between lanes, at sizes around the edges of vectors, against guard pages.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { Dice } from "../ops/suite/dice.ts";
import { generatedNames, onTarget } from "../support/backends.ts";
import { guardSide, numbersOf, wholeNumbers } from "../support/open-sizes.ts";

const MOVES = [
  [[67, 70], (x) => x.transpose()],
  [[3, 48, 33], (x) => x.transpose([0, 2, 1])],
  [[17, 5, 50], (x) => x.transpose([2, 1, 0])],
  [[64, 65], (x) => tf.where(x.greater(0).transpose(), x.transpose(), x.reshape([65, 64]))],
  [[2, 19, 3], (x) => x.transpose([0, 2, 1])],
  [[2, 3, 37], (x) => x.transpose([0, 2, 1])],
  [[35], (x) => tf.stack([x, x.add(x)], { axis: 1 })],
  [[2, 33], (x) => tf.stack([x, x.mul(x), x.add(x), x], { axis: 2 })],
  [[2, 37], (x) => tf.reverse(x, [1])],
  ...[2, 3, 5, 8, -2, -7].map((step) => [[2, 131], (x) => x.slice(":", `::${step}`)]),
];

for (const [at, dtype] of ["float32", "float64", "uint8", "int16"].entries()) {
  test(`transposes, strides and interleaving of ${dtype}`, async () => {
    await guardSide(at % 2 ? "before" : "after");
    for (const [shape, move] of MOVES) {
      const run = () => numbersOf(tf.function(move)(wholeNumbers(new Dice(1, dtype), shape).abs().cast(dtype)));
      const expected = onTarget("reference", run);
      for (const target of generatedNames) assert.deepEqual(onTarget(target, run), expected, `${move} on ${target}`);
    }
  });
}

test("the same with open sizes", () => {
  const inputSignature = [{ dtype: "float32", shape: [null, null] }];
  const f = tf.function((x) => [x.transpose(), tf.stack([x, x.neg(), x], { axis: 2 })], { inputSignature });
  const sizes = [
    [33, 47],
    [70, 35],
    [5, 131],
    [49, 6],
  ];
  const run = () => sizes.flatMap((shape) => f(wholeNumbers(new Dice(2, "open"), shape))).map(numbersOf);
  const expected = onTarget("reference", run);
  for (const target of generatedNames) assert.deepEqual(onTarget(target, run), expected, target);
});
