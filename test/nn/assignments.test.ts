// What a user assigns to a layer or a variable, or passes to a call, takes effect or is refused.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { refuses } from "./support.ts";

const x = tf.tensor([
  [1, 2],
  [-3, 0.5],
]);
const valuesOf = (module) => module.variables.map((variable) => variable.toArray());
const trainOnce = (model) => new nn.SGD().minimize(() => model.call(x, { training: true }).exp().sum(), model);

for (const isCalledFirst of [false, true]) {
  test(`a layer that is frozen ${isCalledFirst ? "after" : "before"} its first call stays as it is until thawed`, () => {
    const [hidden, gain] = [new nn.BatchNorm(), tf.variable(2)];
    hidden.call(x);
    const base = new nn.Sequential([new nn.Dense(2), new nn.BatchNorm(), (h) => hidden.call(h).mul(gain)]);
    const model = new nn.Sequential([base, new nn.Dense(1)]);
    if (isCalledFirst) model.call(x);
    base.trainable = false;
    assert.deepEqual(base.call(x, { training: true }).toArray(), base.call(x).toArray());
    const before = valuesOf(base);
    trainOnce(model);
    assert.deepEqual(valuesOf(base), before);
    assert.deepEqual(hidden.movingMean.toArray(), [0, 0]);
    assert.deepEqual([base.layers[0].trainable, gain.trainable, model.trainableVariables.length], [false, false, 2]);

    base.trainable = true;
    assert.deepEqual([base.variables.length, base.trainableVariables.length], [11, 7]);
    trainOnce(model);
    assert.notEqual(gain.item(), 2);
    assert.notDeepEqual(hidden.movingVariance.toArray(), [1, 1]);
  });
}

test("the last assignment to trainable wins, also over variables that are made later", () => {
  class Frozen extends nn.Dense {
    trainable = false;
  }
  const model = new nn.Sequential([new nn.Dense(2), new nn.MultiHeadAttention(1, 2), new nn.Dense(1)]);
  model.trainable = false;
  model.layers[2].trainable = true;
  const whole = new nn.Sequential([model, new Frozen(1)]);
  whole.call(x.expandDims(0));
  assert.deepEqual(whole.trainableVariables, model.layers[2].variables);
});

test("a tape follows variable.trainable", () => {
  const w = tf.variable(3);
  const gradient = () => {
    const tape = new tf.GradientTape();
    const square = tape.record(() => w.square());
    return tape.gradient(square, w)?.item();
  };
  w.trainable = false;
  assert.equal(gradient(), undefined);
  w.trainable = true;
  assert.equal(gradient(), 6);
  refuses(() => Object.assign(w, { trainable: 0 }), /must be true or false/);
  refuses(() => Object.assign(tf.variable(1, { dtype: "int32" }), { trainable: true }), /no gradient/);
});

test("a second fit follows trainable", async () => {
  const model = new nn.Sequential([new nn.Dense(2), new nn.Dense(2)]);
  const options = { loss: nn.losses.meanSquaredError, optimizer: new nn.Adam(), progress: false };
  const [first] = model.layers;
  first.call(x);
  for (const trainable of [false, true, false]) {
    const before = JSON.stringify(valuesOf(first));
    first.trainable = trainable;
    await nn.fit(model, { x, y: x }, options);
    assert.equal(JSON.stringify(valuesOf(first)) !== before, trainable);
  }
});

test("inner calls inherit training, unless they say otherwise", () => {
  const [dropout, ones] = [new nn.Dropout(0.5), tf.ones([200])];
  const drops = (stage, options) => new nn.Sequential([stage]).call(ones, options).min().item() === 0;
  assert.ok(drops((h) => dropout.call(h), { training: true }));
  assert.ok(!drops((h) => dropout.call(h)));
  assert.ok(!drops((h) => dropout.call(h, { training: false }), { training: true }));
  assert.equal(dropout.call(ones).min().item(), 1);
});

test("the settings of built-in layers cannot be changed, and their variables can be shared", () => {
  for (const [layer, names] of [
    [new nn.Dense(2), "units activation useBias"],
    [new nn.Conv2D(2, 3), "filters kernelSize strides padding groups"],
    [new nn.DepthwiseConv2D(3), "depthMultiplier dilations"],
    [new nn.Conv2DTranspose(2, 3), "filters kernelSize outputPadding"],
    [new nn.SeparableConv1D(2, 3), "filters kernelSize depthMultiplier pointwiseRegularizer"],
    [new nn.UpSampling(), "size interpolation"],
    [new nn.Cropping(1), "cropping"],
    [new nn.GlobalMaxPooling(), "keepDims"],
    [new nn.GroupNorm(), "groups axis"],
    [new nn.PReLU(), "sharedAxes"],
    [new nn.BatchNorm(), "momentum epsilon scale"],
    [new nn.MaxPooling(), "size strides"],
    [new nn.Embedding(2, 2), "count size"],
    [new nn.MultiHeadAttention(1, 2), "heads causal dropout"],
    [new nn.LSTM(2), "units activation returnSequences unitForgetBias"],
    [new nn.GRU(2), "resetAfter"],
    [new nn.Sequential([]), "layers"],
  ]) {
    for (const name of names.split(" ")) refuses(() => Object.assign(layer, { [name]: 7 }), /cannot be changed/);
  }
  refuses(() => new nn.Sequential([]).layers.push(new nn.Flatten()), /layers cannot be changed/);
  refuses(() => new nn.Sequential([], { trainable: false }), /no options/);
  refuses(() => new nn.Flatten({ axis: 2 }), /no options/);
  refuses(() => Object.assign(new nn.Dropout(0), { rate: 1 }), /rate must be a number from 0 up and below 1/);
  const dense = new nn.Dense(2, { useBias: false });
  refuses(() => Object.assign(dense, { bias: tf.variable([1, 1]) }), /to have no bias/);
  refuses(() => Object.assign(dense, { kernel: x }), /kernel must be a variable/);
  dense.kernel = tf.variable(tf.eye(2));
  assert.deepEqual(dense.call(x).toArray(), x.toArray());
});
