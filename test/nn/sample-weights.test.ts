// The expected numbers are those of Keras 3.15.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, refuses, sample } from "./support.ts";

const { losses } = nn;
const floats = (shape, salt = 0) => sample(shape, { dtype: "float32", salt });

test("a loss takes a weight for each example, or for each of its steps", () => {
  // There are as many steps as examples, so weights along the wrong axis would fit.
  const [predictions, labels] = [floats([3, 3, 2]).mul(3), floats([3, 3, 2], 1).abs()];
  const classes = tf.tensor([0, 1, 0, 1, 0, 1, 0, 1, 0], { dtype: "int32", shape: [3, 3] });
  const [ofExamples, ofSteps] = [tf.tensor([0, 1, 2.5]), floats([3, 3], 2).abs()];
  for (const [loss, y, byExample, byStep] of [
    [losses.meanSquaredError, labels, 10.110291, 4.155184],
    [losses.meanAbsoluteError, labels, 3.214384, 1.459909],
    [losses.huber, labels, 2.651656, 1.159504],
    [losses.sigmoidCrossEntropy, labels, 1.707065, 0.798738],
    [losses.softmaxCrossEntropy, tf.gather(tf.eye(2), classes), 2.324074, 1.425726],
    [losses.sparseSoftmaxCrossEntropy, classes, 2.324074, 1.425726],
  ]) {
    assertClose(loss(y, predictions, ofExamples), byExample, 1e-5);
    assertClose(loss(y, predictions, ofExamples.reshape([3, 1])), byExample, 1e-5);
    assertClose(loss(y, predictions, ofSteps), byStep, 1e-5);
    refuses(() => loss(y, predictions, [1, 2]), /sampleWeight: its shape is \[2\], but must be the first sizes/);
    refuses(() => loss(y, predictions, ofExamples, "sum"), /takes no further argument/);
  }
  assertClose(losses.meanSquaredError([0, 0], [1, 3], [[2], [1]]), 5.5);
  assertClose(losses.meanSquaredError([0, 0], [1, 3], tf.tensor([false, true])), 4.5);
  assertClose(losses.meanSquaredError([0, 0], [1, 3], 2), 10);
  assertClose(losses.huber([0, 0], [1, -5], { delta: 2, sampleWeight: [2, 1] }), 4.5);
});

const examples = { x: floats([10, 2]), y: floats([10, 1], 1), sampleWeight: floats([10], 2).abs().mul(3) };
const scoring = { loss: losses.meanSquaredError, metrics: { mae: losses.meanAbsoluteError }, batchSize: 4 };
const newModel = () => new nn.Dense(1, { kernelInitializer: nn.initializers.ones() });

for (const [title, data, loss] of [
  ["in tensors", examples, scoring.loss],
  ["from a data function", () => nn.batches(examples, { batchSize: 4 }), scoring.loss],
  ["on a loss of each example", examples, (y, predictions, power = 2) => predictions.sub(y).abs().pow(power)],
  ["by a loss that takes them", examples, (y, predictions, weights) => scoring.loss(y, predictions, weights)],
]) {
  test(`fit and evaluate weigh the loss and not the metrics: ${title}`, async () => {
    const [model, optimizer] = [newModel(), new nn.SGD({ learningRate: 0.1 })];
    const validation = { ...examples, y: examples.y.neg() };
    const history = await nn.fit(model, data, { ...scoring, loss, optimizer, epochs: 2, shuffle: false, validation });
    assertClose(
      history.map((report) => [report.scores, report.validation].map(Object.values)),
      [0.821832, 0.690838, 2.220518, 1.019418, 0.485915, 0.494889, 2.202442, 1.009363],
      1e-5,
    );
    assertClose([model.kernel.toArray(), model.bias.toArray()], [0.46885, 0.841318, 0.372058], 1e-5);
    assertClose(Object.values(await nn.evaluate(model, data, { ...scoring, loss })), [0.409799, 0.437822], 1e-5);
  });
}

test("a shuffle keeps each weight with its example", async () => {
  const [model, optimizer] = [newModel(), new nn.SGD({ learningRate: 0 })];
  const [{ scores }] = await nn.fit(model, examples, { ...scoring, optimizer, seed: 1 });
  assertClose(scores.loss, scoring.loss(examples.y, model.call(examples.x), examples.sampleWeight), 1e-6);
});

test("weights that cannot take effect are refused", async () => {
  const rejects = (data, loss, message) =>
    assert.rejects(nn.evaluate(newModel(), data, { loss }), { code: "INVALID_ARGUMENT", message });
  const { x, y, sampleWeight } = examples;
  await rejects(examples, (labels, output) => scoring.loss(labels, output), /one number for the whole batch/);
  await rejects({ x, y, sample_weight: sampleWeight }, scoring.loss, /unknown key "sample_weight"/);
  await rejects(() => [{ x, y, classWeight: sampleWeight }], scoring.loss, /unknown key "classWeight"/);
  await rejects({ x, y, sampleWeight: tf.ones([9]) }, scoring.loss, /same first size/);
  await rejects({ x, y, sampleWeight: [1, 2] }, scoring.loss, /must be tensors/);
  refuses(() => nn.metrics.binaryAccuracy(y, y, sampleWeight), /takes no further argument/);
});
