// A small GPT learns the characters of the Apache License, and then goes on from a prompt with a key/value cache.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import * as tf from "millrace";
import * as nn from "millrace/nn";

const [WIDTH, CONTEXT, STRIDE, EPOCHS, BATCH] = [64, 64, 8, 12, 16];
tf.random.setSeed(1);

const license = await readFile(new URL("../../LICENSE", import.meta.url), "utf8");
const text = license.replace(/\s+/g, " ").toLowerCase();
const alphabet = [...new Set(text)].sort();
const encode = (characters: string): number[] => [...characters].map((character) => alphabet.indexOf(character));

class Block extends nn.Layer {
  attention = new nn.Sequential([
    new nn.RMSNorm(),
    // Four heads of 16 features share two heads of keys and values.
    new nn.GroupQueryAttention(16, 4, 2, { causal: true, rotary: new nn.RotaryEmbedding(), useBias: false }),
  ]);
  feedForward = new nn.Sequential([
    new nn.RMSNorm(),
    new nn.Dense(4 * WIDTH, { activation: "silu" }),
    new nn.Dense(WIDTH),
  ]);

  protected forward(x: tf.Tensor): tf.Tensor {
    const attended = x.add(this.attention.call(x));
    return attended.add(this.feedForward.call(attended));
  }
}

const model = new nn.Sequential([
  new nn.Embedding(alphabet.length, WIDTH),
  new Block(),
  new Block(),
  new nn.RMSNorm(),
  new nn.Dense(alphabet.length),
]);

// The label of each character is the next one.
const starts = Array.from({ length: Math.floor((text.length - CONTEXT) / STRIDE) }, (_, at) => at * STRIDE);
const passages = starts.map((start) => encode(text.slice(start, start + CONTEXT + 1)));
const windows = tf.tensor(passages, { dtype: "int32" });
const data = { x: windows.slice(":", ":-1"), y: windows.slice(":", "1:") };

const loss = nn.losses.sparseSoftmaxCrossEntropy;
const learningRate = nn.schedules.cosineDecay(0.01, EPOCHS * Math.ceil(starts.length / BATCH));
const optimizer = new nn.AdamW({ learningRate, globalClipNorm: 1 });
await nn.fit(model, data, { loss, optimizer, epochs: EPOCHS, batchSize: BATCH });

// A model that knew only how common each character is could not get below this entropy.
const shares = alphabet.map((character) => (text.split(character).length - 1) / text.length);
const entropy = shares.reduce((sum, share) => sum - share * Math.log(share), 0);
const scores = await nn.evaluate(model, data, { loss });
console.log(`Training loss ${scores.loss.toFixed(2)}, against an entropy of ${entropy.toFixed(2)}`);
assert.ok(scores.loss < entropy / 4);

const likeliestAfter = (tokens: tf.Tensor): tf.Tensor => model.call(tokens).slice(0, -1).argMax({ dtype: "int32" });
const inputSignature = [{ dtype: "int32", shape: [1, null] }] as const;
const toTokens = (characters: string): tf.Tensor => tf.tensor([encode(characters)], { dtype: "int32" });
const prompt = "subject to the terms ";

// With a cache, the model reads the prompt once, and then only the newest character.
const cache = new nn.KeyValueCache(CONTEXT);
const step = tf.function((tokens: tf.Tensor) => cache.extend(() => likeliestAfter(tokens)), { inputSignature });
let [generated, newest] = [prompt, prompt];
while (generated.length < CONTEXT) {
  newest = alphabet[step(toTokens(newest)).item()];
  generated += newest;
}
console.log(generated);

// Without one, it reads the whole text again for each character.
const reread = tf.function(likeliestAfter, { inputSignature });
let expected = prompt;
while (expected.length < CONTEXT) expected += alphabet[reread(toTokens(expected)).item()];
assert.equal(generated, expected);
assert.match(generated, /^subject to the terms and conditions /);
