// Runs a program that frees nothing, and prints the peak size of the process. None gets help from a forced collection.
// usage: peak-program.ts NAME

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as tf from "millrace";
import * as nn from "millrace/nn";

/** Of 4 MB. */
const SHAPE = [1024, 1024];
const ONES = new Float32Array(1024 * 1024).fill(1);

const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const rows = (count) => tf.ones([count, 1024]);

function repeat(count, run) {
  for (let step = 0; step < count; step++) run(step);
}

/** It gives its input back. */
function newModel(layers) {
  const weights = times(layers, () => tf.variable(tf.eye(1024)));
  const inputSignature = [{ name: "x", dtype: "float32", shape: [null, 1024] }];
  return tf.function((x) => ({ y: weights.reduce((h, w) => h.matMul(w), x).mean() }), { inputSignature });
}

async function withSavedModel(layers, use) {
  const folder = mkdtempSync(join(tmpdir(), "millrace-soak-"));
  try {
    await tf.saveSavedModel(join(folder, "model"), { signatures: { serving_default: newModel(layers) } });
    await use(async () => (await tf.loadSavedModel(join(folder, "model"))).signatures.serving_default);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

async function burst(count, call) {
  for (const { y } of await Promise.all(times(count, call))) assert.equal(y.item(), 1);
}

export const PROGRAMS = {
  "results of scopes"() {
    let x = tf.zeros(SHAPE);
    repeat(700, () => (x = tf.scope(() => x.add(1))));
    assert.equal(x.max().item(), 700);
  },
  async "results of scopes, with turns of the event loop"() {
    const x = tf.zeros(SHAPE);
    for (let step = 0; step < 700; step++) await nextTurn(tf.scope(() => x.add(1)));
  },
  "small results of scopes"() {
    const x = tf.ones([4]);
    repeat(2e6, () => tf.scope(() => x.add(x)));
  },
  "dropped variables": () => repeat(500, () => tf.variable(tf.ones(SHAPE)).assignAdd(tf.ones(SHAPE))),
  "a variable that is assigned again and again"() {
    const variable = tf.variable(tf.zeros(SHAPE));
    repeat(500, () => variable.assign(variable.add(1)));
    assert.equal(variable.max().item(), 500);
  },
  "dropped models": () => repeat(100, () => assert.equal(newModel(3)(rows(8)).y.item(), 1)),
  "dropped models that were trained"() {
    repeat(60, () => {
      const [model, optimizer] = [new nn.Sequential([new nn.Dense(1024), new nn.Dense(1)]), new nn.Adam()];
      tf.function((x) => optimizer.minimize(() => model.call(x).square().mean(), model))(rows(8));
    });
  },
  "dropped models that were loaded": () =>
    withSavedModel(3, async (load) => {
      for (let step = 0; step < 80; step++) assert.equal((await load())({ x: rows(8) }).y.item(), 1);
    }),
  "dropped functions with constants": () =>
    repeat(300, () => tf.function((x) => x.matMul(tf.tensor(ONES, { shape: SHAPE })))(rows(8))),
  "dropped functions of one variable"() {
    const w = tf.variable(tf.ones(SHAPE));
    repeat(300, (step) => tf.function((x) => x.matMul(w.mul(step)))(rows(8)));
  },
  "kept losses"() {
    const x = tf.ones([256]);
    const losses = times(100_000, () => x.add(1).mul(2).add(1).mul(2).add(1).mul(2).square().mean());
    assert.equal(losses[0].item(), 22 ** 2);
  },
  "a cold burst on a function"() {
    const [model, x] = [newModel(12), rows(64)];
    return burst(30, () => model.callAsync(x));
  },
  "a cold burst on a loaded model": () =>
    withSavedModel(8, async (load) => {
      const [serve, x] = [await load(), rows(64)];
      await burst(50, () => serve.callAsync({ x }));
    }),
  "a burst of long loops over 16 MB"() {
    const x = tf.ones([2048, 2048]);
    const spin = tf.function((start) => {
      const [, end] = tf.whileLoop(
        (step) => step.less(20),
        (step, h) => [step.add(1), h.neg()],
        [tf.tensor(0), start],
      );
      return { y: end.mean() };
    });
    return burst(60, () => spin.callAsync(x));
  },
};

const program = PROGRAMS[process.argv[2]];
if (program) {
  await program();
  console.log(JSON.stringify({ peak: 1024 * process.resourceUsage().maxRSS }));
}
