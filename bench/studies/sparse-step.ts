// A training step on a few rows of a large embedding, against TensorFlow's with IndexedSlices.

import * as tf from "millrace";
import * as nn from "millrace/nn";
import { tensorflowPython } from "../../scripts/peers.ts";
import { times } from "../../src/core/arrays.ts";
import { median, runCommand, type Study } from "./study.ts";

const TASK = { rows: 1_000_000, width: 64, batch: 1024, warmUp: 50, steps: 300, learningRate: 0.05 };
/** Each starts Python, which takes seconds. */
const MOST_ROUNDS = 3;

const { learningRate } = TASK;
const OPTIMIZERS: Record<string, () => nn.Optimizer> = {
  SGD: () => new nn.SGD({ learningRate }),
  Adagrad: () => new nn.Adagrad({ learningRate }),
  "lazy Adam": () => new nn.Adam({ learningRate, lazy: true }),
};

interface Reading {
  readonly milliseconds: number;
  /** Of the last step, which shows that both did the same work. */
  readonly loss: number;
}

/** Scattered over the table, with a new batch for each step. */
function idsOf(step: number): tf.Tensor {
  const ids = times(TASK.batch, (at) => (31 * (step * TASK.batch + at) ** 2 + 7919 * at) % TASK.rows);
  return tf.tensor(ids, { dtype: "int32" });
}

function measure(optimizer: nn.Optimizer, batches: readonly tf.Tensor[]): Reading {
  const model = new nn.Embedding(TASK.rows, TASK.width, { initializer: nn.initializers.ones() });
  const step = tf.function((ids: tf.Tensor) => optimizer.minimize(() => model.call(ids).square().sum(), model));
  let loss = 0;
  const laps = batches.map((ids) => {
    const start = performance.now();
    loss = step(ids).item();
    return performance.now() - start;
  });
  for (const variable of [...model.variables, ...optimizer.variables]) variable.dispose();
  return { milliseconds: median(laps.slice(TASK.warmUp)), loss };
}

function compare(ours: readonly Reading[], theirs: readonly Reading[]): string {
  const [own, other] = [ours[0].loss, theirs[0].loss];
  if (!(Math.abs(own / other - 1) < 1e-4)) throw new Error(`The loss is ${own}, but TensorFlow's is ${other}.`);
  const [a, b] = [ours, theirs].map((readings) => median(readings.map(({ milliseconds }) => milliseconds)));
  return `${(a / b).toFixed(2)}x (${a.toFixed(2)} and ${b.toFixed(2)} ms)`;
}

export const sparseStep: Study = {
  name: "sparse step",
  async run(rounds) {
    const batches = times(TASK.warmUp + TASK.steps, idsOf);
    const request = JSON.stringify({ ...TASK, threads: tf.info().threads });
    const [ours, theirs]: Record<string, Reading>[][] = [[], []];
    for (let round = 0; round < Math.min(rounds, MOST_ROUNDS); round++) {
      ours.push(Object.fromEntries(Object.entries(OPTIMIZERS).map(([name, make]) => [name, measure(make(), batches)])));
      theirs.push(await runCommand([tensorflowPython(), "bench/peers/tensorflow_sparse_step.py", request]));
    }
    return Object.keys(OPTIMIZERS).map((name) => ({
      measure: `A step of ${name} on ${TASK.batch} of a million rows of ${TASK.width}, as a multiple of TensorFlow's time`,
      figure: compare(
        ours.map((round) => round[name]),
        theirs.map((round) => round[name]),
      ),
    }));
  },
};
