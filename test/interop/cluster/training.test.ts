// Training on real TensorFlow servers gives the weights that it gives here.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { programsThatNeed } from "../../product/docs/pages.ts";
import { runProgram } from "../../product/docs/project.ts";
import { enterLoopbackNamespace } from "./namespace.ts";
import { PATIENCE_MS } from "./peer.ts";
import { assertClose, CLUSTER, computedOn, fullName, useWorkers, valuesOf, W0, W1 } from "./workers.ts";

enterLoopbackNamespace();
useWorkers();

const patient = { timeout: PATIENCE_MS };

describe("a model on one worker", patient, () => {
  tf.random.setSeed(1);
  const x = tf.random.normal([96, 6, 6, 2]);
  const y = x.mean({ axis: [1, 2] }).argMax({ axis: 1 });

  function modelOn(device) {
    tf.random.setSeed(2);
    return tf.withDevice(device, () => {
      const convolution = new nn.Conv2D(4, 3, { activation: "tanh" });
      const model = new nn.Sequential([convolution, new nn.BatchNorm(), new nn.Flatten(), new nn.Dense(2)]);
      model.call(x);
      return { model, optimizer: new nn.Adam({ learningRate: 0.01 }) };
    });
  }

  async function assertSameWeights(remote, local) {
    for (const [at, variable] of remote.model.variables.entries()) {
      assert.equal(variable.device, fullName(W1));
      await assertClose(variable, local.model.variables[at], 1e-3);
    }
  }

  test("fit trains a model whose variables are on one worker to the weights that it gets here", async () => {
    const [remote, local] = [modelOn(W1), modelOn(null)];
    const train = ({ model, optimizer }) =>
      nn.fit(
        model,
        { x, y },
        { loss: nn.losses.sparseSoftmaxCrossEntropy, optimizer, epochs: 4, seed: 3, progress: false },
      );
    const [history] = [await train(remote), await train(local)];
    assert.ok(history[3].scores.loss < 0.7 * history[0].scores.loss);
    await assertSameWeights(remote, local);
  });

  test("steps that are not compiled may compute on another worker", async () => {
    const [remote, local] = [modelOn(W1), modelOn(null)];
    const step = ({ model, optimizer }) =>
      optimizer.minimize(() => nn.losses.sparseSoftmaxCrossEntropy(y, model.call(x, { training: true })), model);
    for (let count = 0; count < 2; count++)
      await assertClose(
        tf.withDevice(W0, () => step(remote)),
        step(local),
        1e-3,
      );
    await assertSameWeights(remote, local);
  });
});

describe("a parallel device over both workers", patient, () => {
  function parallelOver(t, components) {
    const group = new tf.ParallelDevice(components);
    t.after(() => group.dispose());
    return group;
  }
  const partsOf = (group, x) => Promise.all(group.unpack(x).map(valuesOf));

  test("ops and collectives run on each", async (t) => {
    const group = parallelOver(t, [W0, W1]);
    const x = group.pack([tf.tensor([1, 5]), computedOn(W0, [2, 3])]);
    const doubled = group.run(() => x.mul(2));
    const reduced = group.run(() => group.allReduce(doubled, { reduction: "mean" }));
    assert.deepEqual(
      group.unpack(reduced).map(({ device }) => device),
      [fullName(W0), fullName(W1)],
    );
    assert.deepEqual(await partsOf(group, doubled), [
      [2, 10],
      [4, 6],
    ]);
    assert.deepEqual(await partsOf(group, reduced), [
      [3, 8],
      [3, 8],
    ]);
    assert.deepEqual(
      await partsOf(
        group,
        group.run(() => group.allGather(x)),
      ),
      [
        [1, 5, 2, 3],
        [1, 5, 2, 3],
      ],
    );
  });

  test("a compiled step on half a batch each gives the weights of one device on the whole", async (t) => {
    const group = parallelOver(t, [W0, W1]);
    const [x, start] = [tf.random.normal([8, 3]), tf.random.normal([3, 2])];
    const stepWith = (combine) => {
      const variables = [tf.variable(start), tf.variable([1, -1])];
      const step = tf.function((batch) => {
        const tape = new tf.GradientTape();
        const loss = tape.record(() => tf.matMul(batch, variables[0]).add(variables[1]).square().mean());
        for (const [at, gradient] of tape.gradient(loss, variables).entries()) {
          variables[at].assignSub(combine(gradient).mul(0.1));
        }
        return loss;
      });
      return { variables, step };
    };
    const whole = stepWith((gradient) => gradient);
    const spread = group.run(() => stepWith((gradient) => group.allReduce(gradient, { reduction: "mean" })));
    const halves = group.pack(tf.split(x, 2));
    group.run(() => spread.step(halves));
    await group.run(() => spread.step.callAsync(halves));
    for (const _ of [0, 1]) whole.step(x);
    for (const [at, variable] of spread.variables.entries()) {
      for (const copy of group.unpack(variable)) await assertClose(copy, whole.variables[at]);
    }
  });

  test("a component that fails before a collective fails the other, and later calls work", async (t) => {
    const group = parallelOver(t, [W0, W1]);
    const pick = tf.function((index) => group.allReduce(tf.gather(tf.tensor([1, 2, 3]), index)));
    const pickEach = (...indices) => {
      const packed = group.pack(indices.map((index) => tf.tensor([index], { dtype: "int32" })));
      return group.run(() => pick.callAsync(packed));
    };
    await assert.rejects(pickEach(7, 0), { code: "INVALID_ARGUMENT", message: /task:0.*= 7/s });
    assert.deepEqual(await partsOf(group, await pickEach(2, 0)), [[4], [4]]);
  });

  test("it may have a local component too, but not for a collective", async (t) => {
    const group = parallelOver(t, ["CPU:0", W1]);
    const x = group.pack([1, 2]);
    assert.deepEqual(
      await partsOf(
        group,
        group.run(() => x.square()),
      ),
      [[1], [4]],
    );
    assert.throws(() => group.run(() => group.allReduce(x)), { code: "INVALID_ARGUMENT", message: /local.*remote/ });
  });

  test("a collective within a loop is refused, since the servers would wait for ever", (t) => {
    const group = parallelOver(t, [W0, W1]);
    const looping = tf.function(
      (x) =>
        tf.whileLoop(
          (sum) => sum.less(9),
          (sum) => [group.allReduce(sum)],
          [x],
        )[0],
    );
    const x = group.pack([1, 2]);
    assert.throws(() => group.run(() => looping(x)), { code: "UNIMPLEMENTED" });
  });
});

test("the manual's sample runs, given these workers' addresses", patient, async (t) => {
  for (const program of programsThatNeed("cluster")) {
    const code = program.code.replace(/worker: \[.*?\]/, `worker: ${JSON.stringify(CLUSTER.worker)}`);
    await runProgram(t, { ...program, code });
  }
});
