import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose, flat, refuses, sample } from "./support.ts";

const training = { training: true };
const rejects = (promise, message, code = "INVALID_ARGUMENT") =>
  assert.rejects(promise, { name: "MillraceError", code, message });

test("Normalization stays accurate over many batches with a large mean, and passes over NaN", async () => {
  async function* batches() {
    for (let at = 0; at < 300; at++) {
      yield { x: [[1e9 + (at % 3), at % 2 ? Number.NaN : at % 4]], y: [0] };
      if (at === 7) yield tf.zeros([0, 2]);
    }
  }
  const layer = new nn.Normalization();
  await layer.adapt(batches());
  assertClose(layer.mean, [1e9 + 1, 1], 1e-14);
  assertClose(layer.variance, [2 / 3, 1], 1e-6);
  assertClose(layer.call(tf.tensor([[1e9 + 2, 3]], { dtype: "float64" })), [Math.sqrt(1.5), 2], 1e-5);
});

test("Normalization gives 0 for a constant feature, and takes integers", async () => {
  const layer = new nn.Normalization();
  await layer.adapt([tf.tensor([[7, 1]], { dtype: "uint8" }), tf.tensor([[7n, 3n]])]);
  assert.deepEqual(layer.call(tf.tensor([[7, 4]], { dtype: "int32" })).toArray(), [[0, 2]]);
});

test("Normalization refuses what would give wrong statistics, and keeps those that it had", async () => {
  const layer = new nn.Normalization();
  refuses(() => layer.call([[1]]), /no mean yet\. Await its adapt/, "FAILED_PRECONDITION");
  await layer.adapt(tf.tensor([0, 0, 2, 4], { shape: [2, 2] }));
  await rejects(layer.adapt([[1, Number.NaN]]), /feature 1 has no values, or only NaN/);
  await rejects(layer.adapt([[Infinity, 1]]), /feature 0 has an infinite value/);
  await rejects(layer.adapt([1, 2, 3]), /give axis: null/);
  await rejects(layer.adapt([tf.ones([1, 2]), tf.ones([1, 3])]), /features \[3\], but the first had \[2\]/);
  await rejects(layer.adapt([{ age: [1], size: [2] }]), /has \{ age, size \}, but must be one tensor/);
  await rejects(layer.adapt([].values()), /no examples/);
  assert.deepEqual(layer.mean.toArray(), [1, 2]);
  refuses(() => layer.call([[1]]), /has shape \[1, 1\], but the statistics are for \[\?, 2\]/);
  const open = tf.function((x) => layer.call(x), { inputSignature: [{ dtype: "float32", shape: [null, null] }] });
  refuses(() => open(tf.ones([1, 1])), /EnsureShape/);
  refuses(() => new nn.Normalization({ mean: 0 }), /both mean and variance/);
  refuses(() => new nn.Normalization({ mean: 0, variance: -1 }), /the variance -1/);
  await rejects(new nn.Normalization({ mean: 0, variance: 1 }).adapt([[1]]), /was given/, "FAILED_PRECONDITION");
});

test("adapting again, or assigning, takes effect in a traced function, and nothing becomes trainable", async () => {
  const [norm, lookup] = [new nn.Normalization({ axis: null }), new nn.StringLookup({ outputMode: "oneHot" })];
  await Promise.all([norm.adapt([1, 3]), lookup.adapt(["a"])]);
  const both = tf.function(() => [norm.call([4]), lookup.call(["a"])]);
  assert.deepEqual(both().map(flat), [[2], [0, 1]]);
  await Promise.all([norm.adapt([3, 5]), lookup.adapt(["a", "b"])]);
  assert.deepEqual(both().map(flat), [[0], [0, 0, 1]]);
  norm.mean.assign(1);
  tf.scope(() => lookup.setVocabulary(["a", "c"]));
  assert.deepEqual(both().map(flat), [[3], [0, 1, 0]]);

  const model = new nn.Sequential([lookup, norm]);
  model.trainable = false;
  model.trainable = true;
  assert.deepEqual(model.trainableVariables, []);
});

test("a vocabulary does not depend on how the data is cut, and holds any bytes", async () => {
  const texts = ["b a b", "c", "a b", ""];
  const [whole, cut] = [0, 1].map(() => new nn.TextVectorization({ outputMode: "tfIdf" }));
  await whole.adapt(texts);
  await cut.adapt(new Set([texts.slice(0, 3), [], texts[3]]));
  assert.deepEqual(cut.getVocabulary({ includeSpecialTokens: false }), ["b", "a", "c"]);
  assert.deepEqual(cut.idfWeights.toArray(), whole.idfWeights.toArray());

  const bytes = tf.tensor([Uint8Array.of(0xfe), Uint8Array.of(0xff)], { dtype: "string" });
  const lookup = new nn.StringLookup();
  await lookup.adapt(bytes);
  assert.deepEqual(lookup.call(bytes).toArray(), [2n, 1n]);
});

