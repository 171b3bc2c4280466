import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, checkGradients, checkUnknownBatch, flat, refuses, sample } from "./support.ts";

const shapesOf = (module) =>
  Object.fromEntries(Object.entries(module.namedVariables).map(([path, { shape }]) => [path, shape]));

test("variables are named by their path, whether they are made eagerly or in a trace", () => {
  class Block extends nn.Layer {
    body = new nn.Sequential([
      new nn.Dense(3, { useBias: false }),
      (x) => x.relu(),
      new nn.BatchNorm({ center: false }),
    ]);
    heads = { main: new nn.Dense(2) };
    again = this.body;
    forward(x, options) {
      return this.heads.main.call(this.body.call(x, options));
    }
  }
  for (const wrap of [(f) => f, tf.function]) {
    const block = new Block();
    assert.deepEqual(block.variables, []);
    wrap((x) => block.call(x))(sample([4, 5]));
    assert.deepEqual(shapesOf(block), {
      "body/layers/0/kernel": [5, 3],
      "body/layers/2/gamma": [3],
      "body/layers/2/movingMean": [3],
      "body/layers/2/movingVariance": [3],
      "heads/main/kernel": [3, 2],
      "heads/main/bias": [2],
    });
    assert.deepEqual(
      block.variables.map(({ name }) => name),
      Object.keys(block.namedVariables),
    );
    assert.equal(block.trainableVariables.length, 4);
  }
});

test("each layer gives its shape, differentiates, and traces with an unknown batch", () => {
  tf.random.setSeed(1);
  for (const [layer, input, output] of [
    [new nn.Dense(4, { activation: "gelu" }), [2, 3, 5], [2, 3, 4]],
    [new nn.Conv1D(4, 3, { padding: [[4, 0]], dilations: 2 }), [2, 6, 3], [2, 6, 4]],
    [
      new nn.Conv2D(4, [3, 2], { strides: 2, padding: "SAME", groups: 2, activation: "silu" }),
      [2, 5, 4, 2],
      [2, 3, 2, 4],
    ],
    [new nn.DepthwiseConv2D(2, { depthMultiplier: 2 }), [2, 3, 3, 3], [2, 2, 2, 6]],
    [new nn.MaxPooling(), [2, 5, 4, 3], [2, 2, 2, 3]],
    [new nn.AveragePooling(3, { strides: 1 }), [2, 5, 3], [2, 3, 3]],
    [new nn.GlobalAveragePooling(), [2, 3, 4, 5], [2, 5]],
    [new nn.Flatten(), [2, 3, 4], [2, 12]],
    [new nn.LayerNorm(), [2, 3, 4], [2, 3, 4]],
    [new nn.BatchNorm(), [2, 3, 4], [2, 3, 4]],
    [new nn.MultiHeadAttention(2, 3, { causal: true }), [2, 4, 5], [2, 4, 5]],
  ]) {
    const apply = (x) => layer.call(x, { training: true });
    assert.deepEqual(apply(sample(input)).shape, output);
    checkGradients(apply, [sample(input)]);
    checkUnknownBatch(apply, [sample(input)]);
  }
});

test("Dense multiplies, adds its bias and activates", () => {
  const { constant } = nn.initializers;
  const dense = new nn.Dense(2, {
    kernelInitializer: constant([1, -1]),
    biasInitializer: constant(0.5),
    activation: "relu",
  });
  assertClose(dense.call(tf.tensor([[1, 2]])), [3.5, 0]);
});

test("BatchNorm learns its statistics only in training", () => {
  const norm = new nn.BatchNorm({ momentum: 0.5, epsilon: 0 });
  const x = tf.tensor([[1], [7]]);
  assertClose(norm.call(x), [1, 7], 1e-6);
  assertClose(norm.call(x, { training: true }), [-1, 1], 1e-6);
  norm.call(tf.tensor([], { shape: [0, 1] }), { training: true });
  const inputSignature = [{ dtype: "float32", shape: [null, 1] }];
  tf.function((batch) => norm.call(batch, { training: true }), { inputSignature })(tf.zeros([0, 1]));
  assert.deepEqual([norm.movingMean.item(), norm.movingVariance.item()], [2, 5]);
  assertClose(norm.call(x), [-1 / Math.sqrt(5), Math.sqrt(5)], 1e-6);
});

test("LayerNorm standardises each row, also of halves whose squares overflow", () => {
  const y = new nn.LayerNorm().call(
    tf.tensor(
      [
        [1000, 3000],
        [5, -5],
      ],
      { dtype: "float16" },
    ),
  );
  assert.equal(y.dtype, "float16");
  assertClose(y, [-1, 1, 1, -1], 1e-3);
});

test("Dropout drops only in training", () => {
  const [layer, x] = [new nn.Sequential([new nn.Dropout(0.5)]), sample([200])];
  assertClose(layer.call(x), x);
  assert.ok(flat(layer.call(x, { training: true })).includes(0));
});

