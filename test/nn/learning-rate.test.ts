import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { scratchFolder } from "../io/support.ts";
import { refuses } from "./support.ts";

/** A step whose gradient is 1, and which gives the rate that it took. */
function stepper(optimizer, { wrap = tf.function, dtype = "float32" } = {}) {
  const w = tf.variable(0, { dtype });
  const step = wrap(() => optimizer.minimize(() => w.read(), [w]));
  return () => {
    w.assign(0);
    step();
    return -w.item();
  };
}

test("an assigned number or schedule changes the next step, however that was traced", () => {
  const nested = (body) => {
    const inner = tf.function(body);
    return tf.function(() => inner());
  };
  for (const wrap of [(body) => body, tf.function, nested]) {
    for (const learningRate of [1, () => tf.tensor(1), tf.variable(1)]) {
      const optimizer = new nn.SGD({ learningRate });
      const step = stepper(optimizer, { wrap });
      const rates = [0.5, 0.25, (count) => count.mul(2), tf.tensor(3), 0].map((rate) => {
        const before = step();
        optimizer.learningRate = rate;
        return before;
      });
      assert.deepEqual([...rates, step() + 0], [1, 0.5, 0.25, 6, 3, 0]);
    }
  }
});

test("a rate that changes in every step is traced once more, and keeps its precision", () => {
  let traces = 0;
  const counting = (body) =>
    tf.function(() => {
      traces++;
      return body();
    });
  const optimizer = new nn.SGD({ learningRate: 0.1 });
  const step = stepper(optimizer, { wrap: counting, dtype: "float64" });
  for (let count = 0; count < 5; count++) {
    assert.equal(step(), optimizer.learningRate);
    optimizer.learningRate *= 0.3;
  }
  assert.equal(traces, 2);
  assert.deepEqual(Object.keys(optimizer.namedVariables), ["iterations"]);
});

test("an assignment that could not take effect is refused", () => {
  const optimizer = new nn.Adam();
  const assigning = (name, value) => () => Object.assign(optimizer, { [name]: value });
  for (const rate of [-1, NaN, "0.1", undefined]) refuses(assigning("learningRate", rate), /a number from 0 up/);
  refuses(assigning("learningRate", tf.variable(1)), /only if the constructor is given it/);
  refuses(
    tf.function(assigning("learningRate", 1)),
    /assigned once, while the function is traced/,
    "FAILED_PRECONDITION",
  );
  for (const name of ["beta1", "epsilon", "weightDecay", "clipNorm", "iterations", "lr", "learning_rate"]) {
    refuses(assigning(name, 0.5), new RegExp(`Adam: ${name} cannot be assigned to`));
  }
  refuses(() => Object.assign(new nn.SGD(), { momentum: 0.9 }), /momentum cannot be assigned to/);
  assert.deepEqual([optimizer.learningRate, optimizer.beta1], [0.001, 0.9]);
});

/** Each epoch is one step whose gradient is 1, so the result is the sum of the rates. */
async function sumOfRates(learningRate, change, options, prepare = (_) => {}) {
  const [w, optimizer] = [tf.variable([0]), new nn.SGD({ learningRate })];
  const model = new nn.Sequential([(x) => x.mul(w)]);
  const onEpoch = ({ position }) => change(optimizer, position.epoch);
  const loss = (_, output) => output;
  prepare(optimizer);
  await nn.fit(model, { x: tf.ones([1]), y: tf.ones([1]) }, { loss, optimizer, onEpoch, ...options });
  return -w.item();
}

const halve = (optimizer) => {
  optimizer.learningRate /= 2;
};

test("a callback's rate takes effect in fit, and outlasts a resume unless the program has another", async (t) => {
  assert.equal(await sumOfRates(8, halve, { epochs: 3 }), 8 + 4 + 2);
  const checkpoint = { folder: scratchFolder(t) };
  for (const epochs of [1, 2]) await sumOfRates(8, halve, { epochs, checkpoint });
  assert.equal(await sumOfRates(8, halve, { epochs: 3, checkpoint }), 8 + 4 + 2);
  assert.equal(await sumOfRates(0.5, halve, { epochs: 4, checkpoint }), 14 + 0.5);
  assert.equal(await sumOfRates(0.5, halve, { epochs: 5, checkpoint }), 14.5 + 0.25);
  const keys = Object.keys(await tf.readCheckpoint(checkpoint.folder));
  assert.deepEqual(
    keys.filter((key) => key.startsWith("optimizer")),
    ["optimizer/iterations/.ATTRIBUTES/VARIABLE_VALUE"],
  );
});

test("a resume does not lose a schedule that a callback assigned", async (t) => {
  const later = nn.schedules.linearDecay(4, 4);
  const change = (optimizer) => Object.assign(optimizer, { learningRate: later });
  for (const first of [8, nn.schedules.linearDecay(8, 4), tf.variable(8)]) {
    const checkpoint = { folder: scratchFolder(t) };
    assert.equal(await sumOfRates(first, change, { epochs: 2, checkpoint }), 8 + 3);
    assert.equal(await sumOfRates(first, change, { epochs: 2, checkpoint }), 8 + 3);
    await assert.rejects(sumOfRates(first, change, { epochs: 3, checkpoint }), {
      code: "FAILED_PRECONDITION",
      message: /a callback had assigned a schedule/,
    });
    assert.equal(await sumOfRates(first, change, { epochs: 3, checkpoint }, change), 8 + 3 + 2);
  }
});
