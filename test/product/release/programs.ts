// The user's programs behind test/fixtures/releases. `write.ts` runs each without a break and records what it gives; the
// test goes on from the files, and must get the same. Old folders depend on all that is here, so only add to it.

import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import * as nn from "millrace/nn";

export const RELEASES = fileURLToPath(new URL("../../fixtures/releases", import.meta.url));

const x = tf.tensor(Float32Array.from({ length: 120 }, (_, at) => Math.sin(at))).reshape([10, 4, 3]);
const y = tf.tensor(Int32Array.from({ length: 10 }, (_, at) => at % 2));
const loss = nn.losses.sparseSoftmaxCrossEntropy;

const arraysOf = (named) => Object.fromEntries(Object.entries(named).map(([key, one]) => [key, one.toArray()]));

/** Its variables are made, and nothing is learnt yet. */
export function newLearner(seed) {
  tf.random.setSeed(seed);
  const model = new nn.Sequential([
    // Before a batch norm, a bias would have a gradient of mere rounding errors, which Adam magnifies.
    new nn.Conv1D(3, 2, { useBias: false }),
    new nn.BatchNorm(),
    new nn.LSTM(2),
    new nn.Dropout(0.25),
    new nn.LayerNorm({ epsilon: 0.1 }),
    new nn.Dense(2),
  ]);
  model.call(x);
  return { model, optimizer: new nn.Adam({ learningRate: 0.02 }) };
}

export const weightsOf = ({ model, optimizer }) => arraysOf({ ...model.namedVariables, ...optimizer.namedVariables });

/** Takes three steps, and gives their losses. */
export function train({ model, optimizer }) {
  const step = tf.function(() => optimizer.minimize(() => loss(y, model.call(x, { training: true })), model));
  return [1, 2, 3].map(() => step().item());
}

/** Fits for two epochs of three steps, or goes on doing so, and gives the last scores. */
export async function fit({ model, optimizer }, folder, options = {}) {
  const checkpoint = { folder, everySteps: 1, keep: 2 };
  const fixed = { loss, optimizer, checkpoint, epochs: 2, batchSize: 4, progress: false };
  const reports = await nn.fit(model, { x, y }, { ...fixed, ...options });
  return reports.at(-1).scores;
}

/** Makes the calls in order, and gives their outputs. */
export const outputsOf = (signatures, calls) => calls.map(([name, inputs]) => arraysOf(signatures[name](inputs)));

/** The gradients of the sum of the squares of a call's output "y". */
export function gradientsOf(signatures, [name, inputs], variables) {
  const tape = new tf.GradientTape();
  const total = tape.record(() => signatures[name](inputs).y.square().sum());
  return tape.gradient(total, variables).map((gradient) => gradient.toArray());
}
