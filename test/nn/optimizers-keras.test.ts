import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertRecorded, recordedFromKeras, tensorOf } from "./keras-support.ts";

const { given, trained } = recordedFromKeras("optimizers");

const CASES = {
  SGD: [nn.SGD],
  "SGD clipValue": [nn.SGD, { clipValue: 0.2 }],
  "SGD clipNorm": [nn.SGD, { clipNorm: 0.3 }],
  "SGD globalClipNorm": [nn.SGD, { globalClipNorm: 0.3 }],
  "SGD momentum": [nn.SGD, { momentum: 0.8 }],
  "SGD weightDecay": [nn.SGD, { weightDecay: 0.5 }],
  Adam: [nn.Adam],
  Adagrad: [nn.Adagrad],
  "Adagrad options": [nn.Adagrad, { initialAccumulatorValue: 0.5, epsilon: 0.1 }],
  RMSprop: [nn.RMSprop],
  "RMSprop options": [nn.RMSprop, { rho: 0.7, momentum: 0.6, centered: true, epsilon: 0.01 }],
  "accumulating Adagrad": [nn.Adagrad, { gradientAccumulationSteps: 3 }],
  "accumulating Adam": [
    nn.Adam,
    {
      gradientAccumulationSteps: 2,
      globalClipNorm: 0.3,
      weightDecay: 0.5,
      learningRate: nn.schedules.exponentialDecay(0.1, 2, 0.5),
    },
  ],
};

/** Keras's table gets enough unused rows for a sparse step. */
const paddedTable = tf.concat([tensorOf(given.table), tf.zeros([2 ** 15, 2])]);
const [allIds, allLabels] = [given.ids, given.labels].map((recorded) => tf.unstack(tensorOf(recorded)));

for (const [name, expected] of Object.entries(trained)) {
  test(`${name} takes Keras's steps on a kernel and on an embedding with repeated ids`, () => {
    for (const wrap of [(step) => step, tf.function]) {
      const [kind, options] = CASES[name];
      const optimizer = new kind({ learningRate: 0.1, ...options });
      const [table, kernel] = [tf.variable(paddedTable), tf.variable(tensorOf(given.kernel))];
      const step = wrap((ids, labels) =>
        optimizer.minimize(
          () => nn.losses.meanSquaredError(labels, tf.gather(table, ids).matMul(kernel)),
          [table, kernel],
        ),
      );
      for (const [at, ids] of allIds.entries()) step(ids, allLabels[at]);
      assertRecorded(table.slice(":6"), expected.table);
      assertRecorded(kernel, expected.kernel);
      assert.equal(optimizer.iterations.item(), expected.iterations);
    }
  });
}
