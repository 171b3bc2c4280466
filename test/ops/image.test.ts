import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";

const gray = (rows) => tf.tensor(rows, { shape: [rows.length, rows[0].length, 1] });
const rowsOf = (image) => image.reshape([-1, image.shape.at(-2)]).toArray();
const refuses = (run, message, code = "INVALID_ARGUMENT") => assert.throws(run, { code, message });
const METHODS = ["bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"];

function assertClose(actual, expected) {
  const [got, want] = [actual.toArray(), expected].map((nest) => [nest].flat(5));
  assert.equal(got.length, want.length);
  for (const [at, value] of want.entries()) assert.ok(Math.abs(got[at] - value) < 1e-5, `${got} is not ${want}`);
}

test("resize samples at the centres of pixels", () => {
  const row = gray([[0, 4]]);
  assert.deepEqual(rowsOf(tf.image.resize(row, [1, 4])), [[0, 1, 3, 4]]);
  assert.deepEqual(rowsOf(tf.image.resize(row, [1, 4], { method: "nearest" })), [[0, 0, 4, 4]]);
  assert.deepEqual(rowsOf(tf.image.resize(gray([[1, 3, 5, 11]]), [1, 2], { method: "area" })), [[2, 8]]);
});

test("antialiasing takes in the pixels that plain sampling skips", () => {
  const spike = gray([[12, 0, 0]]);
  assertClose(tf.image.resize(spike, [1, 1]), [0]);
  assertClose(tf.image.resize(spike, [1, 1], { antialias: true }), [(12 * 2) / 7]);
});

test("every method leaves a flat image flat, and bilinear does so exactly", () => {
  const flat = tf.tensor(new Uint8Array(7 * 5 * 3).fill(255), { shape: [1, 7, 5, 3] });
  for (const method of METHODS) {
    const resized = tf.image.resize(flat, [3, 11], { method });
    assert.equal(resized.dtype, method === "nearest" ? "uint8" : "float32");
    assertClose(resized.cast("float32").div(255), Array(3 * 11 * 3).fill(1));
  }
  assert.equal(tf.image.resize(flat, [13, 11]).min().item(), 255);
});

test("resize and its gradient trace with unknown sizes", () => {
  for (const method of METHODS.filter((name) => name !== "area")) {
    const gradientOfSum = tf.function(
      (images) => {
        const tape = new tf.GradientTape();
        tape.watch(images);
        const resized = tape.record(() => tf.image.resize(images, [4, 6], { method }));
        assert.deepEqual(resized.shape, [null, 4, 6, 1]);
        return tape.gradient(resized, images);
      },
      { inputSignature: [{ dtype: "float32", shape: [null, null, null, 1] }] },
    );
    for (const shape of [
      [1, 2, 3, 1],
      [1, 6, 1, 1],
    ]) {
      const gradient = gradientOfSum(tf.tensor([1, 2, 3, 4, 5, 6], { shape }));
      assert.deepEqual(gradient.shape, shape);
      assertClose(gradient.sum().div(4 * 6), 1);
    }
  }
});

test("cropAndResize interpolates inside the image and extrapolates outside", () => {
  const images = gray([
    [1, 2],
    [3, 4],
  ]).expandDims(0);
  const crops = tf.image.cropAndResize(
    images,
    [
      [0, 0, 1, 1],
      [0, 1, 0, 2],
    ],
    [0, 0],
    [1, 3],
    { extrapolationValue: -1 },
  );
  assert.deepEqual(rowsOf(crops), [
    [2, 2.5, 3],
    [2, -1, -1],
  ]);
  refuses(() => tf.image.cropAndResize(images, [[0, 0, 1, 1]], [1], [1, 1]), /box_ind\[0\] is 1/, "OUT_OF_RANGE");
  refuses(() => tf.image.cropAndResize(images, [[0, Number.NaN, 1, 1]], [0], [1, 1]), /boxes\[0,1\] is NaN/);
});

test("transform shifts, and fills as asked", () => {
  const shifted = (options) => rowsOf(tf.image.transform(gray([[1, 2, 3]]), [1, 0, -2, 0, 1, 0, 0, 0], options))[0];
  assert.deepEqual(shifted({ fillValue: 9 }), [9, 9, 1]);
  assert.deepEqual(shifted({ fillMode: "reflect", outputShape: [1, 5] }), [2, 1, 1, 2, 3]);
  assert.deepEqual(shifted({ fillMode: "nearest", interpolation: "bilinear" }), [1, 1, 1]);
  refuses(() => shifted({ fillMode: 1 }), /fillMode must be a string/);
});

test("flips mirror the height or the width", () => {
  const square = gray([
    [1, 2],
    [3, 4],
  ]);
  assert.deepEqual(rowsOf(tf.image.flipLeftRight(square)), [
    [2, 1],
    [4, 3],
  ]);
  assert.deepEqual(rowsOf(tf.image.flipUpDown(square.expandDims(0))), [
    [3, 4],
    [1, 2],
  ]);
});

