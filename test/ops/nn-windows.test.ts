import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as tf from "millrace";
import { assertClose, checkGradients, checkUnknownBatch, flat, gradientsOf, refuses, sample } from "../nn/support.ts";

const between = (min, max) => fc.integer({ min, max });

function coordinates(shape) {
  return shape.reduce(
    (heads, size) => heads.flatMap((head) => Array.from({ length: size }, (_, at) => [...head, at])),
    [[]],
  );
}

const elementAt = (nested, index) => index.reduce((inner, at) => inner?.[at], nested);

/** The definition, with the channels last. */
function plainConvolution(x, filter, axes) {
  const [image, weights] = [x.toArray(), filter.toArray()];
  const [channels, filters] = filter.shape.slice(-2);
  const filtersInGroup = (filters * channels) / x.shape.at(-1);
  const outputs = axes.map(
    ({ size, taps, stride, dilation, pads }) =>
      Math.floor((size + pads[0] + pads[1] - (taps - 1) * dilation - 1) / stride) + 1,
  );
  return coordinates([x.shape[0], ...outputs, filters]).map(([item, ...window]) => {
    const firstChannel = Math.floor(window.at(-1) / filtersInGroup) * channels;
    return coordinates(filter.shape.slice(0, -1)).reduce((sum, tap) => {
      const position = axes.map(({ stride, dilation, pads }, at) => window[at] * stride + tap[at] * dilation - pads[0]);
      const pixel = elementAt(image, [item, ...position, firstChannel + tap.at(-1)]) ?? 0;
      return sum + pixel * elementAt(weights, [...tap, window.at(-1)]);
    }, 0);
  });
}

const axisCase = fc
  .record({
    spare: between(0, 5),
    taps: between(1, 4),
    stride: between(1, 4),
    dilation: between(1, 3),
    pads: fc.tuple(between(0, 2), between(0, 2)),
  })
  .map((axis) => ({ ...axis, size: (axis.taps - 1) * axis.dilation + 1 + axis.spare }));

const convolutionCase = fc.record({
  axes: fc.array(axisCase, { minLength: 1, maxLength: 3 }),
  groups: between(1, 3),
  channels: between(1, 2),
  filters: fc.constantFrom(1, 2, 9),
  channelsFirst: fc.boolean(),
});

