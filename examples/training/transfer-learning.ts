// Teaches a network that knows the digits 0 to 4 to tell 5 to 9 apart, from a folder with 160 pictures of each.
// The digits are MNIST's (LeCun, Cortes and Burges). Any SavedModel, such as a Keras export, can be the base instead.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Transformer } from "@napi-rs/image";
import * as tf from "millrace";
import * as data from "millrace/data";
import * as nn from "millrace/nn";
import { loadDigits } from "../mnist/data.ts";

const folder = process.argv[2] ?? mkdtempSync(join(tmpdir(), "transfer-learning-"));
const scoring = { loss: nn.losses.sparseSoftmaxCrossEntropy, metrics: { accuracy: nn.metrics.accuracy } };
const digits = loadDigits("train");
tf.random.setSeed(1);

async function save(model: nn.Layer, path: string, size: number | null): Promise<void> {
  const classify = tf.function((images: tf.Tensor) => ({ scores: model.call(images).softmax() }), {
    inputSignature: [{ name: "images", dtype: "float32", shape: [null, size, size, 1] }],
  });
  await tf.saveSavedModel(path, { signatures: { serving_default: classify } });
}

/** Stands in for a model that someone else has trained. */
async function pretrain(path: string): Promise<void> {
  const block = (filters: number) => [new nn.Conv2D(filters, 3), new nn.BatchNorm({ momentum: 0.9 }), tf.relu];
  const features = [...block(16), new nn.MaxPooling(2), ...block(32), new nn.MaxPooling(2), ...block(32)];
  const model = new nn.Sequential([...features, new nn.GlobalAveragePooling(), new nn.Dense(5)]);
  const isLow = digits.y.less(5);
  const examples = { x: tf.booleanMask(digits.x, isLow), y: tf.booleanMask(digits.y, isLow) };
  await nn.fit(model, examples, { ...scoring, optimizer: new nn.Adam() });
  await save(model, path, 28);
}

/** Stands in for your own pictures: a folder of PNG files for each class. */
async function writePictures(path: string, count: number): Promise<void> {
  for (let digit = 5; digit <= 9; digit++) {
    mkdirSync(join(path, `${digit}`), { recursive: true });
    const grey = tf.booleanMask(digits.x, digits.y.equal(digit)).slice(`:${count}`);
    const rgba = tf
      .concat([grey, grey, grey, tf.onesLike(grey)], { axis: -1 })
      .mul(255)
      .cast("uint8");
    for (const [at, picture] of tf.unstack(rgba).entries()) {
      const png = Transformer.fromRgbaPixels(await picture.bytes(), 28, 28).pngSync();
      writeFileSync(join(path, `${digit}`, `${at}.png`), png);
    }
  }
}

await pretrain(join(folder, "pretrained"));
await writePictures(join(folder, "pictures"), 320);

const pictures = await data.imageFolder(join(folder, "pictures"), {
  size: [28, 28],
  channels: 1,
  validationSplit: 0.5,
  seed: 1,
});
const [training, heldOut] = [pictures.training.batch(32), pictures.validation.batch(32)];

// `millrace show FOLDER/pretrained --tensors` lists the places to cut at. This is the end of the last block.
const base = new nn.Loaded(await tf.loadSavedModel(join(folder, "pretrained")), { output: "Relu_2" });
const model = new nn.Sequential([
  new nn.Resizing(28, 28),
  new nn.Rescaling(1 / 255),
  new nn.RandomRotation(0.02),
  base,
  new nn.GlobalAveragePooling(),
  new nn.Dense(pictures.classNames.length),
]);

base.trainable = false;
await nn.fit(model, training, { ...scoring, optimizer: new nn.Adam({ learningRate: 0.02 }), epochs: 8 });
const frozen = await nn.evaluate(model, heldOut, scoring);
console.log(`held-out accuracy with a frozen base: ${frozen.accuracy.toFixed(3)}`);

base.trainable = true;
await nn.fit(model, training, { ...scoring, optimizer: new nn.Adam({ learningRate: 0.001 }), epochs: 8 });
const tuned = await nn.evaluate(model, heldOut, scoring);
console.log(`held-out accuracy after fine-tuning: ${tuned.accuracy.toFixed(3)}`);
// Guessing scores 0.2.
assert.ok(frozen.accuracy > 0.7 && tuned.accuracy > 0.9 && tuned.accuracy > frozen.accuracy);

// The saved model takes pixels from 0 to 255, in pictures of any size.
await save(model, join(folder, "model"), null);
console.log(`saved to ${join(folder, "model")}`);
