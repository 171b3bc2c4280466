// Recorded cases are too small to be cut into tiles and chunks or shared among threads. These are not, and their sizes
// leave remainders. TensorFlow computes the answers, with gradients, as the test runs.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { type Answer, ask, withAllAttrs } from "../../../scripts/record-op-cases/tensorflow.ts";
import { elementCount } from "../../../src/core/shape.ts";
import { describeCall } from "../../ops/suite/cases.ts";
import { checkCase, runnerOf } from "../../ops/suite/check-case.ts";
import { call, float32, int32, random, withGradient } from "../../ops/suite/written/build.ts";

// More threads than a small machine has cores, so that they interleave. The pool starts with the first tensor.
process.env.MILLRACE_THREADS = "4";

const indices = (shape: number[], limit: number) => random(shape, { dtype: "int32", from: 0, to: limit });
const sorted = (x: tf.Tensor) => int32((x.toArray() as number[]).sort((a, b) => a - b));

const matrix = random([403, 301]);
const block = random([37, 53, 67]);
const long = random([1_000_003]);
const images = random([3, 45, 47, 19]);
const volumes = random([2, 13, 17, 19, 13]);
// The gradient of TensorFlow's MaxPool3D counts values within 1e-5 as ties, so these lie further apart.
const scrambled = (_: unknown, at: number) => ((at * 7919) % elementCount(volumes.sizes)) / 1000;
const distinctVolumes = float32(Float32Array.from({ length: elementCount(volumes.sizes) }, scrambled), volumes.sizes);
const strided = { strides: [1, 2, 2, 1], padding: "SAME" };
const dense = { strides: [1, 1, 1, 1], padding: "VALID" };
const volumetric = { strides: [1, 2, 1, 2, 1], padding: "SAME" };
const rowIds = indices([403], 57);

const GROUPS = {
  contraction: [
    withGradient("MatMul", [matrix, random([301, 259])]),
    withGradient("MatMul", [matrix, random([131, 403])], { transpose_a: true, transpose_b: true }),
    withGradient("MatMul", [random([1, 403]), matrix]),
    withGradient("MatMul", [random([5, 40_009]), random([40_009, 7])]),
    withGradient("MatMul", [matrix.cast("float64"), random([301, 67], { dtype: "float64" })]),
    call("MatMul", [indices([403, 301], 1000), indices([301, 33], 1000)]),
    withGradient("BatchMatMulV2", [block, random([1, 67, 71])]),
    withGradient("Einsum", [block, random([37, 29, 53])], { equation: "bij,bki->kbj" }),
    withGradient("Conv2D", [images, random([3, 3, 19, 35])], strided),
    withGradient("Conv2D", [images, random([1, 1, 19, 70])], dense),
    withGradient("Conv2D", [random([2, 131, 133, 3]), random([7, 7, 3, 17])], strided),
    withGradient("Conv3D", [volumes, random([2, 3, 2, 13, 9])], volumetric),
  ],
  reduction: [
    ...["Sum", "Mean", "Max", "Min"].flatMap((op) =>
      [[0], [1], [2], [0, 2]].map((axes) => withGradient(op, [block, int32(axes)])),
    ),
    call("Sum", [long.abs(), int32(0)]),
    call("Sum", [long.cast("float64"), int32(0)]),
    call("Sum", [indices([300_007], 2 ** 30), int32(0)]),
    call("Prod", [random([403, 301], { from: 0.9, to: 1.1 }), int32(1)]),
    call("Any", [matrix.greater(1.99), int32(0)]),
    call("ArgMax", [long, int32(0)]),
    ...[0, 1].map((axis) => call("ArgMin", [indices([403, 301], 50), int32(axis)])),
    withGradient("Softmax", [matrix]),
    withGradient("LogSoftmax", [random([3, 50_021])]),
    withGradient("BiasAdd", [images, random([19])]),
    withGradient("SparseSoftmaxCrossEntropyWithLogits", [matrix, indices([403], 301)]),
  ],
  window: [
    withGradient("DepthwiseConv2dNative", [images, random([3, 3, 19, 1])], strided),
    withGradient("DepthwiseConv2dNative", [images, random([5, 2, 19, 2])], dense),
    ...["MaxPool", "AvgPool"].flatMap((op) => [
      withGradient(op, [images], { ...strided, ksize: [1, 3, 3, 1] }),
      withGradient(op, [images], { ...dense, ksize: [1, 2, 5, 1] }),
      withGradient(`${op}3D`, [distinctVolumes], { ...volumetric, ksize: [1, 2, 3, 3, 1] }),
    ]),
    withGradient("ResizeBilinear", [random([2, 131, 133, 3]), int32([224, 97])], { half_pixel_centers: true }),
    withGradient("ResizeBicubic", [images, int32([31, 80])]),
    withGradient("ScaleAndTranslate", [images, int32([9, 60]), float32([0.2, 1.3]), float32([0, 0])]),
    withGradient("CropAndResize", [
      images,
      random([29, 4], { from: -0.1, to: 1.1 }),
      indices([29], 3),
      int32([14, 14]),
    ]),
  ],
  scatter: [
    withGradient("UnsortedSegmentSum", [matrix, rowIds, int32(60)]),
    call("UnsortedSegmentSum", [random([200_003]), indices([200_003], 1000), int32(1000)]),
    withGradient("UnsortedSegmentMax", [matrix, rowIds, int32(60)]),
    withGradient("SegmentMean", [matrix, sorted(rowIds)]),
    withGradient("ScatterNd", [indices([403, 1], 500), matrix, int32([500, 301])]),
    withGradient("TensorScatterAdd", [matrix, indices([120_011, 2], 301), random([120_011])]),
    withGradient("GatherV2", [matrix, indices([31, 37], 403), int32(0)]),
    withGradient("GatherV2", [block, indices([101], 67), int32(2)]),
    call("Bincount", [indices([200_003], 999), int32(1000), random([200_003])]),
  ],
  scan: [
    ...[0, 1, 2].map((axis) =>
      withGradient("Cumsum", [block, int32(axis)], { reverse: axis === 1, exclusive: axis === 2 }),
    ),
    call("Cumsum", [indices([300_007], 1000), int32(0)]),
    call("Cumsum", [random([300_007], { dtype: "float64" }), int32(0)]),
    withGradient("Cumprod", [random([403, 301], { from: 0.9, to: 1.1 }), int32(0)]),
    call("CumulativeLogsumexp", [matrix, int32(1)]),
  ],
  sort: [
    withGradient("TopKV2", [matrix, int32(7)]),
    withGradient("TopKV2", [matrix, int32(301)]),
    call("TopKV2", [long, int32(1000)]),
    call("TopKV2", [indices([120_011], 5000), int32(120_011)]),
    call("NthElement", [matrix, int32(150)]),
    call("Unique", [indices([200_003], 30_000)]),
    call("LowerBound", [sorted(indices([120_011], 10 ** 6)).expandDims(0), indices([1, 110_017], 10 ** 6)]),
  ],
};

const calls = Object.entries(GROUPS).flatMap(([id, group]) => group.map((one) => withAllAttrs({ id, ...one })));
const answers = ask<Answer>(calls);

test("kernels are shared among threads", () => assert.equal(tf.info().threads, 4));

calls.forEach((question, at) => {
  test(describeCall(question), () => {
    assert.ok(question.inputs.some(({ shape }) => elementCount(shape) > 100_000));
    assert.equal(answers[at].message, undefined);
    const one = { ...question, ...answers[at] };
    checkCase(one, runnerOf(one));
    checkCase(one, tf.function(runnerOf(one)));
  });
});
