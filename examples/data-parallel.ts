// Data-parallel training on a parallel device: each component takes half of every batch, and they average their
// gradients. The weights come out as those of one device on the whole batch.

import assert from "node:assert/strict";
import * as tf from "millrace";
import * as nn from "millrace/nn";

const STEPS = 30;
const features = tf.random.normal([64, 8]);
const targets = features.square().sum({ axis: 1, keepDims: true });

/** Trains on whichever device is current, and returns the weights. */
function train(x: tf.Tensor, y: tf.Tensor, combine: (gradients: tf.Tensor[]) => tf.Tensor[]): tf.Variable[] {
  tf.random.setSeed(1);
  const model = new nn.Sequential([new nn.Dense(16, { activation: "tanh" }), new nn.Dense(1)]);
  const optimizer = new nn.Adam({ learningRate: 0.01 });
  const step = tf.function((input: tf.Tensor, target: tf.Tensor) => {
    const tape = new tf.GradientTape();
    const loss = tape.record(() => model.call(input).sub(target).square().mean());
    const gradients = tape.gradient(loss, model.trainableVariables) as tf.Tensor[];
    optimizer.applyGradients(combine(gradients), model);
  });
  for (let done = 0; done < STEPS; done++) step(x, y);
  return model.variables;
}

const expected = train(features, targets, (gradients) => gradients);

const context = new tf.Context({ cpuDevices: 2, threads: 1 });
const parallel = context.run(() => new tf.ParallelDevice(["CPU:0", "CPU:1"]));
const [x, y] = [features, targets].map((whole) => parallel.pack(tf.split(whole, parallel.size)));
const weights = parallel.run(() => train(x, y, (gradients) => parallel.allReduce(gradients, { reduction: "mean" })));

const differences = weights.flatMap((variable, at) =>
  parallel.unpack(variable).map((copy) => copy.sub(expected[at]).abs().max().item()),
);
console.log(`The largest difference from training on one device is ${Math.max(...differences)}.`);
assert.ok(Math.max(...differences) < 1e-5);
context.dispose();
