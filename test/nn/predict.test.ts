import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as data from "millrace/data";
import * as nn from "millrace/nn";
import { assertClose, sample } from "./support.ts";

const x = sample([21, 3], { dtype: "float32" });

test("predict gives the outputs of all examples in order, as in inference, from each form of data", async () => {
  const model = new nn.Sequential([new nn.Dense(2), new nn.Dropout(0.5)]);
  const expected = model.call(x);
  const cut = () => nn.batches({ x, y: x }, { batchSize: 8 });
  for (const given of [x, x.toArray(), tf.variable(x), cut, data.fromTensorSlices(x).batch(8)]) {
    const result = await nn.predict(model, given, { batchSize: 8 });
    assert.deepEqual(result.shape, [21, 2]);
    assertClose(result, expected, 1e-6);
  }
  assert.deepEqual((await nn.predict(model, tf.zeros([0, 3]))).shape, [0, 2]);
  await assert.rejects(nn.predict(model, x, { signal: AbortSignal.abort() }), { code: "CANCELLED" });
});

test("predict takes and gives several tensors, strings too", async () => {
  const names = Array.from({ length: 21 }, (_, at) => `n${at}`);
  const model = new nn.Sequential([([numbers, text]) => ({ sums: numbers.sum({ axis: 1 }), texts: [text] })]);
  const { sums, texts } = await nn.predict(model, [x, tf.tensor(names)], { batchSize: 4 });
  assertClose(sums, x.sum({ axis: 1 }), 1e-6);
  assert.deepEqual(texts[0].toArray(), names);
});

test("predict refuses outputs that cannot be joined", async () => {
  await assert.rejects(nn.predict(new nn.Sequential([(input) => input.sum()]), x), /a row for each of 21 examples/);
  const ragged = () => [{ x: tf.zeros([2, 3]) }, { x: tf.zeros([2, 4]) }];
  await assert.rejects(nn.predict(new nn.Sequential([]), ragged), /\[2, 3\] and another float32 \[2, 4\]/);
});

test("a summary has each layer's shape and size, and computes nothing", () => {
  class Model extends nn.Layer {
    body = new nn.Sequential([new nn.Conv2D(4, 3), new nn.BatchNorm(), new nn.Flatten()]);
    spare = new nn.Dense(1);
    #head = new nn.Dense(1000);
    #traced = tf.function((input) => this.#head.call(input));
    forward(input) {
      return this.#traced(this.body.call(input));
    }
  }
  const model = new Model();
  const table = nn.summary(model, { dtype: "float32", shape: [null, 5, 5, 1] });
  const expected = [
    "Layer          Class       Output             Parameters  Trainable",
    "body           Sequential  [?, 36]                    56         48",
    "body/layers/0  Conv2D      [?, 3, 3, 4]               40         40",
    "body/layers/1  BatchNorm   [?, 3, 3, 4]               16          8",
    "body/layers/2  Flatten     [?, 36]                     0          0",
    "spare          Dense       not called                  0          0",
    "(private)      Dense       [?, 1000]              37,000     37,000",
    "(all)          Model       [?, 1000]              37,056     37,048",
    "They take 149 KB.",
  ];
  const cells = (line) => line.split(/ {2,}/);
  assert.deepEqual(table.split("\n").map(cells), expected.map(cells));
  const images = tf.zeros([2, 5, 5, 1]);
  model.call(images);
  assert.equal(nn.summary(model, images).replaceAll(/ +/g, " "), table.replaceAll("?", "2").replaceAll(/ +/g, " "));
});
