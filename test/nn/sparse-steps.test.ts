// A step on a large table touches only the rows that it used, and gives what the dense step gives.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, refuses, sample } from "./support.ts";

const [ROWS, WIDTH] = [2 ** 15, 4];
const integers = (values, dtype = "int32") => tf.tensor(values, { dtype });
/** Some repeat, and others differ only in their lowest, middle or highest bits. */
const BATCHES = [integers([7, 6, 7, 39, 1031, 7, ROWS - 1, 0]), integers([39, 8, 8, 1031, 5, 4, 3, 39])];
const START = tf
  .range(0, ROWS * WIDTH)
  .cast("float32")
  .sin()
  .reshape([ROWS, WIDTH]);
const TRACINGS = {
  eager: (step) => step,
  traced: tf.function,
  open: (step) => tf.function(step, { inputSignature: [{ dtype: "int32", shape: [null] }] }),
};

/** There is no room for a dense gradient, or for a copy of the table. */
const sparsely = (run) => tf.withRunOptions({ memoryBudget: ROWS * WIDTH }, run);
const assertSame = (a, b, tolerance = 1e-6) => assertClose(a.sub(b).abs().max(), 0, tolerance);

function gradientOf(loss, table) {
  const tape = new tf.GradientTape();
  return tape.gradient(tape.record(loss), table);
}

/** Compares two steps with those on a gradient that is computed first. */
function compare(newOptimizer, loss, { tracing = "traced", bound = sparsely, start = START, step } = {}) {
  const [table, twin] = [0, 1].map(() => tf.variable(start).assignAdd(tf.zerosLike(start)));
  const [optimizer, dense] = [newOptimizer(), newOptimizer()];
  optimizer.build([table]);
  const minimize = (ids) => optimizer.minimize(() => loss(table, ids), [table]);
  const run = TRACINGS[tracing](step ? (ids) => step(optimizer, table, ids) : minimize);
  // The first step gives each slot storage of its own.
  for (const [at, ids] of [...BATCHES, ...BATCHES].entries()) {
    if (at === 0) run(ids);
    else bound(() => run(ids));
    dense.applyGradients([gradientOf(() => loss(twin, ids), twin)], [twin]);
  }
  assertSame(table.cast("float32"), twin.cast("float32"));
  assert.ok(table.notEqual(start).any().item());
}

const once = (table, ids) => tf.gather(table, ids).sin().sum();
const adagrad = () => new nn.Adagrad({ learningRate: 0.1 });

for (const [name, newOptimizer] of Object.entries({
  SGD: () => new nn.SGD({ clipValue: 0.5, weightDecay: 0.1, decays: () => false }),
  Adagrad: () => new nn.Adagrad({ learningRate: 0.1, globalClipNorm: 1 }),
  "lazy AdamW": () => new nn.AdamW({ lazy: true, learningRate: 0.1 }),
})) {
  test(`${name} touches only the used rows, eager, traced and with an open batch`, () => {
    for (const tracing of Object.keys(TRACINGS)) compare(newOptimizer, once, { tracing });
  });
}

test("a table may be looked up several times, with ids of any shape and type", () => {
  const loss = (table, ids) => {
    const unused = tf.gather(table, 9);
    const others = tf.gather(table, ids.cast("int64").reshape([2, -1]).maximum(6));
    return once(table, ids).mul(others.mean()).add(tf.stopGradient(unused).sum()).add(once(table, 7));
  };
  for (const tracing of Object.keys(TRACINGS)) compare(adagrad, loss, { tracing });
});

test("a table may be a vector, or of halves", () => {
  compare(() => new nn.Adam({ lazy: true }), once, { start: START.reshape([-1]) });
  compare(adagrad, once, { start: START.cast("float16") });
});

test("a lookup may be in a nested function, or follow a host routine", () => {
  const inner = tf.function(once);
  compare(adagrad, inner);
  compare(adagrad, (table, ids) => once(table, tf.unique(ids).values));
});

test("a traced step with a tape of its own may scale and add gradients", () => {
  const step = (optimizer, table, ids) => {
    const gradient = gradientOf(() => once(table, ids), table);
    optimizer.applyGradients([gradient.div(4).add(gradient.mul(0.75))], [table]);
  };
  compare(adagrad, once, { step });
});

