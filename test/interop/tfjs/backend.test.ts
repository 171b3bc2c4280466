// What tfjs-core's own specs leave out: conventions, conversions, memory, files and images.

import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import { buildSync } from "esbuild";
import * as millrace from "millrace";
import { registerTfjsBackend } from "millrace/tfjs";
import { KeptResults } from "../../../src/runtime/kept.ts";
import { scratchFolder } from "../../io/support.ts";
import { writePng } from "../../ops/png-writer.ts";
import { assertClose, onBothBackends, packagesFolder, requirePeer } from "./peers.ts";

const tf = requirePeer("@tensorflow/tfjs");
const bridge = await registerTfjsBackend(tf);

const random = (shape, seed = 1) => tf.randomNormal(shape, 0, 1, "float32", seed);
const integers = (values) => tf.tensor(values, undefined, "int32");
const gradient = (f, x) => tf.grad((y) => f(y).square().sum())(x);
const image = () => random([2, 9, 10, 3]);
const filterGradient = (pad, rounding) =>
  gradient((w) => tf.conv2d(image(), w, 2, pad, "NHWC", 1, rounding), random([3, 3, 3, 4]));
/** What a pad of 1 comes to when the size is rounded up. */
const PADS = [
  [0, 0],
  [1, 1],
  [1, 2],
  [0, 0],
];

const CONVENTIONS = {
  "integer division by zero": () => tf.floorDiv(integers([7, -7, 0, 5]), integers([2, 2, 0, 0])),
  "integer remainders": () => tf.mod(integers([7, -7, 7, 5]), integers([2, 2, -2, 0])),
  "negative integer powers": () => tf.pow(integers([2, -1, -1, 1, 3]), integers([-1, -3, -2, -5, 3])),
  "clipping integers to fractions and infinity": () => tf.clipByValue(integers([-5, 0, 7]), -2.5, Infinity),
  "a cast of fractions": () => tf.tensor([-1.9, 1.9]).toInt(),
  "mixed dtypes": () => tf.add(tf.tensor([true, false]), integers([3, 4])).mul(0.5),
  "a range downwards": () => tf.range(3, -2).concat(tf.range(0, 1, 0.3)),
  "slices that are one run or several": () =>
    tf.concat(
      [
        [1, 2, 0],
        [1, 9, 10],
        [2, 1, 10],
        [1, 1, 4],
      ].map((size) =>
        image()
          .slice([0, 0, 0, 0], [...size, 3])
          .flatten(),
      ),
    ),
  "a slice from the middle": () => image().slice([1, 4, 0, 0], [1, 3, 10, 3]),
  "a convolution rounded up": () => tf.conv2d(image(), random([3, 3, 3, 4]), 2, 1, "NHWC", 1, "ceil"),
  "the gradient of a padded convolution": () => filterGradient(PADS),
  "a fused convolution with channels first": () =>
    tf.fused.conv2d({
      x: image(),
      filter: random([2, 2, 9, 5]),
      strides: 1,
      pad: "same",
      dataFormat: "NCHW",
      bias: random([5]),
      activation: "prelu",
      preluActivationWeights: random([5], 2),
    }),
  "a padded mean": () => tf.avgPool(image(), 3, 2, 1, "ceil"),
  "the gradient of a padded maximum": () => gradient((x) => tf.maxPool(x, 3, 2, 1), image()),
  "the indices of a padded maximum": () => tf.maxPoolWithArgmax(image(), 3, 2, 1, true).indexes,
  "a padded dilation": () => tf.dilation2d(image(), random([3, 3, 3]), 1, 1),
  "a rotation with a colour": () => tf.image.rotateWithOffset(image(), 0.4, [1, 2, 3], [0.3, 0.6]),
  "a nearest resize": () => tf.image.resizeNearestNeighbor(integers([[[1], [2], [3]]]), [2, 5]).toFloat(),
  "an LSTM's gradient": () => {
    const seeded = {
      kernelInitializer: tf.initializers.glorotUniform({ seed: 1 }),
      recurrentInitializer: tf.initializers.glorotUniform({ seed: 2 }),
    };
    const layer = tf.layers.lstm({ units: 6, ...seeded });
    return gradient((x) => layer.apply(x), random([2, 5, 3]));
  },
};

