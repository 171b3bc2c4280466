// Functions that were already traced follow what is assigned to layers and variables.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";

const x = tf.tensor([
  [1, 2],
  [-3, 0.5],
]);

function isChangedBy(run, { variables }) {
  const values = () => JSON.stringify(variables.map((variable) => variable.toArray()));
  const before = values();
  run();
  return values() !== before;
}

test("a traced step follows trainable, and is traced once for each value", () => {
  const norm = new nn.BatchNorm();
  const base = new nn.Sequential([new nn.Dense(2), tf.function((h) => norm.call(h))]);
  const [model, optimizer] = [new nn.Sequential([base, new nn.Dense(1)]), new nn.Adam()];
  model.call(x);
  let traces = 0;
  const step = tf.function(() => {
    traces++;
    optimizer.minimize(() => model.call(x, { training: true }).exp().sum(), model);
  });
  for (const trainable of [false, true, false, true]) {
    base.trainable = trainable;
    assert.equal(isChangedBy(step, base), trainable);
    assert.equal(isChangedBy(step, { variables: [norm.movingMean] }), trainable);
  }
  assert.equal(traces, 2);
});

test("steps that assign to trainable themselves are traced once", () => {
  const [critic, maker] = [new nn.Dense(1), new nn.Dense(2)];
  const model = new nn.Sequential([maker, critic]);
  model.call(x);
  let traces = 0;
  const steps = [true, false].map((trainable) =>
    tf.function(() => {
      traces++;
      critic.trainable = trainable;
      new nn.SGD().minimize(() => model.call(x).sum(), model);
    }),
  );
  const changes = [...steps, ...steps].map((step) => isChangedBy(step, critic));
  assert.deepEqual([changes, traces], [[true, false, true, false], 2]);
});

test("a traced tape, and an optimizer's list, follow variable.trainable", () => {
  const [a, b, optimizer] = [tf.variable(1), tf.variable(1), new nn.SGD()];
  const byTape = tf.function(() => {
    const tape = new tf.GradientTape();
    const product = tape.record(() => a.mul(b));
    a.assignSub(tape.gradient(product, a) ?? 0);
  });
  const byOptimizer = tf.function(() => optimizer.minimize(() => a.add(b), [a, b]));
  for (const trainable of [true, false, true]) {
    a.trainable = trainable;
    for (const step of [byTape, byOptimizer]) assert.equal(isChangedBy(step, { variables: [a] }), trainable);
  }
});

test("a traced function follows the mode of its caller, a dropout's rate and a replaced kernel", () => {
  const [dropout, dense] = [new nn.Dropout(0.5), new nn.Dense(2)];
  const model = new nn.Sequential([tf.function((h) => dropout.call(h))]);
  const largest = (training) =>
    model
      .call(tf.ones([200]), { training })
      .max()
      .item();
  assert.deepEqual([false, true, false].map(largest), [1, 2, 1]);
  dropout.rate = 0.75;
  assert.equal(largest(true), 4);

  const apply = tf.function((h) => dense.call(h));
  apply(x);
  dense.kernel = tf.variable(tf.eye(2));
  assert.deepEqual(apply(x).toArray(), x.toArray());
});

test("a layer that runs an optimizer does not come to own its state", () => {
  const [w, optimizer] = [tf.variable(1), new nn.Adam()];
  const adapting = new nn.Sequential([(h) => optimizer.minimize(() => h.mul(w).sum(), [w])]);
  adapting.call(x);
  assert.deepEqual(adapting.variables, [w]);
});
