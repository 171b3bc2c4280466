// What a user gives to a loader, a signature or a writer takes effect or is refused.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { answersOf, fixture } from "./load-support.ts";
import { versionAt, versioned } from "./save-faults.ts";

const REFUSED = { code: "INVALID_ARGUMENT" };

test("a loaded model cannot be changed but through its variables", async () => {
  const model = await tf.loadSavedModel(fixture("text"));
  for (const [target, key] of [
    [model, "trainable"],
    [model, "signatures"],
    [model.signatures, "extra"],
    [model.signatures, "serving_default"],
    [model.signatures.serving_default, "trainable"],
    [model.variables, 0],
  ]) {
    assert.throws(() => Object.assign(target, { [key]: false }), TypeError, String(key));
  }
});

test("a signature takes nothing after its inputs but the index that map passes", async () => {
  const { serving_default } = (await tf.loadSavedModel(fixture("text"))).signatures;
  for (const surplus of [true, { training: true }, new AbortController().signal, tf.tensor(1)]) {
    assert.throws(() => serving_default({ x: [2] }, surplus), REFUSED);
    await assert.rejects(serving_default.callAsync({ x: [2] }, surplus), REFUSED);
  }
  assert.deepEqual([{ x: [2] }].map(serving_default)[0].y.toArray(), [3]);
});

test("an input must have a tensor of its own", async () => {
  const { x } = answersOf("v1").calls[0].inputs;
  const load = (inputs) => tf.loadFrozenGraph(fixture("frozen.pb"), { inputs });
  await assert.rejects(load({ x: "x", other: "w:1" }), { ...REFUSED, message: /no tensor "w:1"/ });
  const { serving_default } = (await load({ a: "x", b: "x:0" })).signatures;
  assert.throws(() => serving_default({ a: x, b: x }), { ...REFUSED, message: /"a", "b" feed the same/ });
});

test("a summary writer has no options", async () => {
  await assert.rejects(tf.createSummaryWriter("ram://logs", { flushMillis: 1 }), REFUSED);
  const writer = await tf.createSummaryWriter("ram://logs");
  assert.throws(() => writer.scalar("loss", 1, 0, { description: "mean" }), REFUSED);
  assert.throws(() => Object.assign(writer, { step: 3 }), TypeError);
});

test("run options bound the loads of array files", async () => {
  const x = tf.zeros([100_000]);
  await tf.saveNpy("ram://bounded.npy", x);
  await tf.saveNpz("ram://bounded.npz", { x }, { compress: true });
  await tf.saveSafetensors("ram://bounded.safetensors", { x });
  for (const [load, extension] of [
    [tf.loadNpy, "npy"],
    [tf.loadNpz, "npz"],
    [tf.loadSafetensors, "safetensors"],
  ]) {
    const loadWith = (options) => tf.withRunOptions(options, () => load(`ram://bounded.${extension}`));
    await assert.rejects(loadWith({ memoryBudget: 100_000 }), { code: "RESOURCE_EXHAUSTED" });
    await assert.rejects(loadWith({ signal: AbortSignal.abort() }), { code: "CANCELLED" });
    await loadWith({ memoryBudget: 500_000 });
  }
});

test("the signal of the run options stops a save, which leaves what was there", async () => {
  const saveBoth = (version) => [
    tf.saveSavedModel("ram://stopped", versioned(version), { overwrite: true }),
    tf.saveNpy("ram://stopped.npy", version),
  ];
  await Promise.all(saveBoth(1));
  const controller = new AbortController();
  const saves = tf.withRunOptions({ signal: controller.signal }, () => saveBoth(2));
  controller.abort();
  await Promise.all(saves.map((save) => assert.rejects(save, { code: "CANCELLED" })));
  assert.deepEqual([await versionAt("ram://stopped"), (await tf.loadNpy("ram://stopped.npy")).item()], [1, 1]);
});

test("names that an archive cannot tell apart are refused", async () => {
  await assert.rejects(tf.saveNpz("ram://names.npz", { "\ud800": 1, "\ud801": 2 }), REFUSED);
});