test("lookups refuse what they would misread", async () => {
  refuses(() => new nn.StringLookup().vocabularySize(), /no vocabulary yet/, "FAILED_PRECONDITION");
  refuses(() => new nn.StringLookup({ vocabulary: ["a", "b", "a"] }), /has "a" twice/);
  refuses(() => new nn.StringLookup({ vocabulary: ["a", ""], maskToken: "" }), /mask or OOV token ""/);
  refuses(() => new nn.StringLookup({ vocabulary: ["a", "b"], maxTokens: 2 }), /3 tokens .* maxTokens is 2/);
  refuses(() => new nn.StringLookup({ vocabulary: ["a"], outputMode: "tfIdf" }), /idfWeights/);
  refuses(() => new nn.StringLookup({ invert: true, outputMode: "count" }), /invert needs/);
  refuses(() => new nn.TextVectorization({ outputMode: "count", outputSequenceLength: 2 }), /outputSequenceLength/);
  refuses(() => new nn.IntegerLookup({ vocabulary: [1] }).call(tf.tensor([1.5])), /integers, but got float32/);
  refuses(() => new nn.TextVectorization({ vocabulary: ["a"] }).call([["a", "b"]]), /\[batch\] or \[batch, 1\]/);
  const strict = new nn.StringLookup({ vocabulary: ["a"], numOovIndices: 0 });
  refuses(() => tf.function((x) => strict.call(x))(tf.tensor(["a", "zebra"])), /vocabulary lacks.*zebra/s);
  await rejects(strict.adapt(["b"]), /was given its vocabulary/, "FAILED_PRECONDITION");
  await rejects(new nn.TextVectorization().adapt(["", "?"]), /no tokens/);
});

test("TextVectorization takes functions, and a trace knows the shape of its result", async () => {
  const layer = new nn.TextVectorization({
    standardize: (texts) => tf.strings.lower(texts, { encoding: "utf-8" }),
    split: (texts) => tf.strings.split(texts, { separator: ";" }),
    outputSequenceLength: 3,
  });
  await layer.adapt(["É a;b", "é A"]);
  const traced = tf.function((texts) => {
    const indices = layer.call(texts);
    assert.deepEqual(indices.shape, [1, 3]);
    return indices;
  });
  assert.deepEqual(traced(tf.tensor(["B;É A"])).toArray(), [[3n, 2n, 0n]]);
});

const ramps = (count, height, width) =>
  tf.tensor(
    Array.from({ length: count * height * width }, (_, at) => at % (height * width)),
    { dtype: "uint8", shape: [count, height, width, 1] },
  );
const distinctImages = (batch) => [...new Set(batch.toArray().map(String))].sort();

test("each image is flipped and cropped on its own, in training only", () => {
  tf.random.setSeed(1);
  const flip = new nn.RandomFlip();
  assert.deepEqual(distinctImages(flip.call(ramps(32, 2, 2), training)), ["0,1,2,3", "1,0,3,2", "2,3,0,1", "3,2,1,0"]);
  assert.deepEqual(distinctImages(flip.call(ramps(32, 2, 2))), ["0,1,2,3"]);
  const mirrored = new nn.RandomFlip("horizontal").call(ramps(32, 2, 2), training);
  assert.deepEqual(distinctImages(mirrored), ["0,1,2,3", "1,0,3,2"]);

  const crop = new nn.RandomCrop(2, 2);
  assert.deepEqual(distinctImages(crop.call(ramps(32, 2, 4), training)), ["0,1,4,5", "1,2,5,6", "2,3,6,7"]);
  assert.deepEqual(distinctImages(crop.call(ramps(32, 2, 4))), ["1,2,5,6"]);
  assert.deepEqual(distinctImages(crop.call(ramps(32, 1, 3), training)), ["1,1,1,1"]);
});

test("image layers give the same for sizes that a trace does not know, and follow the seed", () => {
  const layers = [
    new nn.Resizing(3, 2, { cropToAspectRatio: true, interpolation: "lanczos3" }),
    new nn.Resizing(3, 2, { padToAspectRatio: true }),
    new nn.CenterCrop(3, 2),
    new nn.RandomCrop(3, 2),
  ];
  const rotation = new nn.RandomRotation(0.2);
  const all = (x) => {
    const results = layers.map((layer) => layer.call(x, training));
    for (const { shape } of results) assert.deepEqual(shape.slice(1), [3, 2, 1]);
    return [...results, rotation.call(x, training)];
  };
  const traced = tf.function(all, { inputSignature: [{ dtype: "float32", shape: [null, null, null, 1] }] });
  const x = sample([2, 4, 5, 1], { dtype: "float32" });
  const [expected, actual] = [all, traced].map((f) => {
    tf.random.setSeed(1);
    return f(x);
  });
  for (const [at, result] of actual.entries()) assertClose(result, expected[at], 1e-5);
});
