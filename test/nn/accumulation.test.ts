// Gradient accumulation, and slots that do not start as zeros.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, refuses, sample } from "./support.ts";

const [x, y] = [sample([12, 2], { dtype: "float32" }), sample([12, 1], { dtype: "float32", salt: 1 })];

async function fit(optimizerOptions, options) {
  const model = new nn.Dense(1, { kernelInitializer: nn.initializers.ones() });
  const optimizer = new nn.Adagrad({ learningRate: 0.1, ...optimizerOptions });
  await nn.fit(
    model,
    { x, y },
    { loss: nn.losses.meanSquaredError, optimizer, shuffle: false, progress: false, ...options },
  );
  return [...model.variables, optimizer.iterations].map((variable) => variable.toArray());
}

test("small batches that accumulate train as large ones do, and resume in the middle with the same bits", async () => {
  const accumulating = { gradientAccumulationSteps: 4 };
  const whole = await fit(accumulating, { batchSize: 2, epochs: 2 });
  const checkpoint = { folder: "ram://accumulation/run" };
  await fit(accumulating, { batchSize: 2, checkpoint });
  assert.deepEqual(await fit(accumulating, { batchSize: 2, epochs: 2, checkpoint }), whole);
  assertClose(await fit({ gradientAccumulationSteps: 3 }, { batchSize: 2 }), await fit({}, { batchSize: 6 }), 1e-6);
});

test("an accumulating step is traced once, and updates at the rate of that moment", () => {
  const [w, optimizer] = [tf.variable(0), new nn.SGD({ learningRate: 5, gradientAccumulationSteps: 2 })];
  optimizer.learningRate = 1;
  let traces = 0;
  const step = tf.function((gradient) => {
    traces++;
    optimizer.applyGradients([gradient], [w]);
  });
  const seen = [1, 3, 5, 7].map((gradient, at) => {
    if (at === 3) optimizer.learningRate = 0.5;
    step(tf.tensor(gradient));
    return [w, optimizer.iterations, optimizer.accumulatedSteps].map((variable) => variable.item()).join();
  });
  assert.deepEqual([traces, ...seen], [1, "0,0,1", "-2,1,0", "-2,1,1", "-5,2,0"]);
  refuses(() => new nn.SGD({ gradientAccumulationSteps: 1.5 }), /gradientAccumulationSteps must be an integer/);
});

test("a variable with no gradient in the updating step stays, and its sum starts again", () => {
  const variables = [tf.variable(0), tf.variable(0)];
  const optimizer = new nn.SGD({ learningRate: 1, gradientAccumulationSteps: 2 });
  for (const second of [8, null, null, 2]) optimizer.applyGradients([1, second], variables);
  assertClose(tf.stack(variables), [-2, -1]);
});

test("a checkpoint from before the first step puts a slot back to its first value", async () => {
  const state = { w: tf.variable([1], { name: "w" }), optimizer: new nn.Adagrad({ initialAccumulatorValue: 0.5 }) };
  await tf.saveCheckpoint("ram://accumulation/fresh", state);
  state.optimizer.applyGradients([[2]], [state.w]);
  const { accumulator } = state.optimizer.slots.w;
  assert.equal(accumulator.item(), 4.5);
  await tf.restoreCheckpoint("ram://accumulation/fresh", state);
  assert.equal(accumulator.item(), 0.5);
});
