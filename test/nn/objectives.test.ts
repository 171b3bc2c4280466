// What `fit` minimises, against whole runs that Keras made.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertLayerAgrees, assertRecorded, recordedFromKeras, tensorOf } from "./keras-support.ts";
import { assertClose, flat, refuses, sample } from "./support.ts";

const keras = recordedFromKeras("training");
const [numbers, flags, x] = ["numbers", "flags", "logits"].map((name) => tensorOf(keras.data[name]));
const { meanSquaredError, sigmoidCrossEntropy, softmaxCrossEntropy, sparseSoftmaxCrossEntropy } = nn.losses;
const still = () => ({ optimizer: new nn.SGD({ learningRate: 0 }), progress: false });

async function fitAsKeras(recorded, model, data, options) {
  model.call(x);
  for (const [at, variable] of model.variables.entries()) variable.assign(tensorOf(recorded.before[at]));
  const optimizer = new nn.SGD({ learningRate: 0.1 });
  const plan = { optimizer, batchSize: 8, epochs: 2, shuffle: false, progress: false };
  const history = await nn.fit(model, data, { ...plan, ...options });
  for (const [at, variable] of model.variables.entries()) assertRecorded(variable.read(), recorded.after[at]);
  return history;
}

class TwoHeads extends nn.Layer {
  kind = new nn.Dense(4);
  size = new nn.Dense(1);
  forward(input) {
    return { kind: this.kind.call(input), size: this.size.call(input) };
  }
}

const y = { kind: numbers, size: flags.slice(":", ":1") };
const losses = { kind: sparseSoftmaxCrossEntropy, size: meanSquaredError };

test("regularisers, class weights and a validation split give Keras's run", async () => {
  const { l1, l1l2, l2 } = nn.regularizers;
  const model = new nn.Sequential([
    new nn.Dense(3, { activation: "tanh", kernelRegularizer: l2(0.05), biasRegularizer: l1() }),
    new nn.Dense(4, { kernelRegularizer: l1l2({ l1: 0.01, l2: 0.02 }) }),
  ]);
  const options = { loss: sparseSoftmaxCrossEntropy, classWeight: { 0: 0.5, 2: 3 }, validationSplit: 0.25 };
  const history = await fitAsKeras(keras.regularised, model, { x, y: numbers }, options);
  const { loss, val_loss } = keras.regularised.history;
  assertClose(
    [history.map(({ scores }) => scores.loss), history.map(({ validation }) => validation.loss)],
    [loss, val_loss],
    1e-5,
  );
});

test("two outputs with their own losses and weights give Keras's run", async () => {
  const sampleWeight = { kind: flags.slice(":", 1).add(1), size: flags.slice(":", 2) };
  const metrics = {
    right: nn.metrics.ofOutput("kind", nn.metrics.accuracy),
    error: nn.metrics.ofOutput("size", nn.metrics.rootMeanSquaredError()),
  };
  const model = new TwoHeads();
  const options = { loss: losses, lossWeights: { size: 0.25 }, metrics };
  const history = await fitAsKeras(keras.twoOutputs, model, { x, y, sampleWeight }, options);
  assertClose(
    history.map(({ scores }) => scores.loss),
    keras.twoOutputs.history.loss,
    1e-5,
  );
  for (const { scores } of history) assertClose(scores.kind_loss + scores.size_loss / 4, scores.loss, 1e-6);

  const scores = await nn.evaluate(model, { x, y }, options);
  assert.deepEqual(Object.keys(scores), ["loss", "kind_loss", "size_loss", "right", "error"]);
  assertClose(scores.error ** 2, scores.size_loss, 1e-6);
  assertClose(scores.right, nn.metrics.accuracy(numbers, model.call(x).kind).item(), 1e-6);
});

test("outputs in an array take losses in an array, and names that fit nothing are refused", async () => {
  const heads = new TwoHeads();
  const listed = new nn.Sequential([heads, ({ kind, size }) => [kind, size]]);
  const named = await nn.evaluate(heads, { x, y }, { loss: losses });
  const scores = await nn.evaluate(listed, { x, y: Object.values(y) }, { loss: Object.values(losses) });
  assert.deepEqual(scores, { loss: named.loss, "0_loss": named.kind_loss, "1_loss": named.size_loss });
  for (const [data, options, message] of [
    [{}, { loss: { sise: meanSquaredError } }, /labels have no "sise". They have kind, size/],
    [{}, { lossWeights: { sise: 1 } }, /lossWeights has "sise"/],
    [{ sampleWeight: { sise: numbers } }, {}, /sampleWeight has "sise"/],
    [{}, { metrics: { size_loss: meanSquaredError } }, /has the name of the loss/],
    [{}, { classWeight: { 0: 2 } }, /for a model with one output/],
  ]) {
    await assert.rejects(nn.fit(heads, { x, y, ...data }, { loss: losses, ...still(), ...options }), message);
  }
});

