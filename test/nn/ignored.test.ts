// What training would otherwise accept, and then ignore or misread.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, refuses, sample } from "./support.ts";

const { initializers, losses, metrics, schedules } = nn;
const x = sample([8, 2], { dtype: "float32" });
const [y, classes] = [x.sum({ axis: 1 }), x.argMax({ axis: 1 })];

const rejects = (promise, message) => assert.rejects(promise, { code: "INVALID_ARGUMENT", message });

test("arguments that other libraries have are refused", () => {
  for (const attempt of [
    () => initializers.normal(0, 0.02),
    () => initializers.uniform(0, 1),
    () => initializers.truncatedNormal(0, 0.02),
    () => initializers.orthogonal(1, 42),
    () => initializers.glorotUniform(42),
    () => schedules.warmup(10, 0.1, 0.01),
    () => metrics.accuracy(classes, x, y),
    () => new nn.SGD().minimize(() => y.sum(), [], true),
  ]) {
    refuses(attempt, /takes no further argument/);
  }
  refuses(() => losses.huber(y, y, 2), /\{ delta: 2 \}/);
  refuses(() => nn.batches(x, { seed: 1 }), /give shuffle: true/);
});

test("options that a data function would pass over are refused", async () => {
  const data = () => nn.batches({ x, y: x }, { batchSize: 3 });
  const fit = (given, options) =>
    nn.fit(new nn.Dense(2), given, { loss: losses.huber, optimizer: new nn.SGD(), ...options });
  await rejects(fit(data, { shuffle: true }), /Leave shuffle out/);
  await rejects(fit(data, { batchSize: 4 }), /batchSize is 4, but the data function's first batch has 3/);
  await rejects(nn.evaluate(new nn.Dense(2), data, { loss: losses.huber, batchSize: 2 }), /batchSize is 2/);
  await rejects(fit({ x, y: x }, { start: { seed: 0, epoch: 0, batch: 2 } }), /an epoch has only 1 batches/);
  await rejects(fit(data, { class_weight: { 0: 1 } }), /unknown option "class_weight"/);
  assert.equal((await fit(data, { batchSize: 3, shuffle: false })).length, 1);
});

test("a user's score may not broadcast a row of labels against a column of predictions", async () => {
  const model = new nn.Dense(1);
  const evaluate = (loss, more) => nn.evaluate(model, { x, y }, { loss, ...more });
  const message = /broadcasts the labels \[8\] and the predictions \[8, 1\] to \[8, 8\]/;
  const right = (labels, output) => output.reshape([-1]).sub(labels).square().mean();
  await rejects(
    evaluate((labels, output) => output.tanh().sub(labels.mul(2)).square().mean()),
    message,
  );
  await rejects(evaluate(right, { metrics: { above: (labels, output) => output.greater(labels) } }), message);

  const differences = (one) => one.reshape([-1, 1]).sub(one.reshape([-1]));
  const pairwise = (labels, output) => differences(labels).mul(differences(output)).mean();
  for (const loss of [right, pairwise]) assertClose((await evaluate(loss)).loss, loss(y, model.call(x)), 1e-6);
});

test("probabilities and single classes are not taken for logits", async () => {
  const evaluate = (activation, labels, options) =>
    nn.evaluate(new nn.Dense(2, { activation }), { x, y: labels }, options);
  await rejects(evaluate("softmax", classes, { loss: losses.sparseSoftmaxCrossEntropy }), /what Softmax made/);
  await rejects(evaluate("softmax", x, { loss: losses.softmaxCrossEntropy }), /what Softmax made/);
  await rejects(evaluate("sigmoid", x, { loss: losses.sigmoidCrossEntropy }), /what Sigmoid made/);
  await rejects(evaluate("sigmoid", x, { loss: losses.huber, metrics: { share: metrics.binaryAccuracy } }), /Sigmoid/);
  refuses(() => losses.softmaxCrossEntropy([[0], [1]], [[3], [4]]), /have one class/);
  refuses(() => metrics.accuracy([0, 1, 1], [-1, 2, 3]), /have one class/);
});

test("a mean of integers is not rounded", async () => {
  assertClose(losses.meanAbsoluteError(Uint8Array.of(1, 2), Uint8Array.of(0, 2)), 0.5);
  const identity = new nn.Sequential([(input) => input]);
  const data = { x: tf.tensor(Int32Array.of(0, 2)), y: tf.tensor(Int32Array.of(1, 2)) };
  assert.equal((await nn.evaluate(identity, data, { loss: (labels, output) => labels.sub(output) })).loss, 0.5);
});

test("options that come from a prototype take effect, and are checked", () => {
  const inherited = (options) => Object.create(options);
  assert.deepEqual(new nn.GRU(3, inherited({ returnSequences: true })).call(tf.ones([1, 2, 2])).shape, [1, 2, 3]);
  assert.equal(new nn.AdamW(inherited({ learningRate: 0.5 })).learningRate, 0.5);
  refuses(() => new nn.SGD(inherited({ nesterov: "yes" })), /nesterov must be true or false/);
  assert.deepEqual(new nn.MaxPooling(2, inherited({ strides: 1 })).call(tf.ones([1, 3, 3, 1])).shape, [1, 2, 2, 1]);
  const lower = tf.tensor([1, 0, 2, 1]).reshape([2, 2]);
  assertClose(tf.linalg.inv(lower, inherited({ adjoint: true })).reshape([4]), [1, -2, 0, 1]);
  assert.equal(new tf.Context(inherited({ cpuDevices: 1 })).options.cpuDevices, 1);
});
