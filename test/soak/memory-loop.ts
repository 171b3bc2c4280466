// Runs a loop that frees nothing, and prints the memory in use after a fifth of it and at its end. A synchronous loop
// never yields, not even to be measured, so no finalizer helps it.
// usage: memory-loop.ts LOOP COUNT

import assert from "node:assert/strict";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { answersOf, assertClose, fixture } from "../formats/load-support.ts";

const [loopName, countText] = process.argv.slice(2);
const count = Number(countText);

/** A recorded call with its batch repeated, so that a lost tensor would show in the size of the process. */
async function recordedCall(name, signature, repeats) {
  const { signatures } = await tf.loadSavedModel(fixture(name));
  const { inputs, outputs } = answersOf(name).calls.find((call) => call.signature === signature);
  const repeated = (value) => (Array.isArray(value) ? new Array(repeats).fill(value).flat() : value);
  const makers = Object.entries(inputs).map(([key, value]) => {
    const { dtype } = signatures[signature].inputs[key];
    const { shape } = tf.tensor(repeated(value), { dtype });
    const elements = [repeated(value)].flat(Infinity);
    const data = { int32: Int32Array, float32: Float32Array }[dtype]?.from(elements) ?? elements;
    return [key, () => tf.tensor(data, { dtype, shape })];
  });
  const expected = Math.max(...outputs.y.flat(Infinity));
  return {
    run: signatures[signature],
    newInputs: () => Object.fromEntries(makers.map(([key, make]) => [key, make()])),
    check: ({ y }) => assertClose(y.max().item(), expected, signature),
  };
}

/** They take turns: a Keras model at two batch sizes, a lookup table, and less often a slower loop with a branch. */
async function recordedCalls() {
  const quick = [
    await recordedCall("keras", "serving_default", 1),
    await recordedCall("keras", "serving_default", 200),
    await recordedCall("module", "embed", 1),
  ];
  return [...quick, ...quick, ...quick, await recordedCall("module", "loop", 200)];
}

function training(wrap) {
  tf.random.setSeed(1);
  const model = new nn.Sequential([new nn.Dense(16, { activation: "relu" }), new nn.Dropout(0.1), new nn.Dense(4)]);
  const optimizer = new nn.Adam();
  const step = wrap((x, labels) =>
    optimizer.minimize(() => nn.losses.sparseSoftmaxCrossEntropy(labels, model.call(x, { training: true })), model),
  );
  return (turn) => {
    const x = tf.random.normal([128, 64]);
    const loss = step(x, tf.slice(x, [0, 0], [128, 4]).argMax({ axis: 1 })).item();
    // Guessing gives 1.39.
    if (turn === count - 1) assert.ok(loss < 0.7, `the loss is still ${loss}`);
  };
}

const LOOPS = {
  async inferences() {
    const calls = await recordedCalls();
    return (turn) => {
      const { run, newInputs, check } = calls[turn % calls.length];
      check(run(newInputs()));
    };
  },
  async "inferences by callAsync"() {
    const calls = await recordedCalls();
    return async (turn) => {
      const { run, newInputs, check } = calls[turn % calls.length];
      check(await run.callAsync(newInputs()));
    };
  },
  "traced training steps": () => training(tf.function),
  "eager training steps": () => training((step) => step),
};

function measure() {
  // Buffers are freed after a collection, and at the latest when the next begins.
  for (let collection = 0; collection < 3; collection++) globalThis.gc();
  const { heapUsed, arrayBuffers, rss } = process.memoryUsage();
  return { objects: heapUsed + arrayBuffers, process: rss };
}

const takeTurn = await LOOPS[loopName]();
const measured = [];
for (let turn = 0; turn < count; turn++) {
  // The last comes within the loop, where the model cannot have been collected.
  if (turn === count / 5 || turn === count - 1) measured.push(measure());
  const pending = takeTurn(turn);
  if (pending) await pending;
}
const [warm, end] = measured;
console.log(JSON.stringify({ warm, end, peak: 1024 * process.resourceUsage().maxRSS }));
