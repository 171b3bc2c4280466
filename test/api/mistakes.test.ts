// What people write out of habit from Python or TensorFlow.js, and would otherwise get a wrong value for.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";

const x = tf.tensor([1, 2, 3, 4], { shape: [2, 2] });

const MISTAKES = [
  [() => x.sum() < 0.1, /a tensor is not a number.*x\.item\(\)/],
  [() => tf.variable(1) * 2, /a tensor is not a number/],
  [() => JSON.stringify({ scores: x }), /cannot be written as JSON.*toArray/],
  [() => new tf.Tensor([1, 2]), /tf\.tensor\(values\)/],
  [() => new tf.Variable(x), /tf\.variable\(initial\)/],
  [() => tf.tensor(x), /tensor: it is a tensor or a variable already/],
  [() => tf.tensor([x, x]), /use tf\.stack/],
  [() => tf.tensor(x.data()), /tensor: .* a promise, so an await may be missing/],
  [() => tf.function(tf.relu)(x.data()), /an await may be missing/],
  [() => tf.relu(undefined), /Relu: expected a tensor or float32 values, but got undefined/],
  [() => x.reshape(-1, 2), /reshape: the sizes go in one array/],
  [() => tf.add(x, x, x), /add: it takes two operands/],
  [() => tf.relu(x, { maxValue: 6 }), /Relu: it has no options, but got \{ maxValue \}/],
  [() => tf.concat([x, x], tf.tensor(1)), /concat: expected an options object such as \{ axis \}/],
  [() => tf.withRunOptions(AbortSignal.abort(), () => x), /expected an options object.*AbortSignal/],
  [() => new nn.Dropout(0.5).call(x, { training: "false" }), /training must be true or false, but is of type string/],
  [() => nn.losses.softmaxCrossEntropy(x, x, { fromLogits: false }), /it has no options, but got \{ fromLogits \}/],
  [() => nn.initializers.heNormal({ seed: 1 }), /heNormal: it has no options/],
  [() => new nn.Dense(1, { kernelInitializer: nn.initializers.heNormal }).call(x), /pass heNormal\(\)/],
  [
    () => tf.function((y) => tf.zeros(y.shape), { inputSignature: [{ dtype: "float32", shape: [null, 2] }] })(x),
    /\[null, 2\].*tf\.shape\(x\)/,
  ],
];

test("each habitual mistake is refused, with what to write instead", () => {
  for (const [mistake, message] of MISTAKES) assert.throws(mistake, { code: "INVALID_ARGUMENT", message });
});

test("their harmless neighbours work", () => {
  assert.equal(`${x.sum()}`, "Tensor float32 [] 10");
  assert.deepEqual([x].map(tf.negative)[0].sum().item(), -10);
  assert.equal([x, x, x].reduce(tf.add).sum().item(), 30);
  assert.deepEqual(tf.ones([4, 2]).softmax({ axis: 0 }).slice(0).toArray(), [0.25, 0.25]);
  assert.equal(tf.variable(x).rank, 2);
  assert.equal(nn.schedules.linearDecay(1, 4)(1).item(), 0.75);
  assert.equal(nn.schedules.linearDecay(1, 4)(new nn.SGD().iterations).item(), 1);
});
