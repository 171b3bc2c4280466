import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertRecorded, recordedFromKeras, tensorOf } from "./keras-support.ts";
import { assertClose, flat, refuses } from "./support.ts";

const keras = recordedFromKeras("training");
const [numbers, flags, logits] = ["numbers", "flags", "logits"].map((name) => tensorOf(keras.data[name]));
const oneHot = tf.oneHot(numbers, 4);
const [flag, logit] = [flags, logits].map((x) => x.slice(":", ":1"));
const { auc, confusionMatrix, f1, meanIoU, precision, recall, rootMeanSquaredError, topKAccuracy } = nn.metrics;
const identity = new nn.Sequential([]);
const loss = () => tf.tensor(0);

const CASES = [
  [
    { x: logit, y: flag },
    {
      precision: precision(),
      recall: recall(),
      "recall at 0.8": recall({ threshold: 0.8 }),
      f1: f1(),
      auc: auc(),
      "auc at 7 thresholds": auc({ thresholds: 7 }),
      "auc of precision": auc({ curve: "PR" }),
      "auc of precision at 7 thresholds": auc({ curve: "PR", thresholds: 7 }),
    },
  ],
  [
    { x: logits, y: flags },
    {
      "precision of flags": precision({ oneHot: false }),
      "recall of flag 2": recall({ oneHot: false, classId: 2 }),
      "macro f1 of flags": f1({ oneHot: false, average: "macro" }),
      "auc of flags": auc({ oneHot: false }),
      "macro auc of flags": auc({ oneHot: false, average: "macro" }),
      rmse: rootMeanSquaredError(),
    },
  ],
  [
    { x: logits, y: numbers },
    {
      "macro f1": f1({ average: "macro" }),
      "micro f1": f1({ average: "micro" }),
      "precision of class 1": precision({ classId: 1 }),
      "auc of class 1": auc({ classId: 1 }),
      "top 2": topKAccuracy(2),
      "mean IoU": meanIoU(4),
    },
  ],
  [
    { x: logits, y: oneHot },
    {
      "weighted f1": f1({ oneHot: true, average: "weighted" }),
      "precision of sure classes": precision({ oneHot: true, average: "micro", threshold: 0.5 }),
      "top 2 of one-hot": topKAccuracy(2),
    },
  ],
];

test("metrics over several batches are Keras's", async () => {
  const checked = [];
  for (const [data, metrics] of CASES) {
    const scores = await nn.evaluate(identity, data, { loss, metrics, batchSize: 10 });
    for (const name of Object.keys(metrics)) {
      assert.ok(Math.abs(scores[name] - keras.metrics[name]) < 1e-6, `${name}: ${scores[name]}`);
      checked.push(name);
    }
  }
  assert.deepEqual(checked.toSorted(), Object.keys(keras.metrics).toSorted());
});

test("a rare class has the recall of the whole data set, in fit too, whatever the batches", async () => {
  const isRare = (at) => at < 50;
  const y = tf.tensor(Array.from({ length: 1000 }, (_, at) => [Number(isRare(at))]));
  const x = tf.tensor(Array.from({ length: 1000 }, (_, at) => [isRare(at) && at >= 3 ? 1 : -1]));
  const model = new nn.Dense(1, { kernelInitializer: nn.initializers.ones() });
  const metrics = { recall: recall(), matrix: confusionMatrix(2) };
  const optimizer = new nn.SGD({ learningRate: 0 });
  const options = { loss: nn.losses.sigmoidCrossEntropy, metrics, optimizer, validation: { x, y }, progress: false };
  const [{ scores, validation }] = await nn.fit(model, { x, y }, options);
  for (const { recall, matrix } of [scores, validation]) {
    assert.equal(recall, 0.94);
    assert.deepEqual(matrix.flat(), [950, 0, 3, 47]);
  }
});