test("grouped, dilated, strided and channels-first convolutions follow the definition, with their gradients", () => {
  const property = fc.property(convolutionCase, ({ axes: given, groups, channels, filters, channelsFirst }) => {
    const isVolume = given.length === 3;
    const axes = isVolume ? given.map((axis) => ({ ...axis, taps: Math.min(axis.taps, 2), pads: [0, 0] })) : given;
    const x = sample([isVolume ? 1 : 2, ...axes.map(({ size }) => size), groups * channels]);
    const filter = sample([...axes.map(({ taps }) => taps), channels, groups * filters], { salt: 1 });
    const letters = "DHW".slice(-axes.length);
    const options = {
      strides: axes.map(({ stride }) => stride),
      dilations: axes.map(({ dilation }) => dilation),
      padding: isVolume ? "VALID" : axes.map(({ pads }) => pads),
      dataFormat: channelsFirst ? `NC${letters}` : `N${letters}C`,
    };
    const convolve = (image, weights) => {
      const op = [tf.conv1d, tf.conv2d, tf.conv3d][axes.length - 1];
      if (!channelsFirst) return op(image, weights, options);
      const result = op(image.transpose([0, axes.length + 1, ...axes.map((_, at) => at + 1)]), weights, options);
      return result.transpose([0, ...axes.map((_, at) => at + 2), 1]);
    };
    assertClose(convolve(x, filter), plainConvolution(x, filter, axes));
    checkGradients(convolve, [x, filter], { step: 1, tolerance: 1e-9 });
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test("a depthwise convolution is a convolution with a group for each channel", () => {
  const [x, filter] = [sample([2, 3, 7, 8]), sample([2, 3, 3, 2], { salt: 1 })];
  const options = { strides: 2, dilations: [3, 2], padding: "SAME", dataFormat: "NCHW" };
  const depthwise = (image, weights) => tf.depthwiseConv2d(image, weights, options);
  assertClose(depthwise(x, filter), tf.conv2d(x, filter.reshape([2, 3, 1, 6]), options));
  checkGradients(depthwise, [x, filter]);
  checkUnknownBatch(depthwise, [x, filter]);
});

test("conv2dTranspose spreads each element over a window", () => {
  const x = tf.tensor([1, 10], { shape: [1, 1, 2, 1] });
  const filter = tf.tensor([1, 2, 3], { shape: [1, 3, 1, 1] });
  assertClose(tf.conv2dTranspose(x, filter, [1, 1, 5, 1], { strides: [1, 2] }), [1, 2, 13, 20, 30]);
  const options = { strides: 2, padding: "SAME" };
  const enlarge = (image, weights) => tf.conv2dTranspose(image, weights, [2, 6, 5, 4], options);
  checkGradients(enlarge, [sample([2, 3, 3, 2]), sample([3, 3, 2, 2])]);
});

test("conv2dTranspose works out each size of -1, and a batch of null, also of an input whose sizes are open", () => {
  const [x, filter] = [sample([2, 3, 2, 2]), sample([3, 3, 1, 2])];
  const options = { strides: 2, padding: "SAME" };
  const expected = tf.conv2dTranspose(x, filter, [2, 5, 4, 1], options);
  const inputSignature = [{ dtype: "float64", shape: [null, null, null, 2] }];
  for (const shapeFor of [
    () => [-1, 5, -1, -1],
    () => [5, -1],
    () => Int32Array.of(-1, 5, 4, 1),
    (image) => [image.shape[0], 5, 4, 1],
    (image) => [null, tf.shape(image).slice(1).add(2), -1, 1],
    (image) => tf.shape(image).mul([0, 1, 2, 0]).add([-1, 2, 0, 1]),
  ]) {
    const enlarge = (image) => tf.conv2dTranspose(image, filter, shapeFor(image), options);
    for (const y of [enlarge(x), tf.function(enlarge, { inputSignature })(x)]) {
      assert.deepEqual(y.shape, expected.shape);
      assertClose(y, expected);
    }
  }
  const ofAnyRank = tf.function((image) => tf.conv2dTranspose(image, filter, [-1, 5, 4, 1], options), {
    inputSignature: [{ dtype: "float64" }],
  });
  assertClose(ofAnyRank(x), expected);
  checkUnknownBatch((image, weights) => tf.conv2dTranspose(image, weights, [-1, -1, -1, -1], options), [x, filter]);
  const padding = [
    [1, 0],
    [0, 0],
  ];
  const first = { strides: [2, 3], dilations: [1, 2], padding, dataFormat: "NCHW" };
  assert.deepEqual(tf.conv2dTranspose(x.transpose([0, 3, 1, 2]), filter, [-1, -1, -1, -1], first).shape, [2, 1, 6, 8]);
  refuses(() => tf.conv2dTranspose(x, filter, [null, null, 4, 1], options), /only the batch may be null.* use -1/);
});

test("pools work in one to three dimensions and either layout", () => {
  const signal = tf.tensor([1, 5, 2, 4, 3], { shape: [1, 5, 1] });
  assertClose(tf.maxPool(signal, 2), [5, 4]);
  assertClose(tf.maxPool(signal, 2, { padding: [[1, 0]] }), [1, 5, 4]);
  assertClose(tf.avgPool(signal.reshape([1, 1, 5]), 2, { padding: "SAME", dataFormat: "NCW" }), [3, 3, 3]);
  for (const pool of [tf.maxPool, tf.avgPool]) {
    const planar = (x) => pool(x, [3, 2], { strides: [2, 3], padding: "SAME", dataFormat: "NCHW" });
    const x = sample([2, 3, 6, 7]);
    const channelsLast = pool(x.transpose([0, 2, 3, 1]), [3, 2], { strides: [2, 3], padding: "SAME" });
    assertClose(planar(x), channelsLast.transpose([0, 3, 1, 2]));
    checkGradients(planar, [x]);
    checkUnknownBatch(planar, [x]);
    checkUnknownBatch(
      (volume) => pool(volume, 2, { strides: 1 }),
      [sample([2, 3, 3, 3, 2], { dtype: "float32" })],
      1e-6,
    );
  }
});

test("max pooling gives a tie to the first maximum, never to padding, and passes a NaN on", () => {
  const gradient = (values, options) => {
    const x = tf.tensor(values, { shape: [1, values.length, 1] });
    const tape = new tf.GradientTape();
    tape.watch(x);
    return flat(
      tape.gradient(
        tape.record(() => tf.maxPool(x, 3, options)),
        x,
      ),
    );
  };
  assert.deepEqual(gradient([7, 7, 7, 7], { strides: 1, padding: "SAME" }), [2, 1, 1, 0]);
  assert.deepEqual(gradient([-Infinity, -Infinity], { strides: 1, padding: "SAME" }), [2, 0]);
  assert.deepEqual(gradient([1, Number.NaN, 2], {}), [0, 1, 0]);
  assert.deepEqual(flat(tf.maxPool([[[1], [Number.NaN], [2]]], 3)), [Number.NaN]);
});

test("so do small windows that lie side by side", () => {
  const [nan, low] = [Number.NaN, -Infinity];
  const x = tf.tensor([5, 7, 1, nan, low, 7, 7, 9, nan, low, 2, 2, 0, 3, 4], { shape: [1, 3, 5, 1] });
  const gradient = (padding) => flat(tf.grad((image) => tf.maxPool(image, 2, { padding }).sum())(x));
  assert.deepEqual(gradient("SAME"), [0, 1, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 1]);
  assert.deepEqual(gradient("VALID"), [0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
});

test("a window far larger than the image costs no more than the image", () => {
  const x = tf.tensor([1, 2, 3, 6], { shape: [1, 2, 2, 1] });
  assertClose(tf.avgPool(x, 2 ** 30, { strides: 1, padding: "SAME" }), [3, 3, 3, 3]);
  assertClose(
    gradientsOf((image) => tf.maxPool(image, 2 ** 30, { padding: "SAME" }), [x])[0]
      .notEqual(0)
      .cast("int32"),
    [0, 0, 0, 1],
  );
});

test("taps that a dilation puts outside the image cost nothing and get a gradient of zero", () => {
  const x = sample([1, 4, 1, 1]);
  for (const [weights, options, expected] of [
    [[1, 2, 3], { dilations: [2 ** 29, 1], padding: "SAME" }, x.mul(2)],
    [[1, 2], { dilations: [2 ** 29, 1], padding: "SAME" }, x.mul(0)],
    [
      [1, 2],
      {
        dilations: [9, 1],
        padding: [
          [7, 0],
          [0, 0],
        ],
      },
      flat(x.mul(2)).slice(2),
    ],
  ]) {
    const filter = tf.tensor(weights, { dtype: "float64", shape: [weights.length, 1, 1, 1] });
    const convolve = (image, taps) => tf.conv2d(image, taps, options);
    assertClose(convolve(x, filter), expected);
    checkGradients(convolve, [x, filter]);
  }
});

test("convolutions, patches and dilations trace with an unknown batch", () => {
  const x = sample([2, 5, 6, 2]);
  const window = { strides: [1, 2, 1, 1], rates: [1, 1, 2, 1], padding: "SAME" };
  const patches = (images) => tf.executeOp("ExtractImagePatches", [images], { ...window, ksizes: [1, 2, 3, 1] })[0];
  checkUnknownBatch(
    (image, filter) => tf.conv2d(image, filter, { strides: 2, padding: "SAME" }),
    [x, sample([3, 3, 1, 4])],
  );
  checkUnknownBatch(patches, [x]);
  checkUnknownBatch((...operands) => tf.executeOp("Dilation2D", operands, window)[0], [x, sample([2, 2, 2])]);
});

test("bad windows are refused with their sizes", () => {
  const x = sample([1, 2, 2, 3]);
  refuses(() => tf.conv2d(x, sample([4, 4, 3, 1])), /Conv2D: the window spans 4 elements, but axis 1 .* only 2/);
  refuses(() => tf.conv2d(x, sample([1, 1, 2, 1])), /3 channels, which is not a multiple of the 2/);
  refuses(() => tf.conv2d(x, sample([1, 1, 1, 4])), /4 filters .* among 3 groups/);
  refuses(() => tf.conv2d(x, sample([1, 1, 3, 1]), { strides: [1] }), /conv2d: strides needs an item for each of 2/);
  refuses(() => tf.conv2d(x, sample([1, 1, 3, 1]), { stride: 1 }), /unknown option "stride"/);
  refuses(
    () => tf.conv2dTranspose(x, sample([1, 1, 1, 3]), [1, 9, 9, 1]),
    /\[1, 9, 9, 3\], but has shape \[1, 2, 2, 3\]/,
  );
  refuses(() => tf.maxPool(x, 0), /ksize must be 4 positive/);
  refuses(() => tf.maxPool(sample([2, 2]), 2), /maxPool: the input must have rank 3 to 5/);
  const pool = { ksize: [1, 2, 2, 1], strides: [1, 2, 2, 1], padding: "VALID" };
  const argmax = tf.tensor([0, 12, 2], { dtype: "int64", shape: [1, 1, 1, 3] });
  refuses(
    () => tf.executeOp("MaxPoolGradWithArgmax", [x, sample([1, 1, 1, 3]), argmax], pool),
    /argmax\[0,0,0,1\] is 12/,
  );
});

test("a depthwise convolution of many channels, which masks its reads, equals one of the padded image", () => {
  const counting = (shape) =>
    tf
      .range(
        0,
        shape.reduce((a, b) => a * b),
      )
      .reshape(shape)
      .cast("float32");
  const depthwise = (inputs, attrs) => tf.executeOp("DepthwiseConv2dNative", inputs, attrs)[0].toArray();
  const paddings = [
    [0, 0],
    [3, 1],
    [1, 2],
    [0, 0],
  ];
  for (const [channels, stride, dilation] of [
    [16, 1, 1],
    [19, 2, 1],
    [33, 1, 2],
  ]) {
    const [x, filter] = [counting([2, 5, 6, channels]), counting([3, 2, channels, 1])];
    const steps = { strides: [1, stride, stride, 1], dilations: [1, dilation, dilation, 1] };
    assert.deepEqual(
      depthwise([x, filter], { ...steps, padding: "EXPLICIT", explicit_paddings: paddings.flat() }),
      depthwise([tf.pad(x, paddings), filter], { ...steps, padding: "VALID" }),
    );
  }
});
