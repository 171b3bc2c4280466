// Libraries that are built on TensorFlow.js give the cpu backend's results on ours.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { registerTfjsBackend } from "millrace/tfjs";
import { assertClose, onBothBackends, packagesFolder, requirePeer } from "./peers.ts";

const tf = requirePeer("@tensorflow/tfjs");
const { decodeImage } = await registerTfjsBackend(tf);
const faceFolder = join(packagesFolder, "node_modules/@vladmandic/face-api");
const photo = decodeImage(readFileSync(join(faceFolder, "demo/sample1.jpg")), 3);

const faceApi = requirePeer("@vladmandic/face-api/dist/face-api.node-wasm.js");
const nets = [
  "ssdMobilenetv1",
  "tinyFaceDetector",
  "faceLandmark68Net",
  "faceExpressionNet",
  "ageGenderNet",
  "faceRecognitionNet",
];
for (const net of nets) await faceApi.nets[net].loadFromDisk(join(faceFolder, "model"));

const boxesOf = (detections) =>
  detections.flatMap(({ score, relativeBox: box }) => [score, box.x, box.y, box.width, box.height]);

test("face-api finds the same faces with its SSD", async () => {
  const [ours, theirs] = await onBothBackends(tf, async () => await faceApi.detectAllFaces(photo));
  assert.equal(theirs.length, 3);
  assertClose(boxesOf(ours), boxesOf(theirs));
});

test("face-api finds and describes the same face with its other models", async () => {
  const [ours, theirs] = await onBothBackends(
    tf,
    async () =>
      await faceApi
        .detectSingleFace(photo, new faceApi.TinyFaceDetectorOptions())
        .withFaceLandmarks()
        .withFaceExpressions()
        .withAgeAndGender()
        .withFaceDescriptor(),
  );
  for (const numbersOf of [
    (face) => boxesOf([face.detection]),
    (face) => face.landmarks.positions.flatMap(({ x, y }) => [x, y]),
    (face) => Object.values(face.expressions),
    (face) => [face.age],
    (face) => [face.genderProbability],
    (face) => face.descriptor,
  ]) {
    assertClose(numbersOf(ours), numbersOf(theirs));
  }
});

// The first is a layers model and the second a graph model.
for (const name of ["MobileNetV2", "MobileNetV2Mid"]) {
  test(`nsfwjs classifies alike with ${name}`, async () => {
    const model = await requirePeer("nsfwjs").load(name);
    const [ours, theirs] = await onBothBackends(tf, () => model.classify(photo));
    assert.deepEqual(
      ours.map(({ className }) => className),
      theirs.map(({ className }) => className),
    );
    assertClose(...[ours, theirs].map((classes) => classes.map(({ probability }) => probability)));
    model.dispose();
  });
}

function convolutionalNetwork() {
  const seeded = (seed) => ({ kernelInitializer: tf.initializers.glorotUniform({ seed }) });
  const layers = [
    tf.layers.conv2d({ inputShape: [12, 12, 1], filters: 8, kernelSize: 3, activation: "relu", ...seeded(1) }),
    tf.layers.batchNormalization(),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.depthwiseConv2d({ kernelSize: 3, padding: "same", depthwiseInitializer: seeded(2).kernelInitializer }),
    tf.layers.flatten(),
    tf.layers.dense({ units: 2, activation: "softmax", ...seeded(3) }),
  ];
  const model = tf.sequential({ layers });
  model.compile({ optimizer: tf.train.momentum(0.02, 0.9), loss: "categoricalCrossentropy", metrics: ["accuracy"] });
  return model;
}

test("a layers CNN trains with fit as on the cpu backend, and leaks nothing", async () => {
  // Noisy stripes, which run either across or down.
  const labels = tf.oneHot(tf.range(0, 96, 1, "int32").mod(tf.scalar(2, "int32")), 2).toFloat();
  const stripes = tf.range(0, 12).mul(2).sin().tile([12]).reshape([12, 12]);
  const patterns = tf.stack([stripes, stripes.transpose()]).reshape([2, 144]);
  const images = labels
    .matMul(patterns)
    .add(tf.randomNormal([96, 144], 0, 1.5, "float32", 1))
    .reshape([96, 12, 12, 1]);
  const [ours, theirs] = await onBothBackends(tf, async () => {
    const model = convolutionalNetwork();
    const fit = (epochs) => model.fit(images, labels, { epochs, batchSize: 16, shuffle: false, verbose: 0 });
    const { history } = await fit(4);
    const { numTensors } = tf.memory();
    await fit(1);
    assert.equal(tf.memory().numTensors, numTensors);
    return history;
  });
  assertClose(ours.loss, theirs.loss);
  assert.ok(ours.loss.at(-1) < ours.loss[0] / 4 && ours.acc.at(-1) > 0.95, JSON.stringify(ours));
});
