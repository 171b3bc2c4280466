// Trains the network for two epochs, and scores it on the test digits.

import * as tf from "millrace";
import * as nn from "millrace/nn";
import { loadDigits } from "./data.ts";
import { BATCH_SIZE, createNetwork, createOptimizer } from "./network.ts";

const EPOCHS = 2;

const { target, threads } = tf.info();
console.log(`target ${target}, ${threads} ${threads === 1 ? "thread" : "threads"}`);

const digits = loadDigits("train");
const network = createNetwork();
const scoring = {
  loss: nn.losses.sparseSoftmaxCrossEntropy,
  metrics: { accuracy: nn.metrics.accuracy },
  batchSize: BATCH_SIZE,
};

await nn.fit(network, digits, {
  ...scoring,
  optimizer: createOptimizer(EPOCHS * Math.ceil(Number(digits.y.shape[0]) / BATCH_SIZE)),
  epochs: EPOCHS,
  onEpoch: ({ position, scores, millisecondsPerStep }) => {
    console.log(
      `epoch ${position.epoch}: loss ${scores.loss.toFixed(4)}, ${millisecondsPerStep.toFixed(2)} ms per step`,
    );
  },
});

const { accuracy } = await nn.evaluate(network, loadDigits("test"), scoring);
console.log(`test accuracy ${accuracy.toFixed(4)}`);