test("colours convert and adjust", () => {
  const orange = [[[1, 0.5, 0]]];
  assertClose(tf.image.rgbToHsv(orange), [1 / 12, 1, 1]);
  assertClose(tf.image.hsvToRgb([1 / 12, 1, 1]), orange);
  assertClose(tf.image.rgbToGrayscale(orange), [0.2989 + 0.587 / 2]);
  assertClose(tf.image.adjustHue(orange, 0.5), [0, 0.5, 1]);
  assertClose(tf.image.adjustSaturation(orange, 0.5), [1, 0.75, 0.5]);
  assertClose(tf.image.adjustContrast(gray([[1, 3]]), 2), [0, 4]);
  refuses(() => tf.image.rgbToGrayscale([[1]]), /3 channels, but got float32 \[1, 1\]/);
});

test("drawBoundingBoxes draws only the edges that are inside", () => {
  const canvas = tf.tensor(new Float32Array(9), { shape: [1, 3, 3, 1] });
  const drawn = tf.image.drawBoundingBoxes(canvas, [[[0, 0.5, 2, 2]]], [[7]]);
  assert.deepEqual(rowsOf(drawn), [
    [0, 7, 7],
    [0, 7, 0],
    [0, 7, 0],
  ]);
});

test("a glimpse fills what is outside with noise in the image's range", () => {
  for (const noise of ["uniform", "gaussian"]) {
    const attrs = { centered: false, normalized: false, uniform_noise: false, noise };
    const inputs = [gray([[5, 6, 9]]).expandDims(0), Int32Array.of(9, 3), [[0, 0]]];
    const [inside, ...outside] = rowsOf(tf.executeOp("ExtractGlimpseV2", inputs, attrs)[0]);
    assert.deepEqual(inside, [5, 6, 9]);
    assert.ok(outside.flat().every((value) => value >= 5 && value <= 9));
    assert.ok(new Set(outside.flat()).size > 10);
  }
});

test("suppression drops or fades overlapping boxes", () => {
  const boxes = [
    [0, 0, 1, 4],
    [0, 1, 1, 4],
    [5, 5, 6, 6],
  ];
  const scores = [0.5, 1, 0.25];
  assert.deepEqual(tf.image.nonMaxSuppression(boxes, scores, 3).toArray(), [1, 2]);
  assert.deepEqual(tf.image.nonMaxSuppression(boxes, scores, 3, { iouThreshold: 0.75 }).toArray(), [1, 0, 2]);
  assert.deepEqual(tf.image.nonMaxSuppression(boxes, scores, 3, { scoreThreshold: 0.25 }).toArray(), [1]);

  const soft = tf.image.nonMaxSuppressionWithScores(boxes, scores, 3, { softNmsSigma: 0.25 });
  assert.deepEqual(soft.indices.toArray(), [1, 2, 0]);
  assertClose(soft.scores, [1, 0.25, 0.5 * Math.exp(-2 * 0.75 ** 2)]);

  const shared = tf.tensor(boxes, { shape: [1, 3, 1, 4] });
  const perClass = [
    [
      [0.5, 0.75],
      [1, 0],
      [0.25, 0],
    ],
  ];
  const combined = tf.image.combinedNonMaxSuppression(shared, perClass, 2, 4, { scoreThreshold: 0, clipBoxes: false });
  assert.deepEqual(combined.boxes.toArray(), [[boxes[1], boxes[0], boxes[2], [0, 0, 0, 0]]]);
  assert.deepEqual(combined.classes.toArray(), [[0, 1, 0, 0]]);
  assert.deepEqual(combined.validDetections.toArray(), [3]);
});

test("bad arguments are named", () => {
  refuses(() => tf.image.resize([[1]], [2, 2]), /rank 3 or 4, but have shape \[1, 1\]/);
  refuses(() => tf.image.resize([[[1]]], [2, 0]), /size must be positive, but got \[2, 0\]/);
  refuses(() => tf.image.resize([[[1]]], [2, 2], { method: "cubic" }), /method must be one of .* is "cubic"/);
  refuses(() => tf.image.resize([[[1]]], [2, 2], { alignCorners: true }), /unknown option "alignCorners"/);
  refuses(() => tf.image.nonMaxSuppression([[0, 0, 1, 1]], [1, 2], 1), /scores must have shape \[1\]/);
  refuses(() => tf.image.nonMaxSuppression([[0, 0, 1, 1]], [1], 1, { iouThreshold: 2 }), /iou_threshold .* is 2/);
});

test("an option that could have no effect is refused", () => {
  const [image, boxes] = [tf.ones([2, 2, 1]), [[0, 0, 1, 1]]];
  for (const [run, message] of [
    [() => tf.image.resize(image, [1, 1], { method: "nearest", antialias: true }), /cannot antialias/],
    [() => tf.image.transform(image, [1, 0, 0, 0, 1, 0, 0, 0], { fillMode: "wrap", fillValue: 1 }), /fillValue needs/],
    [() => tf.image.nonMaxSuppressionWithScores(boxes, [1], 1, { softNmsSigma: 1, iouThreshold: 0.5 }), /leave out/],
    [() => tf.image.flipLeftRight(image, { seed: 1 }), /no options/],
  ]) {
    assert.throws(run, { code: "INVALID_ARGUMENT", message });
  }
});