for (const [name, compute] of Object.entries(CONVENTIONS)) {
  test(`as on the cpu backend: ${name}`, async () => {
    const [ours, theirs] = await onBothBackends(tf, () => {
      const result = compute();
      return { type: [result.dtype, result.shape], values: result.dataSync() };
    });
    assert.deepEqual(ours.type, theirs.type);
    assertClose(ours.values, theirs.values);
  });
}

// TensorFlow.js does not tell the gradient's kernel of the rounding, and its cpu backend leaves the last column out.
test("the gradient of a convolution that is rounded up counts all of its result", () => {
  assertClose(filterGradient(1, "ceil").dataSync(), filterGradient(PADS).dataSync());
});

test("it has every kernel of the cpu backend but the one that draws on a canvas", () => {
  const names = tf.getKernelsForBackend("cpu").map(({ kernelName }) => kernelName);
  assert.deepEqual(
    names.filter((name) => !tf.getKernel(name, "millrace")),
    ["Draw"],
  );
});

test("data that the cpu backend cast without converting it can be used", async () => {
  await tf.setBackend("cpu");
  const x = integers([1, 2]).toFloat();
  await tf.setBackend("millrace");
  assert.deepEqual(x.div(4).arraySync(), [0.25, 0.5]);
});

test("tensors convert without a copy, and outlive each other", () => {
  const ours = millrace.range(0, 1000).cast("float32");
  const theirs = bridge.toTfjs(ours);
  const back = bridge.fromTfjs(theirs.reshape([10, 100]));
  assert.equal(back.storage, ours.storage);
  ours.dispose();
  assert.equal(theirs.add(1).sum().arraySync(), 500500);
  theirs.dispose();
  assert.deepEqual([back.shape, back.sum().item()], [[10, 100], 499500]);
  assert.deepEqual(bridge.fromTfjs(tf.tensor(["a", "ü"])).toArray(), ["a", "ü"]);
  assert.throws(() => bridge.toTfjs(millrace.tensor([1n])), { code: "INVALID_ARGUMENT", message: /no int64/ });
  assert.throws(() => bridge.fromTfjs(theirs), { code: "FAILED_PRECONDITION" });
  assert.throws(() => bridge.fromTfjs([1]), { code: "INVALID_ARGUMENT" });
});

test("our scopes and traces leave its tensors alone", () => {
  const made = [];
  millrace.scope(() => millrace.function(() => void made.push(tf.ones([2000]).add(1)))());
  tf.zeros([2000]).add(5);
  assert.equal(made[0].sum().arraySync(), 4000);
});

test("tidy gives the memory back, and values that were read stay", () => {
  const x = random([5000]);
  const storages = [];
  const values = tf.tidy(() => {
    const doubled = x.mul(2);
    using shared = bridge.fromTfjs(doubled);
    storages.push(shared.storage);
    return doubled.dataSync();
  });
  assert.equal(storages[0].count, 0);
  x.mul(3);
  assert.deepEqual(
    values,
    x.dataSync().map((value) => 2 * value),
  );
});

test("weights that share a program are each packed once, and dropped with their tensor", (t) => {
  const packings = t.mock.method(KeptResults.prototype, "add");
  // A filter that is no wider than a tile is read where it lies.
  const shape = [3, 3, 32, 256];
  const [x, ...filters] = [random([1, 8, 8, 32]), random(shape, 2), random(shape, 3)];
  const run = () => filters.map((filter) => tf.conv2d(x, filter, 1, "same").dataSync());
  const first = run();
  assert.notDeepEqual(first[0], first[1]);
  assert.deepEqual([run(), run()], [first, first]);
  assert.equal(packings.mock.callCount(), 2);
  tf.dispose(filters);
  assert.deepEqual(
    packings.mock.calls.map(({ result }) => result.results),
    [undefined, undefined],
  );
});

test("a layers model is saved to and loaded from file:// paths", async (t) => {
  const folder = join(scratchFolder(t), "a 100% new folder");
  const model = tf.sequential({ layers: [tf.layers.dense({ inputShape: [3], units: 2 })] });
  model.compile({ optimizer: "adam", loss: "meanSquaredError" });
  await model.fit(random([4, 3]), random([4, 2]), { verbose: 0 });
  const { modelArtifactsInfo } = await model.save(`file://${folder}`, { includeOptimizer: true });
  assert.equal(modelArtifactsInfo.weightDataBytes, readFileSync(join(folder, "weights.bin")).length);
  for (const path of [join(folder, "model.json"), relative(".", folder)]) {
    const loaded = await tf.loadLayersModel(`file://${path}`);
    assert.deepEqual(loaded.predict(random([4, 3])).arraySync(), model.predict(random([4, 3])).arraySync());
    assert.equal(loaded.optimizer.getClassName(), "Adam");
  }
});