test("Embedding looks rows up and refuses an unknown id", () => {
  const embedding = new nn.Embedding(3, 2, { initializer: nn.initializers.constant([[1], [2], [3]]) });
  assertClose(embedding.call(tf.tensor(Uint8Array.of(2, 0))), [3, 3, 1, 1]);
  refuses(() => embedding.call(tf.tensor(Int32Array.of(3))), /3/);
});

test("attention is a softmax of scaled products in each head, over the keys that the mask allows", () => {
  const attention = new nn.MultiHeadAttention(2, 3, { useBias: false });
  const [query, value] = [sample([1, 2, 4]), sample([1, 3, 5], { salt: 1 })];
  const masked = attention.call({ query, value, mask: tf.tensor([[[true, true, false]]]) });
  const allowed = tf.tensor([value.toArray()[0].slice(0, 2)], { dtype: "float64" });
  const project = (x, { kernel }) => tf.einsum("btf,fhd->bthd", x, kernel.reshape([-1, 2, 3]));
  const scores = tf.einsum("bqhd,bkhd->bhqk", project(query, attention.query), project(allowed, attention.key));
  const weights = scores.div(Math.sqrt(3)).softmax();
  const output = attention.output.kernel.reshape([2, 3, 4]);
  assertClose(masked, tf.einsum("bhqk,bkhd,hdf->bqf", weights, project(allowed, attention.value), output));
});

test("causal attention ignores later positions", () => {
  const attention = new nn.MultiHeadAttention(1, 2, { causal: true });
  const firstOf = (sequence) => attention.call(tf.tensor([sequence])).toArray()[0][0];
  assertClose(
    firstOf([
      [1, 2],
      [3, 4],
    ]),
    firstOf([
      [1, 2],
      [-9, 0],
    ]),
    1e-6,
  );
});

test("initializers have the variance that they promise, and follow the seed", () => {
  const { glorotUniform, glorotNormal, heNormal, heUniform, normal, orthogonal } = nn.initializers;
  for (const [initializer, variance] of [
    [glorotUniform(), 2 / (4 * 150)],
    [glorotNormal(), 2 / (4 * 150)],
    [heUniform(), 2 / (4 * 50)],
    [heNormal(), 2 / (4 * 50)],
    [normal(3), 9],
  ]) {
    const draw = () => {
      tf.random.setSeed(7);
      return initializer([2, 2, 50, 100], "float32");
    };
    assertClose(draw().square().mean().div(variance), 1, 0.02);
    assertClose(draw(), draw(), 0);
  }
  const wide = orthogonal(2)([2, 5], "float32");
  assertClose(wide.matMul(wide, { transposeB: true }), [4, 0, 0, 4], 1e-5);
});