test("a table that is used in another way too gets the whole gradient", () => {
  const doubled = tf.customGradient((x) => ({ value: x, gradient: (dy) => dy.add(1) }));
  for (const loss of [
    (table, ids) => tf.gather(table, ids).matMul(table, { transposeB: true }).sin().mean(),
    (table, ids) => tf.gather(table, ids.minimum(WIDTH - 1), { axis: 1 }).sum(),
    (table, ids) => once(doubled(table), ids),
  ]) {
    for (const tracing of ["eager", "traced"]) compare(adagrad, loss, { tracing, bound: (run) => run() });
  }
});

test("a subclass's own rule or applyGradients sees every row", () => {
  class Drifting extends nn.SGD {
    rule(rate) {
      const rule = super.rule(rate);
      return (gradient, slots) => rule(gradient, slots).add(1);
    }
  }
  class Shifting extends nn.SGD {
    applyGradients([gradient], variables) {
      super.applyGradients([gradient.add(1)], variables);
    }
  }
  for (const kind of [Drifting, Shifting]) {
    for (const tracing of ["eager", "traced"]) compare(() => new kind(), once, { tracing, bound: (run) => run() });
  }
});

test("a sum of segments as the gradient drops negative ids and refuses large ones, and there may be none", () => {
  const table = tf.variable(tf.zeros([ROWS, WIDTH]));
  const optimizer = new nn.SGD({ learningRate: 1 });
  const step = tf.function((ids) => {
    optimizer.applyGradients([tf.unsortedSegmentSum(tf.ones([ids.shape[0], WIDTH]), ids, ROWS)], [table]);
  });
  step(integers([-1, 2, 2], "int64"));
  refuses(() => step(integers([1, 2, 2 ** 32], "int64")), /is not in \[0, 32768\)/);
  step(tf.zeros([0], { dtype: "int32" }));
  assertClose(table.slice(":3", 0), [0, 0, -2]);
  assertClose(table.sum(), -2 * WIDTH);
});

test("a lazy Adam is Adam on the rows whose gradient is not zero, and leaves the others", () => {
  const gradients = [
    sample([3, 2]),
    sample([3, 2], { salt: 1 }).mul([
      [1, 0],
      [0, 0],
      [1, 1],
    ]),
  ];
  const [lazy, plain] = [true, false].map((lazy) => {
    const [optimizer, w] = [new nn.AdamW({ lazy }), tf.variable(sample([3, 2], { salt: 2 }), { name: "w" })];
    return gradients.map((gradient) => {
      optimizer.applyGradients([gradient], [w]);
      return [w, ...Object.values(optimizer.slots.w)].map((variable) => variable.toArray());
    });
  });
  assert.deepEqual(lazy[0], plain[0]);
  assert.deepEqual(
    lazy[1],
    plain[1].map((rows, at) => rows.with(1, plain[0][at][1])),
  );
});

test("two tables whose gradients read each other are both updated in place", () => {
  const train = (wrap) => {
    const tables = [START, START.cos()].map((start) => tf.variable(start));
    const optimizer = new nn.Adam({ lazy: true, learningRate: 0.1 });
    const loss = (a, b) => tf.gather(tables[0], a).mul(tf.gather(tables[1], b)).sum();
    const step = wrap((a, b) => optimizer.minimize(() => loss(a, b), tables));
    step(...BATCHES);
    return [sparsely(() => step(...BATCHES)), ...tables];
  };
  const eager = train((step) => step);
  for (const [at, result] of train(tf.function).entries()) assertSame(result, eager[at], 1e-5);
});

test("fit takes sparse steps on an Embedding", async () => {
  const model = new nn.Sequential([new nn.Embedding(ROWS, WIDTH), new nn.Dense(1)]);
  const data = { x: BATCHES[0], y: tf.ones([8, 1]) };
  const options = { loss: nn.losses.meanSquaredError, optimizer: adagrad(), batchSize: 4, progress: false };
  const [first] = await nn.fit(model, data, options);
  const table = model.layers[0].embeddings;
  const storages = new Set();
  const onStep = () => storages.add(table.handle.handle.storage);
  const history = await nn.fit(model, data, { ...options, epochs: 3, onStep });
  assert.equal(storages.size, 1);
  assert.ok(history[2].scores.loss < first.scores.loss);
  sparsely(() => options.optimizer.minimize(() => model.call(data.x).sum(), model));
});
