// A U-Net that says of each pixel in a scene of two handwritten digits which digit it belongs to, if any.

import assert from "node:assert/strict";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { loadDigits } from "../mnist/data.ts";

const BACKGROUND = 10;
const CLASSES = 11;
const [SCENES, EPOCHS, BATCH_SIZE] = [4000, 4, 16];
const folder = process.argv[2] ?? mkdtempSync(join(tmpdir(), "unet-"));
tf.random.setSeed(1);

/** Noisy scenes, each with one MNIST digit somewhere on the left and one on the right. They may touch. */
function makeScenes(part: "train" | "test", count: number): { x: tf.Tensor; y: tf.Tensor } {
  const digits = loadDigits(part);
  const [first, second] = [0, 1].map((side) => {
    const rows = `${side * count}:${(side + 1) * count}`;
    const shifts = tf.floor(tf.random.uniform([count, 8]).mul([0, 0, -10, 0, 0, -6, 0, 0]));
    const moves = shifts.add([1, 0, 2 - 22 * side, 0, 1, 1, 0, 0]);
    const ink = tf.image.transform(digits.x.slice(rows), moves, { outputShape: [32, 56] });
    return { ink, digit: digits.y.slice(rows).reshape([count, 1, 1, 1]) };
  });
  const ink = tf.maximum(first.ink, second.ink);
  const digit = tf.where(first.ink.greater(second.ink), first.digit, second.digit);
  return {
    x: ink.add(tf.random.normal(ink.shape).mul(0.05)),
    y: tf.where(ink.greater(0.3), digit, BACKGROUND).squeeze({ axis: -1 }),
  };
}

function block(filters: number): nn.Layer {
  const convolve = () => [
    new nn.Conv2D(filters, 3, { padding: "SAME", useBias: false }),
    new nn.BatchNorm({ momentum: 0.9 }),
    tf.relu,
  ];
  return new nn.Sequential([...convolve(), ...convolve()]);
}

/** One level of the U. What lies below it works at half the size, and is joined by the detail that it skips. */
class Level extends nn.Layer {
  readonly encode: nn.Layer;
  readonly below: nn.Layer;
  readonly decode: nn.Layer;

  constructor(filters: number, inner: nn.Layer) {
    super();
    this.encode = block(filters);
    this.below = new nn.Sequential([new nn.MaxPooling(2), inner, new nn.Conv2DTranspose(filters, 2, { strides: 2 })]);
    this.decode = block(filters);
  }

  protected forward(x: tf.Tensor): tf.Tensor {
    const skip = this.encode.call(x);
    return this.decode.call(tf.concat([skip, this.below.call(skip)], { axis: -1 }));
  }
}

const model = new nn.Sequential([new Level(16, new Level(16, new Level(32, block(64)))), new nn.Conv2D(CLASSES, 1)]);
const [train, test] = [makeScenes("train", SCENES), makeScenes("test", 500)];
const scoring = { loss: nn.losses.sparseSoftmaxCrossEntropy, metrics: { iou: nn.metrics.meanIoU(CLASSES) } };

await nn.fit(model, train, {
  ...scoring,
  optimizer: new nn.Adam({ learningRate: nn.schedules.cosineDecay(0.01, (EPOCHS * SCENES) / BATCH_SIZE) }),
  epochs: EPOCHS,
  batchSize: BATCH_SIZE,
  onEpoch: ({ position, scores }) => console.log(`epoch ${position.epoch}: mean IoU ${scores.iou.toFixed(3)}`),
});

// A model that finds all the ink but guesses its digit scores about 0.14.
const { iou } = await nn.evaluate(model, test, scoring);
console.log(`mean IoU on scenes of other digits: ${iou.toFixed(3)}`);
assert.ok(iou > 0.7);

// The saved model takes any height and width that can be halved three times.
const segment = tf.function((images: tf.Tensor) => ({ logits: model.call(images) }), {
  inputSignature: [{ name: "images", dtype: "float32", shape: [null, null, null, 1] }],
});
await tf.saveSavedModel(join(folder, "model"), { signatures: { serving_default: segment } });
console.log(`saved to ${join(folder, "model")}`);

const pixels = (await nn.predict(model, test.x.slice(":1"))).argMax({ axis: -1, dtype: "int32" });
for (const row of pixels.slice(0, "::2").toArray() as number[][]) {
  console.log(row.map((digit) => (digit === BACKGROUND ? "." : digit)).join(""));
}