test("errors name the layer and the values", () => {
  const model = new nn.Sequential([new nn.Flatten(), new nn.Dense(2)]);
  model.call(sample([1, 3]));
  refuses(() => model.call(sample([1, 4])), /Sequential: layers\/1: the input's last size is 4, but it was 3/);
  refuses(() => model.call(sample([1, 3]), { train: true }), /unknown option "train"/);
  refuses(() => new nn.Dense(2).call(tf.tensor([[1]], { dtype: "uint8" })), /Dense: the input must be floats/);
  refuses(() => new nn.Conv2D(2, 3).call(sample([1, 4, 4])), /Conv2D: the input must have rank 4/);
  refuses(() => new nn.Dense({ units: 2 }), /Dense: units must be an integer from 1 up/);
  refuses(() => new nn.Dense(2, { activation: "rule" }), /activation must be a function or one of/);
  refuses(() => new nn.Sequential([nn.Flatten, 1]), /array of layers/);
});

test("the first call of many layers walks the model to name and to sort their variables, and later calls do not", () => {
  const model = new nn.Sequential(Array.from({ length: 20 }, () => new nn.Dense(2)));
  let walks = 0;
  Object.defineProperty(model, "counted", { enumerable: true, get: () => ++walks });
  for (let calls = 0; calls < 3; calls++) model.call(tf.ones([1, 2]));
  assert.equal(walks, 2);
  assert.equal(model.variables.at(-1).name, "layers/19/bias");
});

test("a layer that an initializer calls is named by, and inherits from, the call around it", () => {
  class Primed extends nn.Layer {
    probe = new nn.Sequential([new nn.Dense(64, { kernelInitializer: nn.initializers.ones() }), new nn.Dropout(0.5)]);
    forward(x) {
      this.offset ??= this.newVariable("offset", [1, 64], () => this.probe.call(x));
      return x.add(this.offset);
    }
  }
  const layer = new Primed();
  layer.call(tf.ones([1, 1]), { training: true });
  assert.equal(layer.probe.layers[0].kernel.name, "probe/layers/0/kernel");
  assert.deepEqual(new Set(flat(layer.offset)), new Set([0, 2]));
});

test("a layer's regularisers count in the penalty, and that of its result is for one example", () => {
  const { constant } = nn.initializers;
  const { l1, l2 } = nn.regularizers;
  const model = new nn.Sequential([
    new nn.Embedding(3, 2, { initializer: constant(1), regularizer: l1(1) }),
    new nn.Dense(1, {
      kernelInitializer: constant(2),
      biasInitializer: constant(-1),
      kernelRegularizer: l2(10),
      biasRegularizer: l1(100),
      activityRegularizer: l2(1000),
    }),
  ]);
  const inputSignature = [{ dtype: "int32", shape: [null] }];
  const penaltyOf = tf.function((ids) => model.callWithPenalty(ids).penalty, { inputSignature });
  assert.equal(penaltyOf(tf.tensor(Int32Array.of(0, 1, 2, 2))).item(), 6 + 80 + 100 + 9000);
  assert.equal(penaltyOf(tf.tensor(Int32Array.of())).item(), 6 + 80 + 100);
  refuses(() => new nn.Dense(1, { useBias: false, biasRegularizer: l1() }), /biasRegularizer, but useBias is false/);
});

test("a window, a margin or an axis that cannot work is refused with its values", () => {
  const image = sample([1, 2, 3, 4]);
  const same = { strides: 2, padding: "SAME" };
  for (const [run, message] of [
    [() => new nn.Conv2D(2, 3, { padding: "CAUSAL" }), /Conv2D: CAUSAL padding is for one axis only/],
    [() => new nn.Conv2D(2, 3, { padding: "same" }), /padding must be one of VALID, SAME/],
    [() => new nn.Conv3D(2, [3, 3]), /Conv3D: kernelSize must be a number or 3 of them/],
    [() => new nn.Conv1D(3, 3, { groups: 2 }), /3 filters do not divide among 2 groups/],
    [() => new nn.Conv2DTranspose(2, 3, { outputPadding: 1 }), /outputPadding \[1, 1\] must be below strides \[1, 1\]/],
    [() => new nn.Conv1DTranspose(2, 4, { ...same, outputPadding: 0 }), /cannot be 0 where the window spans an even/],
    [() => new nn.SeparableConv2D(2, 3, { kernelInitializer: nn.initializers.ones() }), /unknown option/],
    [() => new nn.UpSampling([2, 2, 2]).call(image), /UpSampling: size must be a number or 2 of them/],
    [() => new nn.UpSampling(2, { interpolation: "bilinear" }).call(sample([1, 2, 3])), /must have rank 4/],
    [() => new nn.ZeroPadding([[1, -1]]), /ZeroPadding: padding must be an integer from 0 up/],
    [() => new nn.Cropping(1).call(image), /cropping \[1, 1\] leaves nothing of axis 1 of the input \[1, 2, 3, 4\]/],
    [() => new nn.GroupNorm().call(image), /4 channels do not divide among 32 groups/],
    [() => new nn.GroupNorm(1, { axis: 0 }).call(image), /axis names the batch/],
    [() => new nn.LayerNorm({ axis: [3, -1] }).call(image), /axis \[3, -1\] names an axis .* twice/],
    [() => new nn.BatchNorm({ scale: false, gammaRegularizer: nn.regularizers.l2() }), /but scale is false/],
    [() => new nn.PReLU({ sharedAxes: 0 }).call(image), /sharedAxes names the batch/],
  ]) {
    refuses(run, message);
  }
});

test("variables are never broadcast over an input that they were not made for", () => {
  for (const layer of [new nn.PReLU(), new nn.RMSNorm(), new nn.BatchNorm({ scale: false, center: false })]) {
    layer.call(tf.ones([2, 1]));
    refuses(() => layer.call(tf.ones([2, 3])), /this input needs \w+ to have shape \[3\], but it has \[1\]/);
  }
  const inputSignature = [{ dtype: "float32", shape: [null, null, 2] }];
  const traced = tf.function((x) => new nn.PReLU().call(x), { inputSignature });
  refuses(() => traced(tf.ones([1, 1, 2])), /the size of axis 1 of the input \[\?, \?, 2\] must be known/);
});

test("the norms start from their initializers, and the spatial layers keep the dtype", () => {
  const { constant } = nn.initializers;
  const norm = new nn.BatchNorm({
    epsilon: 0,
    gammaInitializer: constant(3),
    betaInitializer: constant(10),
    movingMeanInitializer: constant(1),
    movingVarianceInitializer: constant(4),
  });
  assertClose(norm.call(tf.tensor([[5]])), 16, 1e-6);
  const reshaped = new nn.Sequential([new nn.UpSampling(), new nn.ZeroPadding(), new nn.Cropping([2, 0])]);
  assert.deepEqual(flat(reshaped.call(tf.tensor([[[true], [true]]]))), [true, true, true, false]);
  const smooth = new nn.UpSampling(2, { interpolation: "bicubic" });
  assert.equal(smooth.call(tf.ones([1, 1, 1, 1], { dtype: "bfloat16" })).dtype, "bfloat16");
});
