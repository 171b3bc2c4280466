import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { scratchFolder } from "../io/support.ts";
import { recordedFromKeras } from "./keras-support.ts";
import { assertClose, flat, sample } from "./support.ts";

const keras = recordedFromKeras("training");
const { earlyStopping, reduceRateOnPlateau } = nn.callbacks;

/** A run whose validation loss follows the recorded course, and whose one weight counts the epochs. */
async function runCourse(callbacks, options = {}) {
  const model = new nn.Dense(1, { useBias: false });
  const optimizer = new nn.SGD({ learningRate: 1 });
  const x = tf.zeros([1, 1]);
  const rates = [];
  const history = await nn.fit(
    model,
    { x, y: x },
    {
      loss: nn.losses.meanAbsoluteError,
      optimizer,
      epochs: keras.course.length,
      progress: false,
      validation: (epoch) => [{ x, y: tf.tensor([[keras.course[epoch]]]) }],
      onEpoch: ({ position }) => model.kernel.assign([[position.epoch]]),
      callbacks: [...callbacks, { onEpoch: () => rates.push(optimizer.learningRate) }],
      ...options,
    },
  );
  assert.equal(history.length, rates.length);
  return { rates, weight: model.kernel.read().item() };
}

test("early stopping and the plateau decide as Keras's do", async () => {
  for (const [name, make] of Object.entries(nn.callbacks)) {
    for (const [options, { rates, weight }] of keras[name]) {
      const run = await runCourse([make(options)]);
      assert.equal(run.weight, weight, JSON.stringify(options));
      assertClose(
        run.rates.map((rate, at) => rate / rates[at]),
        rates.map(() => 1),
        1e-5,
      );
    }
  }
});

test("their state and the best weights are in checkpoints, and a stopped run stays stopped", async (t) => {
  const checkpoint = { folder: scratchFolder(t), keep: 2 };
  const stopping = (patience) => earlyStopping({ patience, restoreBestWeights: true, startFromEpoch: 1 });
  const callbacks = [reduceRateOnPlateau({ patience: 2 }), stopping(3)];
  const unbroken = await runCourse(callbacks);
  assert.deepEqual([unbroken.rates.length, unbroken.weight], [8, 5]);

  const before = await runCourse(callbacks, { checkpoint, epochs: 6 });
  const after = await runCourse(callbacks, { checkpoint });
  assert.deepEqual({ rates: [...before.rates, ...after.rates], weight: after.weight }, unbroken);
  assert.deepEqual(await runCourse(callbacks, { checkpoint }), { rates: [], weight: 5 });
  assert.equal(readdirSync(checkpoint.folder).filter((name) => name.endsWith(".index")).length, 2);

  assert.equal((await runCourse([stopping(4)], { checkpoint, epochs: 10 })).weight, 9);
  assert.equal((await runCourse([], { checkpoint, epochs: 11 })).weight, 11);
});

test("a run that a callback stops within an epoch goes on with the same bits and counts", async (t) => {
  const x = sample([40, 2], { dtype: "float32" });
  const data = { x, y: x.sum({ axis: 1, keepDims: true }).greater(0) };
  const counter = (last) => ({
    onStep(_, { state, stop }) {
      state.steps = (state.steps ?? 0) + 1;
      if (state.steps === last) stop();
    },
  });
  const run = async (last, checkpoint) => {
    tf.random.setSeed(1);
    const model = new nn.Dense(1);
    const metrics = { auc: nn.metrics.auc(), right: nn.metrics.binaryAccuracy };
    const options = { loss: nn.losses.sigmoidCrossEntropy, optimizer: new nn.Adam(), metrics, batchSize: 8, epochs: 3 };
    const history = await nn.fit(model, data, { ...options, checkpoint, callbacks: [counter(last)], progress: false });
    return { scores: history.map(({ scores }) => scores), kernel: flat(model.kernel.read()) };
  };
  const unbroken = await run(12);
  assert.equal(unbroken.scores.length, 2);
  const checkpoint = { folder: scratchFolder(t) };
  const [before, after] = [await run(7, checkpoint), await run(12, checkpoint)];
  assert.deepEqual({ ...after, scores: [...before.scores, ...after.scores] }, unbroken);
});

test("a callback that could never work is refused before the first step", async () => {
  const own = (labels) => labels;
  const onStep = () => assert.fail("a step was taken");
  const schedule = new nn.SGD({ learningRate: nn.schedules.cosineDecay(1, 10) });
  for (const [callback, options, message] of [
    [earlyStopping({ monitor: "val_loss" }), {}, /monitors "val_loss", but the scores are loss/],
    [earlyStopping({ monitor: "own" }), { metrics: { own } }, /give mode/],
    [reduceRateOnPlateau(), { optimizer: schedule }, /is a schedule/],
    [{ onEpoch() {}, onEpochEnd() {} }, {}, /unknown option "onEpochEnd"/],
    [earlyStopping, {}, /needs one of the methods/],
  ]) {
    await assert.rejects(runCourse([callback], { onStep, ...options }), { code: "INVALID_ARGUMENT", message });
  }
});
