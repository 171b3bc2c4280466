// scripts/record-keras/loaded.py made the model and recorded Keras's answers.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { answersOf, assertClose, fixture } from "../formats/load-support.ts";
import { assertRecorded, recordedFromKeras, tensorOf } from "./keras-support.ts";

const recorded = recordedFromKeras("loaded");
const image = tensorOf(recorded.image);
const data = { x: image, y: tf.tensor([[1], [0], [-1]]) };

const load = () => tf.loadSavedModel(fixture("../keras/exported"));
const valuesOf = ({ weights }) => new Map(Object.entries(weights).map(([name, one]) => [name, `${one.toArray()}`]));
const changedSince = (before, layer) =>
  [...valuesOf(layer)].flatMap(([name, value]) => (before.get(name) === value ? [] : name)).sort();

test("it has the variables that its output uses before any call, and Keras's gradients", async () => {
  const base = new nn.Loaded(await load(), { output: "shared@2" });
  const trainable = Object.keys(recorded.gradients);
  assert.deepEqual(base.trainableVariables.map(({ name }) => name).sort(), trainable.toSorted());
  assert.equal(base.variables.length, trainable.length + 2);
  assert.equal(base.namedVariables["weights/conv/kernel"], base.weights["conv/kernel"]);

  const tape = new tf.GradientTape();
  const loss = tape.record(() => base.call(image).square().sum());
  const weights = trainable.map((name) => base.weights[name]);
  for (const [at, gradient] of tape.gradient(loss, weights).entries()) {
    assertRecorded(gradient, recorded.gradients[trainable[at]]);
  }
});

test("a lone input or output is a tensor, and several are an object", async () => {
  const model = await load();
  assertRecorded(new nn.Loaded(model).call(image.toArray()), recorded.outputs.last_norm);
  const { low, high } = new nn.Loaded(model, { output: { low: "conv", high: "pool" } }).call({ image });
  assertRecorded(low, recorded.outputs.conv);
  assertRecorded(high, recorded.outputs.pool);

  const { inputs, outputs } = answersOf("module").calls.find(({ signature }) => signature === "loop");
  const loop = new nn.Loaded(await tf.loadSavedModel(fixture("module")), { signature: "loop" });
  assertClose(loop.call(inputs).toArray(), outputs.y, "y");
  assert.deepEqual(Object.keys(loop.weights), ["w"]);
  assert.throws(() => loop.call(image), { message: /expected an object with "steps"/ });
});

test("a model that was loaded with outputs can be cut at their keys", async () => {
  const model = await tf.loadSavedModel(fixture("../keras/exported"), { outputs: { a: "conv", b: "pool" } });
  assertRecorded(new nn.Loaded(model, { output: "b" }).call(image), recorded.outputs.pool);
});

test("fit trains what is thawed, and never the moving statistics", async () => {
  const base = new nn.Loaded(await load(), { output: "pool" });
  const model = new nn.Sequential([base, new nn.Dense(1)]);
  const changedByFit = async () => {
    const before = valuesOf(base);
    await nn.fit(model, data, { loss: nn.losses.meanSquaredError, optimizer: new nn.SGD() });
    return changedSince(before, base);
  };
  base.trainable = false;
  assert.deepEqual(await changedByFit(), []);
  base.trainable = true;
  base.weights["conv/kernel"].trainable = false;
  assert.deepEqual(await changedByFit(), ["conv/bias", "norm/beta", "norm/gamma"]);
});

test("a step does no work for the gradients of a frozen base, nor for what lies after its output", async () => {
  const base = new nn.Loaded(await load(), { output: "pool" });
  base.trainable = false;
  const model = new nn.Sequential([base, new nn.Dense(1)]);
  const optimizer = new nn.SGD();
  const step = tf.function((x) => optimizer.minimize(() => model.call(x).sum(), model));
  const nodes = JSON.stringify(await tf.profile(() => step(image)));
  assert.match(nodes, /Conv2D/);
  assert.doesNotMatch(nodes, /Backprop|ReluGrad|Tanh|Rsqrt/);
});

test("the training signature moves the statistics before the output as Keras does, unless it is frozen", async () => {
  const model = await load();
  const whole = new nn.Loaded(model, { trainingSignature: "train" });
  const base = new nn.Loaded(model, { output: "shared@2", trainingSignature: "train" });
  const before = valuesOf(whole);
  base.trainable = false;
  assertRecorded(base.call(image, { training: true }), recorded.outputs["shared@2"]);
  base.trainable = true;
  assertRecorded(base.call(image), recorded.outputs["shared@2"]);
  assert.deepEqual(changedSince(before, whole), []);

  assertRecorded(base.call(image, { training: true }), recorded.trained);
  assert.deepEqual(changedSince(before, whole), Object.keys(recorded.statistics));
  for (const [name, expected] of Object.entries(recorded.statistics)) {
    assertRecorded(base.weights[name].read(), expected);
  }
});

test("a checkpoint and a SavedModel hold it", async () => {
  const build = async () => new nn.Sequential([new nn.Loaded(await load(), { output: "pool" }), new nn.Dense(1)]);
  const [model, other] = [await build(), await build()];
  await nn.fit(model, data, { loss: nn.losses.meanSquaredError, optimizer: new nn.Adam({ learningRate: 0.1 }) });
  const expected = model.call(image).toArray();
  await tf.saveCheckpoint("ram://loaded-run", { model });
  other.call(image);
  await tf.restoreCheckpoint("ram://loaded-run", { model: other });
  assert.deepEqual(other.call(image).toArray(), expected);

  const inputSignature = [{ dtype: "float32", shape: [null, 4, 4, 2] }];
  const serving_default = tf.function((x) => model.call(x), { inputSignature });
  await tf.saveSavedModel("ram://loaded-whole", { signatures: { serving_default } });
  const again = new nn.Loaded(await tf.loadSavedModel("ram://loaded-whole"));
  assertClose(again.call(image).toArray(), expected, "saved");
  assert.deepEqual([again.variables.length, again.trainableVariables.length], [8, 6]);
});

test("mistakes are refused with what to do", async () => {
  const model = await load();
  const module = await tf.loadSavedModel(fixture("module"));
  const base = new nn.Loaded(model, { output: "pool" });
  assert.throws(() => new nn.Sequential([model, new nn.Dense(1)]), { message: /new nn\.Loaded\(model\)/ });
  assert.throws(() => new nn.Loaded(model.signatures.serve), { message: /expected what loadSavedModel/ });
  assert.throws(() => new nn.Loaded(module), { code: "NOT_FOUND", message: /It has "append", / });
  assert.throws(() => new nn.Loaded(module, { signature: "loop", trainingSignature: "choose" }), {
    message: /"loop" has the inputs \{ steps, x \}, but "choose" has \{ which, x \}/,
  });
  assert.throws(() => Object.assign(base, { output: "conv" }), { message: /output cannot be changed/ });
  assert.throws(() => Object.assign(base.weights, { "conv/bias": null }), { message: /weights cannot be changed/ });
  model.dispose();
  assert.throws(() => base.call(image), { message: /disposed/ });
});
