// The layers that models are made of, and their gradients, with open sizes: right on each target, and compiled seldom.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { range } from "../../src/core/arrays.ts";
import { Dice } from "../ops/suite/dice.ts";
import { generatedNames, onTarget } from "../support/backends.ts";
import { countCompilations } from "../support/compilations.ts";
import { assertAgree } from "../support/composed-programs.ts";
import { guardSide, numbersOf, wholeNumbers } from "../support/open-sizes.ts";

const weights = (...shape) => wholeNumbers(new Dice(1, String(shape)), shape).mul(0.125);
const IMAGE = [1, null, null, 3];
const SENTENCES = [null, null, 8];

function attention(x) {
  const [query, keys, values] = [1, 2, 3].map((scale) => x.matMul(weights(8, 8)).div(scale));
  const places = tf.range(0, tf.shape(x).slice(1));
  const scores = tf.where(places.greater(places.expandDims(1)), -1e9, tf.einsum("bqd,bkd->bqk", query, keys));
  return scores.softmax().matMul(values);
}

function layerNorm(x) {
  const { mean, variance } = tf.moments(x, { axis: -1, keepDims: true });
  return tf.batchNormalization(x, mean, variance.add(1), { scale: weights(8) });
}

const LAYERS = {
  "a convolution": [IMAGE, (x) => tf.conv2d(x, weights(3, 3, 3, 20), { padding: "SAME" }).relu()],
  "a strided convolution": [IMAGE, (x) => tf.conv2d(x, weights(3, 3, 3, 8), { strides: 2, padding: "SAME" })],
  "a depthwise convolution": [IMAGE, (x) => tf.depthwiseConv2d(x, weights(3, 3, 3, 2), { padding: "VALID" })],
  "max pooling": [IMAGE, (x) => tf.maxPool(x, 2)],
  "average pooling": [IMAGE, (x) => tf.avgPool(x, 3, { strides: 2, padding: "SAME" })],
  "a resize to a fixed size": [IMAGE, (x) => tf.image.resize(x, [8, 6])],
  "a global mean": [IMAGE, (x) => x.mean({ axis: [1, 2] }).matMul(weights(3, 5))],
  attention: [SENTENCES, attention],
  "a layer norm": [SENTENCES, layerNorm],
  "a reshape that joins open axes": [SENTENCES, (x) => x.reshape([-1, 8]).matMul(weights(8, 19))],
  "a growing cache": [SENTENCES, (x) => tf.concat([x, tf.reverse(x, [1]).slice(":", ":1")], { axis: 1 })],
};

/** The ends of a range, odd and even sizes, and one from each neighbouring range. */
const SIZES = [
  [5, 7],
  [31, 6],
  [6, 32],
  [17, 18],
  [12, 12],
  [33, 9],
  [3, 20],
];

function inputOf(shape, sizes) {
  const left = [...sizes];
  return wholeNumbers(
    new Dice(2, String(sizes)),
    shape.map((size) => size ?? left.shift()),
  );
}

function withGradient(shape, layer) {
  const body = (x) => {
    const tape = new tf.GradientTape();
    tape.watch(x);
    const y = tape.record(() => layer(x));
    const loss = tape.record(() => y.square().sum());
    return [y, tape.gradient(loss, x)];
  };
  const traced = tf.function(body, { inputSignature: [{ dtype: "float32", shape }] });
  return (sizes) => traced(inputOf(shape, sizes));
}

for (const [at, [name, [shape, layer]]] of Object.entries(LAYERS).entries()) {
  test(`${name} and its gradient agree with the reference at each size`, async () => {
    await guardSide(at % 2 ? "before" : "after");
    const [expected, ...others] = ["reference", ...generatedNames].map((target) =>
      onTarget(target, () => SIZES.flatMap(withGradient(shape, layer)).map(numbersOf)),
    );
    for (const [which, actual] of others.entries()) assertAgree(actual, expected, 1e-4, generatedNames[which]);
  });

  test(`${name} is compiled for few of sixty sizes`, () => {
    const count = countCompilations();
    onTarget(generatedNames[0], () => {
      const run = withGradient(shape, layer);
      for (const size of range(0, 60)) run([33 + size, 33 + ((size * 37 + 11) % 60)]);
    });
    assert.ok(count() <= 16, `${count()} compilations`);
  });
}

test("a size gives the same bits whichever sizes came before it", () => {
  for (const [shape, layer] of Object.values(LAYERS)) {
    const bitsAfter = (earlier) => {
      const run = withGradient(shape, (x) => layer(x.div(3)));
      for (const sizes of earlier) run(sizes);
      return run([21, 10]).map(numbersOf);
    };
    onTarget(generatedNames[0], () => assert.deepEqual(bitsAfter(SIZES.slice(0, 4)), bitsAfter([])));
  }
});
