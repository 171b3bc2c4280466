// What people write out of habit from Python or TensorFlow.js, and would otherwise get a wrong value for.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";

const x = tf.tensor([1, 2, 3, 4], { shape: [2, 2] });

const MISTAKES = [
  [() => x.sum() < 0.1, /a tensor is not a number.*x\.item\(\)/],
  [() => tf.variable(1) * 2, /a tensor is not a number/],
  [() => JSON.stringify({ scores: x }), /cannot be written as JSON.*toArray/],
  [() => new tf.Tensor([1, 2]), /tf\.tensor\(values\)/],
  [() => new tf.Variable(x), /tf\.variable\(initial\)/],
  [() => tf.tensor(x), /tensor: it is a tensor or a variable already/],
  [() => tf.tensor([x, x]), /use tf\.stack/],
  [() => tf.tensor(x.data()), /tensor: .* a promise \(is an await missing/],
  [() => tf.function(tf.relu)(x.data()), /is an await missing/],
  [() => tf.relu(undefined), /Relu: expected a tensor or float32 values, but got undefined/],
  [() => x.reshape(-1, 2), /reshape: it takes no further argument, but got 2. Sizes and axes go in one array/],
  [() => tf.add(x, x, x), /add: it takes no further argument/],
  [() => x.sum(1), /Sum: expected an options object/],
  [() => x.sum(undefined, true), /sum: it takes no further argument, but got true/],
  [() => x.transpose(1, 0), /transpose: it takes no further argument/],
  [() => tf.matMul(x, x, true), /matMul: expected an options object/],
  [() => tf.softmax(x, 0), /Softmax: expected an options object/],
  [() => tf.round(x, 2), /Round: it takes no further argument/],
  [() => tf.topK(x, 1, false), /topK: it takes no further argument/],
  [() => [x].map(tf.topK), /topK: it takes no further argument/],
  [
    () =>
      tf.pad(
        x,
        [
          [1, 1],
          [1, 1],
        ],
        { mode: "REFLECT", constantValues: 1 },
      ),
    /constantValues is of no use/,
  ],
  [() => tf.relu(x, { maxValue: 6 }), /Relu: it has no options, but got \{ maxValue \}/],
  [() => tf.concat([x, x], tf.tensor(1)), /concat: expected an options object such as \{ axis \}/],
  [() => tf.withRunOptions(AbortSignal.abort(), () => x), /expected an options object.*AbortSignal/],
  [() => new nn.Dropout(0.5).call(x, { training: "false" }), /training must be true or false, but is "false"/],
  [() => nn.losses.softmaxCrossEntropy(x, x, { fromLogits: false }), /unknown option "fromLogits"/],
  [() => nn.initializers.heNormal({ seed: 1 }), /heNormal: it has no options/],
  [() => new nn.Dense(1, { kernelInitializer: nn.initializers.heNormal }).call(x), /pass heNormal\(\)/],
  [() => new nn.Dense({ units: 3 }), /units must be an integer from 1 up, but is the object \{ units \}/],
  [() => new nn.Sequential([nn.Flatten]), /Sequential: Flatten is a class.*new Flatten/],
  [() => new (class Empty extends nn.Layer {})().call(x), /Empty: a layer needs a method forward/],
  [() => new (class Empty extends nn.Optimizer {})([], { learningRate: 1 }), /Empty: an optimizer needs a method rule/],
  [() => x.cast("float"), /cast: "float" is not a dtype. The dtypes are float32/],
  [
    () => tf.function((y) => tf.zeros(y.shape), { inputSignature: [{ dtype: "float32", shape: [null, 2] }] })(x),
    /\[null, 2\].*tf\.shape\(x\)/,
  ],
];

test("each habitual mistake is refused, with what to write instead", () => {
  for (const [mistake, message] of MISTAKES) assert.throws(mistake, { code: "INVALID_ARGUMENT", message });
});

test("their harmless neighbours work", () => {
  assert.equal(`${x.sum()}`, "Tensor float32 [] 10");
  assert.deepEqual([x].map(tf.negative)[0].sum().item(), -10);
  assert.deepEqual([x, x].map(tf.abs)[1].toArray(), x.toArray());
  assert.equal([x, x, x].reduce(tf.add).sum().item(), 30);
  assert.deepEqual(tf.ones([4, 2]).softmax({ axis: 0 }).slice(0).toArray(), [0.25, 0.25]);
  assert.equal(tf.variable(x).rank, 2);
  assert.equal(nn.schedules.linearDecay(1, 4)(1).item(), 0.75);
  assert.equal(nn.schedules.linearDecay(1, 4)(new nn.SGD().iterations).item(), 1);
});

test("a signature refuses run options, and says where they go", async () => {
  const serving_default = tf.function(tf.relu, { inputSignature: [{ name: "x", dtype: "float32" }] });
  await tf.saveSavedModel("ram://relu", { signatures: { serving_default } });
  const { signatures } = await tf.loadSavedModel("ram://relu");
  await assert.rejects(signatures.serving_default.callAsync({ x }, { signal: AbortSignal.abort() }), {
    code: "INVALID_ARGUMENT",
    message: /tf\.withRunOptions/,
  });
});

test("a restore into a misnamed model that was never called is refused", async () => {
  await tf.saveCheckpoint("ram://run", { model: { w: tf.variable(1) } }, { metadata: 7 });
  await assert.rejects(tf.restoreCheckpoint("ram://run", { net: new nn.Dense(1) }), {
    code: "FAILED_PRECONDITION",
    message: /nothing was given to hold "model\/w/,
  });
  assert.equal((await tf.restoreCheckpoint("ram://run", {})).metadata, 7);
});

test("a property that cannot change refuses to be assigned", () => {
  const array = new tf.TensorArray("float32");
  const holders = [
    [x, "dtype"],
    [tf.variable(x), "dtype"],
    [tf.variable(x), "name"],
    [array, "dtype"],
    [array.unstack(x), "dtype"],
    [new tf.Session(new tf.Graph()), "graph"],
    [new tf.TracingContext("f"), "engine"],
    [tf.function(tf.relu).toGraphFunction([x]), "name"],
  ];
  for (const [holder, name] of holders) assert.throws(() => Object.assign(holder, { [name]: "other" }), TypeError);
});

test("a TensorArray keeps to its elementShape when it is filled at once", () => {
  const array = new tf.TensorArray("float32", { elementShape: [3] });
  assert.throws(() => array.unstack(x), { code: "INVALID_ARGUMENT" });
  assert.throws(() => array.split(tf.ones([4]), [2, 2]), { code: "INVALID_ARGUMENT" });
  assert.deepEqual(array.split(tf.ones([6]), [3, 3]).stack().shape, [2, 3]);
  assert.deepEqual(array.unstack(tf.ones([2, 3])).stack().shape, [2, 3]);
});

test("a custom gradient does not drop that of a tensor which its function closes over", () => {
  const scaled = (y, gain) => tf.customGradient((z) => ({ value: z.mul(gain), gradient: (dy) => dy.mul(gain) }))(y);
  const [two, three] = [tf.tensor(2), tf.tensor(3)];
  for (const wrap of [(f) => f, (f) => tf.function(f)]) {
    assert.equal(tf.grad(wrap(scaled))(two, three).item(), 3);
    assert.throws(() => tf.grad(wrap((gain) => scaled(two, gain)))(three), /closes over/);
    assert.equal(
      tf
        .grad(wrap((gain) => scaled(gain, tf.stopGradient(gain))))(three)
        .item(),
      3,
    );
  }
});