test("a confusion matrix is TensorFlow's, also over pixels and with an open batch", async () => {
  const matrix = confusionMatrix(4);
  const data = { x: logits.reshape([5, 2, 5, 4]), y: numbers.reshape([5, 2, 5]) };
  const scores = await nn.evaluate(identity, data, { loss, metrics: { matrix }, batchSize: 2 });
  assert.deepEqual(scores.matrix, keras.confusion);
  const inputSignature = [
    { dtype: "int32", shape: [null] },
    { dtype: "float32", shape: [null, 4] },
  ];
  assert.deepEqual(
    matrix.result(flat(tf.function(matrix.count, { inputSignature })(numbers, logits))),
    keras.confusion,
  );
});

test("a metric of one's own gets the totals of its counts", async () => {
  class Share {
    wanted = 1;
    count(labels) {
      return tf.stack([labels.equal(this.wanted).cast("int32").sum(), tf.size(labels)]);
    }
    result([hits, all]) {
      return hits / all;
    }
  }
  const data = { x: logits, y: numbers };
  const { share } = await nn.evaluate(identity, data, { loss, metrics: { share: new Share() } });
  assert.equal(share, flat(numbers).filter((number) => number === 1).length / 50);
  const unsummed = { count: (labels) => labels, result: () => 0 };
  await assert.rejects(nn.evaluate(identity, data, { loss, metrics: { unsummed } }), /32 counts .* 18 for this one/);
});

test("what could be misread is refused", async () => {
  refuses(() => recall().count(flags, logits), /Give oneHot: true .* or oneHot: false/);
  refuses(() => auc().count(numbers, logits), /Give average or classId/);
  refuses(() => recall({ oneHot: true }).count(flag, logit), /oneHot: true does not fit/);
  refuses(() => recall({ classId: 4 }).count(numbers, logits), /no such column/);
  refuses(() => recall({ classId: 1, average: "macro" }), /only one of/);
  refuses(() => recall().count(flag.reshape([50]), logit), /\[50\].*\[50, 1\]/);
  refuses(() => recall().count(numbers.expandDims(1), logits), /same shape/);
  refuses(() => confusionMatrix(3).count(numbers, logits), /do not have 3 classes/);
  for (const metric of [confusionMatrix(4), topKAccuracy(2), f1({ average: "macro" })]) {
    refuses(() => metric.count(numbers.add(1), logits), /4 is not in \[0, 4\)/);
  }
  const squashed = new nn.Sequential([(x) => x.sigmoid()]);
  await assert.rejects(nn.evaluate(squashed, { x: logit, y: flag }, { loss, metrics: { auc: auc() } }), /takes logits/);
  await assert.rejects(
    nn.evaluate(identity, { x: logit, y: flag }, { loss, metrics: { auc } }),
    /Call it, as in auc\(\)/,
  );
});

test("top-k counts ties for the label, masked classes not at all, and NaN against it", () => {
  const top = topKAccuracy(1);
  const hits = (row) => flat(top.count([0], [row]))[0];
  assert.deepEqual([hits([1, 1, 0]), hits([1, -Infinity, 0]), hits([NaN, 0, 0]), hits([0, 1, 0])], [1, 1, 0, 0]);
});

test("label smoothing is Keras's, gradients included, for numbered classes too", () => {
  const first = (x) => x.slice(":6");
  for (const [recorded, smoothable, labels] of [
    [keras.smoothed.sigmoid, nn.losses.sigmoidCrossEntropy, flags],
    [keras.smoothed.softmax, nn.losses.softmaxCrossEntropy, oneHot],
    [keras.smoothed.softmax, nn.losses.sparseSoftmaxCrossEntropy, numbers],
  ]) {
    const smooth = (scores) => smoothable.with({ labelSmoothing: 0.2 })(first(labels), scores);
    assertRecorded(smooth(first(logits)), recorded.value);
    assertRecorded(tf.grad(smooth)(first(logits)), recorded.gradient);
    const doubled = smoothable(first(labels), first(logits), { labelSmoothing: 0.2, sampleWeight: tf.fill([6], 2) });
    assertClose(doubled, 2 * recorded.value.values[0], 1e-6);
  }
});
