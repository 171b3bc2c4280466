import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertRecorded } from "./keras-support.ts";
import { assertCaseAgrees, assignRecorded, recorded } from "./sequence-support.ts";
import { flat, refuses } from "./support.ts";

const KINDS = { SimpleRNN: nn.SimpleRNN, LSTM: nn.LSTM, GRU: nn.GRU };

for (const [at, { kind, options, mask, bothWays, backward, ...answers }] of recorded.recurrent.entries()) {
  const name = bothWays ? `Bidirectional ${JSON.stringify(bothWays)} of ${kind}` : kind;
  test(`${name} matches Keras with ${JSON.stringify(options)}${mask ? " and a mask" : ""}`, () => {
    const forward = new KINDS[kind](2, options);
    const backwardLayer = backward ? new KINDS[backward[0]](2, backward[1]) : undefined;
    const layer = bothWays ? new nn.Bidirectional(forward, { ...bothWays, backwardLayer }) : forward;
    assertCaseAgrees(at, answers, layer, (sequence, ...state) =>
      layer.call({ sequence, mask: mask ?? undefined, initialState: state.length > 0 ? state : undefined }),
    );
  });
}

for (const { kind, options, weights, outputs } of recorded.dropout) {
  test(`${kind} with ${JSON.stringify(options)} can give just the outputs that Keras can`, () => {
    tf.random.setSeed(1);
    const [layer, x] = [new KINDS[kind](1, options), tf.ones([4096, 3, 1])];
    layer.call(x);
    assignRecorded(layer, weights);
    assert.equal(new Set(flat(layer.call(x))).size, 1);
    const found = [...new Set(flat(layer.call(x, { training: true })))];
    const missingFrom = (values, list) => values.filter((a) => !list.some((b) => Math.abs(a - b) < 3e-6));
    assert.deepEqual([missingFrom(found, outputs), missingFrom(outputs, found)], [[], []]);
  });
}

test("both directions have Keras's penalties, and variables of their own", () => {
  const { l1, l2 } = nn.regularizers;
  const options = { kernelRegularizer: l2(0.1), biasRegularizer: l1(0.2), recurrentRegularizer: l2(0.3) };
  const [layer, x] = [new nn.Bidirectional(new nn.GRU(1, options)), tf.ones([1, 2, 2])];
  layer.call(x);
  assignRecorded(layer, recorded.recurrentPenalty.weights);
  assertRecorded(layer.callWithPenalty(x).penalty, recorded.recurrentPenalty.penalty);
  const pathsIn = (name) => ["kernel", "recurrentKernel", "bias"].map((part) => `${name}/${part}`);
  assert.deepEqual(Object.keys(layer.namedVariables), ["forwardLayer", "backwardLayer"].flatMap(pathsIn));
});

test("Bidirectional refuses layers that make no pair", () => {
  const pair = (backwardLayer, mergeMode) => () => new nn.Bidirectional(new nn.GRU(2), { backwardLayer, mergeMode });
  refuses(pair(new nn.GRU(2)), /must have goBackwards/);
  refuses(pair(new nn.GRU(2, { goBackwards: true, returnState: true })), /agree in returnState/);
  refuses(pair(new nn.GRU(1, { goBackwards: true }), "sum"), /have 2 and 1/);
  refuses(() => new nn.Bidirectional(new nn.Dense(2)), /must be a SimpleRNN/);
  refuses(() => new nn.Bidirectional(new (class Own extends nn.GRU {})(2)), /cannot copy a Own/);
  const inputs = { sequence: tf.ones([1, 1, 1]), initialState: [[[0, 0]]] };
  refuses(() => new nn.Bidirectional(new nn.GRU(2)).call(inputs), /array of 2 tensors/);
});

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
  const refusesInput = (message, input) => refuses(() => layer.call(input), message);
  refusesInput(/mask must be bool \[1, 4\], but is bool \[1, 1\]/, { sequence, mask: [[true]] });
  refusesInput(/initialState\[0\] must be float32 \[1, 2\]/, { sequence, initialState: [[1, 2]] });
  refusesInput(/last size is 5, but it was 3/, tf.ones([1, 4, 5]));
  refusesInput(/rank 3/, tf.ones([4, 3]));
  assert.deepEqual(layer.call(tf.ones([1, 0, 3])).toArray(), [[0, 0]]);
});
