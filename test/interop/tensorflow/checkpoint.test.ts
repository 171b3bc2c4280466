// TensorFlow reads our checkpoints and TensorBoard our logs, and we read TensorFlow's, all through one run of Python.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { tensorflowPython } from "../../../scripts/peers.ts";
import { ALL_DTYPES, bytesPerElement, holdsObjects } from "../../../src/core/dtype.ts";
import { writeBundle } from "../../../src/formats/bundle/writer.ts";
import { examples } from "../../formats/checkpoint-support.ts";
import { fixture } from "../../formats/load-support.ts";
import { pattern, scratchFolder } from "../../io/support.ts";

const folder = scratchFolder({ after });
const hex = (bytes) => Buffer.from(bytes).toString("hex");

/** Every dtype, and enough keys for several blocks. Gives the dtype, shape and bytes of each key. */
async function writeEveryKind() {
  const tensors = new Map([["wörter", tf.tensor([["", "ü".repeat(200)]])]]);
  for (const dtype of ALL_DTYPES.filter((one) => !holdsObjects(one))) {
    const bytes = pattern(6 * bytesPerElement(dtype)).map((byte) => byte & (dtype === "bool" ? 1 : 63));
    tensors.set(dtype, tf.fromBytes(bytes, { dtype, shape: [2, 3] }));
  }
  tensors.set("empty", tf.zeros([0, 3]));
  tensors.set("large", tf.fromBytes(pattern(1_500_001), { dtype: "uint8", shape: [1_500_001] }));
  for (let at = 0; at < 2000; at++) tensors.set(`${at}/${"name".repeat(20)}`, tf.tensor([at]));
  await writeBundle(join(folder, "bundle"), tensors);
  const described = {};
  for (const [key, tensor] of tensors) {
    const content = tensor.dtype === "string" ? Array.from(await tensor.data(), hex) : hex(await tensor.bytes());
    described[key] = [tensor.dtype, tensor.shape, content];
  }
  return described;
}

async function train() {
  const state = { model: new nn.Sequential([new nn.Dense(2)]), optimizer: new nn.Adam() };
  const history = await nn.fit(state.model, examples, {
    loss: nn.losses.sparseSoftmaxCrossEntropy,
    optimizer: state.optimizer,
    epochs: 2,
    validation: examples,
    checkpoint: { folder: join(folder, "trained") },
    logFolder: join(folder, "logs"),
  });
  const writer = await tf.createSummaryWriter(join(folder, "logs", "custom"));
  for (const step of [0, 2 ** 40]) writer.scalar("größe/a", step, step);
  await writer.flush();
  const kernel = state.model.namedVariables["layers/0/kernel"].toArray();
  return { history, kernel, m: state.optimizer.slots["layers/0/kernel"].m.toArray() };
}

async function changeLoadedModels() {
  const [module, keras] = [await tf.loadSavedModel(fixture("module")), await tf.loadSavedModel(fixture("keras"))];
  const w = module.variables.find(({ name }) => name === "w");
  w.assign(w.neg());
  module.signatures.count({ word: "old" });
  for (const variable of keras.variables) variable.assign(variable.mul(0).add(3));
  await tf.saveCheckpoint(join(folder, "loaded"), { module, keras });
  return w.toArray();
}

const [bundle, trained, w] = [await writeEveryKind(), await train(), await changeLoadedModels()];
const script = fileURLToPath(new URL("checkpoint.py", import.meta.url));
execFileSync(tensorflowPython(), [script, folder, fixture("")], { stdio: "pipe" });
const answers = JSON.parse(readFileSync(join(folder, "answers.json"), "utf8"));

test("load_checkpoint reads every dtype, from an index of several blocks", () => {
  assert.deepEqual(answers.bundle, bundle);
});

test("Checkpoint.restore consumes all of the latest checkpoint, and CheckpointManager goes on from it", () => {
  const { kernel, m } = trained;
  const kept = ["trained/ckpt-2", "trained/ckpt-3"];
  assert.deepEqual(answers.trained, { latest: "trained/ckpt-2", kernel, m, iterations: 2, kept });
});

test("Checkpoint.restore fills the variables and tables of the same SavedModels", () => {
  assert.deepEqual(answers.loaded, { w, count: 9, keras: [3] });
});

test("we restore TensorFlow's checkpoint with its slots, and go on numbering", async () => {
  const state = { model: new nn.Sequential([new nn.Dense(2)]), optimizer: new nn.Adam() };
  state.model.call(examples.x);
  await tf.restoreCheckpoint(join(folder, "trained"), state);
  assert.deepEqual(state.model.namedVariables["layers/0/kernel"].div(2).toArray(), trained.kernel);
  assert.deepEqual(state.optimizer.slots["layers/0/kernel"].m.toArray(), tf.ones([3, 2]).toArray());
  assert.equal(await tf.saveCheckpoint(join(folder, "trained"), state), join(folder, "trained", "ckpt-4"));
});

test("we read a TensorFlow 1 checkpoint whose folder has moved", async () => {
  const moved = join(folder, "moved");
  renameSync(join(folder, "v1"), moved);
  assert.equal((await tf.readCheckpoint(moved)).step.item(), 7n);
  const kernel = tf.variable([0, 0, 0, 0]);
  await tf.restoreCheckpoint(moved, { "dense/kernel": kernel });
  assert.deepEqual(kernel.toArray(), [1, 1, 1, 1]);
});

test("TensorBoard reads the logs", () => {
  const curve = (part) => trained.history.map((report, epoch) => [epoch, Math.fround(report[part].loss)]);
  assert.deepEqual(answers.curves, {
    // An epoch is one batch.
    train: { batch_loss: curve("scores"), epoch_loss: curve("scores") },
    validation: { epoch_loss: curve("validation") },
    custom: { "größe/a": [0, 2 ** 40].map((step) => [step, step]) },
  });
});
