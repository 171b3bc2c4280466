// Trains the network for two epochs and scores it on the test digits. Then saves it, loads it again and predicts.

import * as tf from "millrace";
import * as nn from "millrace/nn";
import { loadDigits } from "./data.ts";
import { BATCH_SIZE, createNetwork, createOptimizer, signatureOf } from "./network.ts";

const EPOCHS = 2;
const MODEL_PATH = ".cache/mnist";
const SHOWN_DIGITS = 10;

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

const testDigits = loadDigits("test");
const { accuracy } = await nn.evaluate(network, testDigits, scoring);
console.log(`test accuracy ${accuracy.toFixed(4)}`);

await tf.saveSavedModel(MODEL_PATH, { signatures: { serving_default: signatureOf(network) } }, { overwrite: true });
const model = await tf.loadSavedModel(MODEL_PATH);
const first = tf.range(0, SHOWN_DIGITS);
const { logits } = model.signatures.serving_default({ images: tf.gather(testDigits.x, first) });
console.log(`saved to ${MODEL_PATH} and loaded again`);
console.log(`predicted ${logits.argMax({ axis: 1 }).toArray()}, expected ${tf.gather(testDigits.y, first).toArray()}`);
