import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, failsWith } from "./support.ts";

// Made by scripts/record-recurrent.py.
const recorded = JSON.parse(readFileSync(new URL("../fixtures/recurrent.json", import.meta.url), "utf8"));

for (const { kind, options, weights, mask, initialState, outputs, gradients } of recorded.cases) {
  const extras = [mask && "a mask", initialState && "a state"].filter(Boolean);
  test(`${kind} matches Keras with ${JSON.stringify(options)} ${extras.join(" and ")}`, () => {
    const layer = new (kind === "LSTM" ? nn.LSTM : nn.GRU)(2, { ...options, returnState: true });
    const x = tf.tensor(recorded.x);
    layer.call(x);
    layer.variables.forEach((variable, at) => void variable.assign(weights[at]));
    const run = (sequence) =>
      layer.call({ sequence, mask: mask ?? undefined, initialState: initialState ?? undefined });
    const open = tf.function(run, { inputSignature: [{ dtype: "float32", shape: [null, null, 3] }] });
    for (const f of [run, tf.function(run), open]) {
      const tape = new tf.GradientTape();
      tape.watch(x);
      const results = tape.record(() => f(x));
      const squares = tape.record(() => results.map((result) => result.square()));
      assert.deepEqual(
        results.map((result) => result.rank),
        outputs.map((output) => tf.tensor(output).rank),
      );
      assertClose(
        results.map((result) => result.toArray()),
        outputs,
      );
      assertClose(
        tape.gradient(squares, [x, ...layer.variables]).map((gradient) => gradient.toArray()),
        gradients,
      );
    }
  });
}

test("an LSTM starts with a forget bias of one, and learns in a traced step", () => {
  tf.random.setSeed(1);
  const model = new nn.Sequential([new nn.LSTM(2), new nn.Dense(1)]);
  const x = tf.random.normal([16, 4, 1]);
  model.call(x);
  assert.deepEqual(model.namedVariables["layers/0/bias"].toArray(), [0, 0, 1, 1, 0, 0, 0, 0]);
  const step = tf.function(() => {
    const [loss, gradients] = tf.valueAndGrad(() =>
      model
        .call(x)
        .sub(x.mean({ axis: 1 }))
        .square()
        .mean(),
    )(model.variables);
    model.variables.forEach((variable, at) => void variable.assignSub(gradients[at].mul(0.5)));
    return loss;
  });
  const losses = Array.from({ length: 100 }, () => step().item());
  assert.ok(losses[99] < losses[0] / 10, `${losses[0]} fell only to ${losses[99]}`);
});

test("recurrent layers name what does not fit", () => {
  const [layer, sequence] = [new nn.GRU(2), tf.ones([1, 4, 3])];
  const refuses = (message, input) => failsWith("INVALID_ARGUMENT", message, () => layer.call(input));
  refuses(/mask must be bool \[1, 4\], but is bool \[1, 1\]/, { sequence, mask: [[true]] });
  refuses(/initialState\[0\] must be float32 \[1, 2\]/, { sequence, initialState: [[1, 2]] });
  refuses(/last size is 5, but it was 3/, tf.ones([1, 4, 5]));
  refuses(/rank 3/, tf.ones([4, 3]));
  assert.deepEqual(layer.call(tf.ones([1, 0, 3])).toArray(), [[0, 0]]);
});
