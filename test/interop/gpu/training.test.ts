// Sample weights, an assigned learning rate, resuming and divergence, with the GPU as the default device.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { scratchFolder } from "../../io/support.ts";
import "./adapter.ts";

tf.setDefaultDevice(await tf.initGpu());

/** Each epoch is one step, whose gradient is the sample weight. */
async function train(data, epochs, folder) {
  const [w, optimizer] = [tf.variable([0]), new nn.SGD({ learningRate: 8 })];
  const onEpoch = () => {
    optimizer.learningRate /= 2;
  };
  const options = { loss: (_, output) => output, optimizer, epochs, onEpoch, checkpoint: { folder } };
  await nn.fit(new nn.Sequential([(x) => x.mul(w)]), data, options);
  return (await w.data())[0];
}

test("a run on data that is on the GPU resumes, and refuses other data", async (t) => {
  const folder = scratchFolder(t);
  const examples = (weight) => ({
    x: tf.ones([1]).abs(),
    y: tf.ones([1]).abs(),
    sampleWeight: tf.ones([1]).mul(weight),
  });
  assert.equal(await train(examples(3), 2, folder), -3 * (8 + 4));
  assert.equal(await train(examples(3), 3, folder), -3 * (8 + 4 + 2));
  await assert.rejects(train(examples(2), 4, folder), /sampleWeight had other values/);
});

test("weights that overflow on the GPU are not saved", async (t) => {
  const folder = scratchFolder(t);
  const data = () => [{ x: tf.ones([1]).mul(1e38), y: tf.ones([1]) }];
  await assert.rejects(train(data, 1, folder), /holds NaN or infinity/);
  assert.equal(await tf.latestCheckpoint(folder), undefined);
});
