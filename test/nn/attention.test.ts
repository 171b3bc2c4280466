import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertRecorded } from "./keras-support.ts";
import { assertAgreesTracedOrNot, assignRecorded, recorded } from "./sequence-support.ts";
import { assertClose, refuses, sample } from "./support.ts";

const KINDS = { MultiHeadAttention: nn.MultiHeadAttention, GroupQueryAttention: nn.GroupQueryAttention };

for (const { kind, sizes, options, mask, ...answers } of recorded.attention) {
  test(`${kind} matches Keras with ${JSON.stringify(options)}${mask ? " and a mask" : ""}`, () => {
    const layer = new KINDS[kind](...sizes, options);
    const call = (query, value, key) => layer.call({ query, value, key, mask: mask ?? undefined });
    assertAgreesTracedOrNot(answers, layer, call, { joinsHeads: true });
  });
}

for (const { options, place, ...answers } of recorded.rotary) {
  test(`RotaryEmbedding has KerasHub's formula with ${JSON.stringify({ ...options, ...place })}`, () => {
    const layer = new nn.RotaryEmbedding(options);
    assertAgreesTracedOrNot(answers, layer, (sequence) => layer.call({ sequence, ...place }));
  });
}

test("attention turns each head's queries and keys", () => {
  const rotary = new nn.RotaryEmbedding({ maxWavelength: 50 });
  const layer = new nn.GroupQueryAttention(4, 4, 2, { causal: true, rotary, useBias: false });
  assertAgreesTracedOrNot(recorded.rotaryAttention, layer, (x) => layer.call(x), { joinsHeads: true });
});

test("every projection has the initializers, and Keras's penalties", () => {
  const layer = new nn.MultiHeadAttention(1, 2, {
    kernelInitializer: nn.initializers.constant(2),
    biasInitializer: nn.initializers.ones(),
    kernelRegularizer: nn.regularizers.l2(0.1),
    biasRegularizer: nn.regularizers.l1(0.2),
  });
  const x = tf.ones([1, 2, 2]);
  layer.call(x);
  assertClose(
    layer.variables.map((variable) => variable.mean().item()),
    [2, 1, 2, 1, 2, 1, 2, 1],
  );
  assignRecorded(layer, recorded.attentionPenalty.weights);
  assertRecorded(layer.callWithPenalty(x).penalty, recorded.attentionPenalty.penalty);
});

test('with causal: "end", a short query is the end of its keys', () => {
  const options = { causal: "end", slidingWindow: 3, rotary: new nn.RotaryEmbedding() };
  const [layer, x] = [new nn.MultiHeadAttention(1, 2, options), sample([1, 5, 2])];
  assertClose(layer.call({ query: x.slice(":", "3:"), value: x }), layer.call(x).slice(":", "3:"));
});

test("long grouped attention needs no memory for all its scores", () => {
  const layer = new nn.GroupQueryAttention(16, 2, 1, { causal: true, rotary: new nn.RotaryEmbedding() });
  const x = tf.random.normal([1, 2048, 4], { seed: [1, 2] });
  const y = tf.withRunOptions({ memoryBudget: 12 * 2 ** 20 }, () => tf.function(() => layer.call(x))());
  assertClose(y.slice(":", ":4"), layer.call(x.slice(":", ":4")), 1e-5);
});

test("attention and rotary embeddings name what does not fit", () => {
  const [attention, rotary, x] = [new nn.MultiHeadAttention(1, 2), new nn.RotaryEmbedding(), tf.ones([1, 3, 2])];
  refuses(() => new nn.GroupQueryAttention(2, 4, 3), /4 heads do not divide among 3/);
  refuses(() => new nn.MultiHeadAttention(1, 3, { rotary }), /headSize must be even/);
  refuses(() => attention.call({ query: x, key: tf.ones([1, 2, 2]) }), /equally long/);
  refuses(() => attention.call({ query: x, mask: [[[true, false]]] }), /here \[1, 3, 3\], but is bool \[1, 1, 2\]/);
  refuses(() => rotary.call(tf.ones([1, 2, 3])), /in pairs, but there are 3/);
  refuses(() => rotary.call({ sequence: x, positions: [1] }), /shape \[3\] or \[1, 3\], but has \[1\]/);
  refuses(() => rotary.call({ sequence: x, start: 1, positions: [1, 2, 3] }), /not both/);
  assert.deepEqual(attention.call(tf.ones([1, 0, 2])).shape, [1, 0, 2]);
});
