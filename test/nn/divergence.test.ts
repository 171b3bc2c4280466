import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { scratchFolder } from "../io/support.ts";
import { flat, sample } from "./support.ts";

const x = sample([8, 2], { dtype: "float32" });
const good = { x, y: x.sum({ axis: 1, keepDims: true }) };

const fit = (model, data, options) =>
  nn.fit(model, data, { loss: nn.losses.meanSquaredError, optimizer: new nn.SGD(), epochs: 3, ...options });

/** Two steps an epoch, of which the fourth is on `bad`. */
const spoiltBy = (bad) => (epoch) => [good, epoch === 1 ? bad : good];

/** Where the label is 0 the root is too, and its slope is infinite. */
const rootLoss = (labels, output) => labels.mul(output).square().sqrt();

const withNorm = () => new nn.Sequential([new nn.BatchNorm(), new nn.Dense(1)]);
const dense = () => new nn.Dense(1);

for (const [title, newModel, bad, loss, message] of [
  ["a loss of NaN", dense, { ...good, x: x.mul(NaN) }, nn.losses.huber, /the loss is NaN at step 2 of epoch 2/],
  ["an infinite loss", dense, { ...good, y: good.y.div(0) }, nn.losses.huber, /the loss is Infinity at step 2/],
  ["a finite loss whose gradient is not", dense, { x, y: tf.zeros([8, 1]) }, rootLoss, /"kernel" holds NaN/],
  ["a moving average that overflows", withNorm, { ...good, x: x.mul(1e30) }, nn.losses.huber, /ariance" holds NaN/],
]) {
  test(`${title} stops the run, and leaves the last good checkpoint`, async (t) => {
    for (const [everySteps, goodSteps] of [
      [undefined, 2],
      [1, 3],
    ]) {
      const [model, afterSteps] = [newModel(), []];
      const checkpoint = { folder: scratchFolder(t), everySteps, keep: 1 };
      const onStep = () => afterSteps.push(model.variables.map(flat));
      await assert.rejects(fit(model, spoiltBy(bad), { loss, checkpoint, onStep }), {
        code: "INVALID_ARGUMENT",
        message,
      });
      await tf.restoreCheckpoint(checkpoint.folder, { model });
      assert.deepEqual(model.variables.map(flat), afterSteps[goodSteps - 1]);
    }
  });
}

test("a run without checkpoints does not end well on weights of NaN, nor go on from a validation loss of NaN", async () => {
  const bad = { x, y: tf.zeros([8, 1]) };
  await assert.rejects(
    fit(dense(), spoiltBy(bad), { loss: rootLoss, epochs: 2 }),
    /holds NaN or infinity after epoch 2/,
  );
  const validation = { ...good, x: x.mul(NaN) };
  await assert.rejects(fit(dense(), good, { validation }), /the validation loss is NaN after epoch 1/);
  assert.deepEqual(await nn.evaluate(dense(), validation, { loss: nn.losses.huber }), { loss: NaN });
});

test("an optimizer's slot that overflows is not saved", async (t) => {
  const folder = scratchFolder(t);
  const options = { optimizer: new nn.Adam(), loss: nn.losses.huber, checkpoint: { folder } };
  await assert.rejects(fit(dense(), { ...good, x: x.mul(1e30) }, options), /"slots\/kernel\/v" holds NaN or infinity/);
  assert.equal(await tf.latestCheckpoint(folder), undefined);
});

test("a variable that is infinite from the start, and a metric of NaN, stop nothing", async (t) => {
  class Masked extends nn.Layer {
    dense = new nn.Dense(1);
    forward(input) {
      this.floor ??= this.newVariable("floor", [], nn.initializers.constant(-Infinity), { trainable: false });
      return this.dense.call(input).maximum(this.floor);
    }
  }
  const options = { checkpoint: { folder: scratchFolder(t) }, metrics: { odd: (labels) => labels.mul(NaN) } };
  assert.equal((await fit(new Masked(), good, options)).length, 3);
});
