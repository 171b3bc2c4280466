import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { loggingDevice } from "./support.ts";

const logging = loggingDevice();
const parallel = new tf.ParallelDevice(["CPU:0", "CPU:1"]);

for (const [kind, device, copiesOf] of [
  ["custom", logging, (variable) => [variable.toArray()]],
  ["parallel", parallel, (variable) => parallel.unpack(variable).map((copy) => copy.toArray())],
]) {
  const there = (run) => tf.withDevice(device.name, run);

  test(`variables and slots on a ${kind} device are saved, and restored there or on the CPU`, async () => {
    const newState = (initial) => ({
      w: tf.variable(initial),
      optimizer: new nn.SGD({ learningRate: 0.25, momentum: 0.75 }),
    });
    const step = ({ w, optimizer }) => optimizer.minimize(() => w.square().sum(), [w]);
    const [trained, restored, local] = [there(() => newState([4, 8])), there(() => newState([0, 0])), newState([0, 0])];
    there(() => step(trained));
    const path = await tf.saveCheckpoint(`ram://${kind}/checkpoints`, trained);
    for (const state of [restored, local]) await tf.restoreCheckpoint(path, state);

    there(() => [trained, restored].forEach(step));
    step(local);
    assert.deepEqual(local.w.toArray(), [-0.5, -1]);
    assert.deepEqual(copiesOf(restored.w), copiesOf(trained.w));
    for (const copy of copiesOf(restored.w)) assert.deepEqual(copy, local.w.toArray());
    for (const copy of copiesOf(restored.optimizer.iterations)) assert.equal(copy, 2);
  });

  test(`a function of variables on a ${kind} device is saved as a model`, async () => {
    const w = there(() => tf.variable([2, 3], { name: "w" }));
    const scale = tf.function((x) => ({ y: x.mul(w) }), {
      inputSignature: [{ name: "x", dtype: "float32", shape: [] }],
    });
    await tf.saveSavedModel(`ram://${kind}/model`, { signatures: { serving_default: scale } });
    const { signatures, variables } = await tf.loadSavedModel(`ram://${kind}/model`);
    assert.deepEqual([signatures.serving_default({ x: 10 }).y.toArray(), variables[0].name], [[20, 30], "w"]);
  });
}

test("a parallel variable whose components differ is refused, and the checkpoint before it stays", async () => {
  const w = parallel.run(() => tf.variable([1, 2], { name: "w" }));
  await tf.saveCheckpoint("ram://differing", { w });
  parallel.run(() => w.assignAdd(tf.ones([2]).mul(parallel.deviceIds().cast("float32"))));
  const refusal = { code: "FAILED_PRECONDITION", message: /components of the variable "w" differ/ };
  await assert.rejects(tf.saveCheckpoint("ram://differing", { w }, { keep: 1 }), refusal);
  const read = tf.function(() => ({ y: w.mul(1) }), { inputSignature: [] });
  await assert.rejects(tf.saveSavedModel("ram://differing/model", { signatures: { read } }), refusal);
  const restored = tf.variable([0, 0]);
  await tf.restoreCheckpoint("ram://differing", { w: restored });
  assert.deepEqual(restored.toArray(), [1, 2]);

  parallel.run(() => w.assign(parallel.allReduce(w, { reduction: "mean" })));
  await tf.restoreCheckpoint(await tf.saveCheckpoint("ram://differing", { w }), { w: restored });
  assert.deepEqual(restored.toArray(), [1.5, 2.5]);
});