test("class weights are sample weights, for each form of labels, and multiply any others", async () => {
  const classWeight = { 1: 9 };
  const sampleWeight = tf.range(0, 10).cast("float32");
  const grid = numbers.reshape([10, 5]);
  const [first, yes] = [grid.slice(":", 0), grid.slice(":", ":1").equal(1)];
  const weightsOf = (labels) => tf.where(labels.cast("int32").equal(1), 9, 1);
  for (const [loss, inputs, labels, units, weights] of [
    [sigmoidCrossEntropy, x.slice(":10"), yes, 1, weightsOf(yes).reshape([10]).mul(sampleWeight)],
    [softmaxCrossEntropy, x.slice(":10"), tf.oneHot(first, 4), 4, weightsOf(first).mul(sampleWeight)],
    [sparseSoftmaxCrossEntropy, x.reshape([10, 5, 4]), grid, 4, weightsOf(grid).mul(sampleWeight.expandDims(1))],
  ]) {
    const model = new nn.Dense(units);
    const [{ scores }] = await nn.fit(model, { x: inputs, y: labels, sampleWeight }, { loss, classWeight, ...still() });
    assertClose(scores.loss, loss(labels, model.call(inputs), weights).item(), 1e-6);
  }
  for (const [labels, options, message] of [
    [numbers, { classWeight: { 4: 2 } }, /class 4, but the predictions \[32, 4\]/],
    [numbers, { classWeight: { cat: 2 } }, /must number classes/],
    [flags, { classWeight, loss: sigmoidCrossEntropy.with({ labelSmoothing: 0.1 }) }, /several yes-or-no columns/],
    [numbers, { validationSplit: 0.99 }, /leaves 0 of 50/],
    [numbers, { validationSplit: 0.1, validation: { x, y: numbers } }, /only one of/],
  ]) {
    const plan = { loss: sparseSoftmaxCrossEntropy, ...still(), ...options };
    await assert.rejects(nn.fit(new nn.Dense(4), { x, y: labels }, plan), message);
  }
});

test("a penalty has what a call adds and what trainable variables cost, and is never silently lost", async () => {
  class Taxed extends nn.Layer {
    dense = new nn.Dense(1, { kernelRegularizer: nn.regularizers.l2(1) });
    forward(input) {
      this.addLoss(input.square());
      return this.dense.call(input);
    }
  }
  const taxed = new Taxed();
  const input = tf.tensor([[1, 2]]);
  const { penalty } = taxed.callWithPenalty(input);
  assertClose(penalty, 5 + taxed.dense.kernel.square().sum().item(), 1e-6);
  taxed.trainable = false;
  assert.equal(taxed.callWithPenalty(input).penalty.item(), 5);

  const hidden = new nn.Sequential([tf.function((inner) => taxed.call(inner))]);
  hidden.call(input);
  refuses(() => hidden.callWithPenalty(input), /cannot leave the traced function/);
});

test("a mixed policy rounds as Keras's does", () => {
  const dense = new nn.Dense(3, { useBias: false });
  dense.dtypePolicy = "mixed_bfloat16";
  assertLayerAgrees(keras.mixed, dense, { tolerance: 1e-6 });
});

test("a policy reaches inner layers and traced functions, unless a layer has its own", () => {
  // As a class field is defined.
  const single = Object.defineProperty(new nn.Dense(2), "dtypePolicy", { value: "float32", configurable: true });
  const image = sample([2, 6, 6, 2], { dtype: "float32" });
  const isRounded = (result) => flat(result.cast("bfloat16").cast("float32").equal(result)).every(Boolean);
  for (const layer of [new nn.Conv2D(2, 3), new nn.Conv2DTranspose(2, 3), new nn.DepthwiseConv2D(3), single]) {
    const model = new nn.Sequential([tf.function((input) => layer.call(input))]);
    const run = tf.function((input) => model.call(input));
    const exact = run(image);
    model.dtypePolicy = "mixed_bfloat16";
    assert.equal(isRounded(run(image)), layer !== single);
    assertClose(run(image), exact, 0.02);
    model.dtypePolicy = undefined;
    assert.deepEqual(flat(run(image)), flat(exact));
  }
  refuses(() => Object.assign(new nn.Dense(1), { dtypePolicy: "bfloat16" }), /one of float32, mixed_bfloat16/);
});

test("a policy holds alike in loops and in functions that were traced without it, eager or traced", () => {
  const square = sample([4, 4], { dtype: "float32" });
  const inner = tf.function((input) => input.matMul(square));
  const looped = (input) => tf.mapFn((row) => row.expandDims(0).matMul(square), input);
  const rounded = square.cast("bfloat16").matMul(square.cast("bfloat16")).cast("float32");
  assert.notDeepEqual(flat(inner(square)), flat(rounded));
  for (const stage of [inner, looped, tf.recomputeGrad((input) => input.matMul(square))]) {
    const model = new nn.Sequential([stage]);
    model.dtypePolicy = "mixed_bfloat16";
    const run = (input) => model.call(input);
    for (const way of [run, tf.function(run)]) assert.deepEqual(flat(way(square)), flat(rounded));
  }
  assert.deepEqual(flat(inner(square)), flat(square.matMul(square)));
});

test("under a mixed policy, steps that bfloat16 weights would lose add up", async () => {
  const model = new nn.Dense(1, { useBias: false, kernelInitializer: nn.initializers.ones() });
  model.dtypePolicy = "mixed_bfloat16";
  const data = { x: tf.ones([200, 1]), y: tf.fill([200, 1], 2) };
  await nn.fit(model, data, { loss: meanSquaredError, optimizer: new nn.Adam(), batchSize: 1, progress: false });
  assert.equal(model.kernel.dtype, "float32");
  assertClose(model.kernel.read(), 1.19, 0.01);
});
