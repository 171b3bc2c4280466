// A rank's program: trains in the way that its first argument names, and writes what it ends with to FOLDER/RANK.json.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as tf from "millrace";
import { initMpi } from "millrace/distribute";
import * as nn from "millrace/nn";

const [scenario, folder, fatalStep] = process.argv.slice(2);
const world = initMpi();
const { rank, size } = world;

tf.random.setSeed(1);
/** In batches of 14, the parts are uneven on four ranks, and the last batch leaves all but one rank without any. */
const x = tf.random.normal([43, 5]);
const data = { x, y: x.argMax({ axis: 1 }) };
const validation = { x: x.neg(), y: x.argMin({ axis: 1 }) };
const loss = nn.losses.sparseSoftmaxCrossEntropy;
const scoring = { world, loss, metrics: { accuracy: nn.metrics.accuracy }, batchSize: 14 };

/** Only rank 0 has the seed of the run in one process, so the others must take its weights and its order. */
function newModel(...middle) {
  tf.random.setSeed(2 + rank);
  return new nn.Sequential([new nn.Dense(8, { activation: "tanh" }), ...middle, new nn.Dense(5)]);
}

const newOptimizer = () => new nn.Adam({ learningRate: 0.02, epsilon: 1e-3, globalClipNorm: 0.5 });
const valuesOf = (...modules) => modules.flatMap(({ variables }) => variables.map((one) => one.read().toArray()));

async function fitted(examples) {
  const model = newModel();
  const history = await nn.fit(model, examples, { ...scoring, optimizer: newOptimizer(), epochs: 3, validation });
  const scores = history.map((report) => [report.scores, report.validation].map(Object.values));
  const batchSize = typeof examples === "function" ? undefined : scoring.batchSize;
  return [valuesOf(model), scores, Object.values(await nn.evaluate(model, examples, { ...scoring, batchSize }))];
}

/** Counts must take in each example once, though idle ranks step on stand-ins. Only the last rank asks to stop. */
async function countedAndStopped() {
  const model = newModel();
  const metrics = { matrix: nn.metrics.confusionMatrix(5), f1: nn.metrics.f1({ average: "macro" }) };
  const stopper = { onStep: ({ position }, run) => position.epoch === 2 && rank === size - 1 && run.stop() };
  const history = await nn.fit(model, data, {
    ...scoring,
    metrics,
    optimizer: newOptimizer(),
    epochs: 5,
    classWeight: { 1: 3 },
    validationSplit: 0.3,
    callbacks: [stopper, nn.callbacks.earlyStopping({ patience: 5, restoreBestWeights: true })],
  });
  assert.equal(history.length, 2);
  return [valuesOf(model), history.map((report) => [report.scores, report.validation].map(Object.values))];
}

/** Batches of eight rows are dealt out in turn. The last has two rows, so ranks 2 and 3 run out early. */
function* ownBatches() {
  for (let start = 0; start < 26; start += 8) {
    const rows = tf
      .range(start, Math.min(start + 8, 26))
      .toArray()
      .filter((row) => row % size === rank);
    const taken = tf.tensor(rows, { dtype: "int32" });
    if (rows.length > 0) yield { x: tf.gather(data.x, taken), y: tf.gather(data.y, taken) };
  }
}

async function ownLoop() {
  const [model, optimizer] = [newModel(), newOptimizer()];
  model.call(x);
  world.synchronize(model.variables);
  const step = tf.function((batch) => {
    const tape = new tf.GradientTape();
    const value = tape.record(() => loss(batch.y, model.call(batch.x)));
    const gradients = tape.gradient(value, model.trainableVariables);
    optimizer.applyGradients(world.allReduce(gradients, { reduction: "mean" }), model);
  });
  for (const batch of nn.batches(data, { batchSize: 8, shuffle: true, dropRemainder: true, world })) {
    await step.callAsync(batch);
  }
  return valuesOf(model);
}

/** The gradient of a weight that dropout feeds tells how many ranks kept its input. */
async function dropoutCounts() {
  const weights = tf.variable(tf.zeros([256]));
  const model = new nn.Sequential([new nn.Dropout(0.5), (kept) => kept.mul(weights)]);
  const examples = { x: tf.ones([size, 256]), y: tf.zeros([size]) };
  const optimizer = new nn.SGD({ learningRate: size / 2 });
  tf.random.setSeed(1);
  await nn.fit(model, examples, { world, optimizer, variables: [weights], loss: (_, output) => output.sum().neg() });
  return [...new Set(weights.read().toArray())].sort();
}

/** Whatever one rank meets, all must stop, or the collectives that follow would not match. */
async function stopsTogether() {
  const checkpoint = { folder: join(folder, `stopped-${rank}`), everySteps: 1 };
  const fit = (examples) =>
    nn.fit(new nn.Sequential([new nn.BatchNorm(), new nn.Dense(5)]), examples, {
      world,
      loss,
      optimizer: new nn.SGD(),
      epochs: 2,
      checkpoint,
    });
  const spoiltBy = (factor) => (epoch) => [epoch === 1 && rank === size - 1 ? { ...data, x: x.mul(factor) } : data];
  await assert.rejects(fit(spoiltBy(NaN)), /the loss is NaN at step 1 of epoch 2/);
  await assert.rejects(fit(spoiltBy(1e30)), /holds NaN or infinity at step 1 of epoch 2/);
  await assert.rejects(
    fit(() => nn.batches(validation, { world })),
    /ckpt-2 is of a run on other data/,
  );
  assert.equal((await fit(spoiltBy(1))).length, 1);
}

const scenarios = {
  async combined() {
    await stopsTogether();
    const ofWholeBatches = {
      tensors: await fitted(data),
      weighted: await fitted({ ...data, sampleWeight: x.sum({ axis: 1 }).abs() }),
      parts: await fitted(ownBatches),
      counted: await countedAndStopped(),
      loop: await ownLoop(),
    };
    return { ofWholeBatches, dropoutCounts: await dropoutCounts() };
  },

  /** Each rank names folders of its own, as on hosts that share no files. */
  async resumable() {
    const model = newModel(new nn.BatchNorm(), new nn.Dropout(0.3));
    const learningRate = tf.variable(0.02);
    const optimizer = new nn.Adam({ learningRate });
    let steps = 0;
    const history = await nn.fit(model, data, {
      ...scoring,
      optimizer,
      epochs: 4,
      checkpoint: { folder: join(folder, `checkpoints-${rank}`), everySteps: 2 },
      logFolder: join(folder, `logs-${rank}`),
      onEpoch: () => learningRate.assign(learningRate.mul(0.5)),
      onStep() {
        if (++steps === Number(fatalStep) && rank === 1) process.kill(process.pid, "SIGKILL");
      },
    });
    return { steps, values: valuesOf(model, optimizer), scores: history.slice(-3).map(({ scores }) => scores) };
  },
};

writeFileSync(join(folder, `${rank}.json`), JSON.stringify(await scenarios[scenario]()));