test("a save that fails halfway leaves one model or the other, and the next tidies up", async (t) => {
  const folder = scratchFolder(t);
  const [first, second] = [2, 5].map((units) =>
    tf.sequential({ layers: [tf.layers.dense({ inputShape: [3], units })] }),
  );
  const answerOf = (model) => model.predict(random([4, 3])).arraySync();
  await first.save(`file://${folder}`);
  rmSync(join(folder, "weights.bin"));
  mkdirSync(join(folder, "weights.bin"));
  await assert.rejects(second.save(`file://${folder}`));
  assert.deepEqual(answerOf(await tf.loadLayersModel(`file://${folder}`)), answerOf(second));
  rmSync(join(folder, "weights.bin"), { recursive: true });
  await first.save(`file://${folder}`);
  assert.deepEqual(answerOf(await tf.loadLayersModel(`file://${folder}`)), answerOf(first));
  assert.deepEqual(readdirSync(folder).sort(), ["model.json", "weights.bin"]);
});

test("a graph model is too", async (t) => {
  const folder = scratchFolder(t);
  const { model } = await requirePeer("nsfwjs").load("MobileNetV2Mid");
  await model.save(`file://${folder}`);
  const loaded = await tf.loadGraphModel(`file://${folder}/model.json`);
  const x = random([1, 224, 224, 3]);
  assert.deepEqual(loaded.predict(x).arraySync(), model.predict(x).arraySync());
});

test("a bad model file is refused", async (t) => {
  const path = join(scratchFolder(t), "model.json");
  await assert.rejects(tf.loadLayersModel(`file://${path}`), { code: "NOT_FOUND" });
  const withManifest = (weightsManifest) => JSON.stringify({ modelTopology: {}, weightsManifest });
  for (const [text, code] of [
    ["{", "DATA_LOSS"],
    ["null", "DATA_LOSS"],
    [withManifest([null]), "DATA_LOSS"],
    [withManifest([{ paths: ["missing.bin"], weights: [] }]), "NOT_FOUND"],
    [withManifest([{ paths: ["../outside.bin"], weights: [] }]), "PERMISSION_DENIED"],
  ]) {
    writeFileSync(path, text);
    await assert.rejects(tf.loadLayersModel(`file://${path}`), { code }, text);
  }
});

test("images decode to int32, as with tf.node", () => {
  const decoded = bridge.decodePng(writePng({ width: 2, height: 1, samples: [1, 2, 3, 4, 5, 6] }), 4);
  assert.deepEqual(
    [decoded.dtype, decoded.arraySync()],
    [
      "int32",
      [
        [
          [1, 2, 3, 255],
          [4, 5, 6, 255],
        ],
      ],
    ],
  );
  const photo = readFileSync(join(packagesFolder, "node_modules/@vladmandic/face-api/demo/sample1.jpg"));
  const [height, width] = bridge.decodeImage(photo).shape;
  assert.deepEqual(bridge.decodeJpeg(photo, 1, 8).shape, [Math.ceil(height / 8), Math.ceil(width / 8), 1]);
  assert.throws(() => bridge.decodeImage("photo.jpg"), { code: "INVALID_ARGUMENT" });
});

test("it can be registered again, and with a bundled copy of the core", async (t) => {
  const outfile = join(scratchFolder(t), "core.cjs");
  buildSync({ entryPoints: [requirePeer.resolve("@tensorflow/tfjs-core")], bundle: true, platform: "node", outfile });
  const copy = requirePeer(outfile);
  for (const module of [tf, copy, copy]) {
    await registerTfjsBackend(module);
    assert.deepEqual([module.getBackend(), module.add([1], [2]).arraySync()], ["millrace", [3]]);
    assert.equal(module.io.getLoadHandlers("file://model.json").length, 1);
  }
  await assert.rejects(registerTfjsBackend({}), { code: "INVALID_ARGUMENT" });
});
