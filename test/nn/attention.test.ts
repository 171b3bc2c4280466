import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { total } from "../../src/core/arrays.ts";
import { assertRecorded } from "./keras-support.ts";
import { assertCaseAgrees, assignRecorded, openSpec, recorded } from "./sequence-support.ts";
import { assertClose, refuses, sample } from "./support.ts";

const KINDS = { MultiHeadAttention: nn.MultiHeadAttention, GroupQueryAttention: nn.GroupQueryAttention };

for (const [at, { kind, sizes, options, mask, ...answers }] of recorded.attention.entries()) {
  test(`${kind} matches Keras with ${JSON.stringify(options)}${mask ? " and a mask" : ""}`, () => {
    const layer = new KINDS[kind](...sizes, options);
    const call = (query, value, key) => layer.call({ query, value, key, mask: mask ?? undefined });
    assertCaseAgrees(at, answers, layer, call, { joinsHeads: true });
  });
}

for (const [at, { options, place, ...answers }] of recorded.rotary.entries()) {
  test(`RotaryEmbedding has KerasHub's formula with ${JSON.stringify({ ...options, ...place })}`, () => {
    const layer = new nn.RotaryEmbedding(options);
    assertCaseAgrees(at, answers, layer, (sequence) => layer.call({ sequence, ...place }));
  });
}

test("attention turns each head's queries and keys", () => {
  const rotary = new nn.RotaryEmbedding({ maxWavelength: 50 });
  const layer = new nn.GroupQueryAttention(4, 4, 2, { causal: true, rotary, useBias: false });
  assertCaseAgrees(1, recorded.rotaryAttention, layer, (x) => layer.call(x), { joinsHeads: true });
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

// With a KeyValueCache.

const batch = sample([2, 6, 4], { dtype: "float32" });
const part = (range, of = batch) => of.slice(":", range);
const causal = (options = {}) => new nn.GroupQueryAttention(2, 4, 2, { causal: true, ...options });
const assertSame = (actual, expected) => assertClose(actual, expected, 1e-5);

test("a prompt and then single tokens give what the whole sequence does, traced or not", () => {
  const twice = causal({ rotary: new nn.RotaryEmbedding(), slidingWindow: 4 });
  const model = new nn.Sequential([new nn.RotaryEmbedding(), twice, twice]);
  const whole = model.call(batch);
  const cache = new nn.KeyValueCache(6, { batchSize: 2 });
  const step = (tokens) => cache.extend(() => model.call(tokens));
  for (const way of [tf.function(step, { inputSignature: [openSpec(batch)] }), step]) {
    cache.reset();
    const pieces = [":3", "3:4", "4:"].map((range) => way(part(range)));
    assertSame(tf.concat(pieces, { axis: 1 }), whole);
    assert.equal(cache.length.item(), 6);
  }
});

test("two generations share a model and a traced function, and a cache is no part of the model", () => {
  const model = Object.assign(new nn.Sequential([causal()]), { cache: new nn.KeyValueCache(6) });
  const runs = [batch, batch.neg()].map((tokens, at) => ({
    tokens,
    cache: at > 0 ? new nn.KeyValueCache(6) : model.cache,
  }));
  let traces = 0;
  const step = tf.function((cache, tokens) => {
    traces++;
    return cache.extend(() => model.call(tokens));
  });
  const expected = runs.map(({ tokens }) => model.call(tokens));
  const names = Object.keys(model.namedVariables);
  for (const range of ["0:1", "1:2", "2:3"]) {
    for (const [at, { tokens, cache }] of runs.entries()) {
      assertSame(step(cache, part(range, tokens)), part(range, expected[at]));
    }
  }
  assert.equal(traces, 2);
  assert.deepEqual(Object.keys(model.namedVariables), names);
});

test("a mask covers the cached keys, and attention to another sequence is not cached", () => {
  const [own, cross] = [causal(), new nn.MultiHeadAttention(1, 2)];
  const mask = tf.tensor([[[true, false, true]], [[true, true, true]]]);
  const decode = (query, keys) =>
    cross.call({ query: own.call({ query, mask: mask.slice("...", keys) }), value: batch });
  const cache = new nn.KeyValueCache(3);
  cache.extend(() => decode(part(":2"), ":2"));
  const last = cache.extend(() => decode(part("2:3"), ":3"));
  assertSame(last, part("2:", decode(part(":3"), ":3")));
});

test("a step writes in place and reads only what is live", () => {
  const [layer, cache, token] = [causal(), new nn.KeyValueCache(50_000), part(":1")];
  const step = () => cache.extend(() => layer.call(token));
  for (const way of [step, tf.function(step)]) {
    way();
    const { entries } = tf.profile(way);
    const bytes = total(entries.map((entry) => 1e6 * entry.gigabytesPerSecond * entry.milliseconds));
    assert.ok(bytes < 50_000, `${bytes} bytes`);
  }
});

test("a step that does not fit is refused, and adds nothing", () => {
  const [layer, cache] = [causal(), new nn.KeyValueCache(3)];
  const step = (tokens) => cache.extend(() => layer.call(tokens));
  step(part(":2"));
  for (const way of [step, tf.function(step)]) refuses(() => way(part(":2")), /is full. Its capacity is 3.*\[4\]/);
  refuses(() => step(tf.ones([1, 1, 4])), /takes float32 \[2, 2, 1, 2\].*but got float32 \[1, 2, 1, 2\]/);
  refuses(() => cache.extend(() => layer.call({ query: part(":1"), value: batch })), /the step's 1 new tokens/);
  refuses(() => cache.extend(() => causal().call(part(":1"))), /each model its own cache/);
  assertSame(step(part("2:3")), part("2:3", layer.call(batch)));
});

test("a cache refuses what would give wrong answers", () => {
  const [layer, token] = [causal(), part(":1")];
  const extend = (apply) => new nn.KeyValueCache(3).extend(apply);
  const tracedOutside = tf.function(() => layer.call(token));
  tracedOutside();
  refuses(() => extend(tracedOutside), /cannot reach into a traced function/);
  refuses(() => extend(() => new nn.MultiHeadAttention(1, 2).call(token)), /no attention layer that is causal/);
  const open = tf.function((tokens) => extend(() => layer.call(tokens)), { inputSignature: [openSpec(batch)] });
  refuses(() => open(token), /needs a batchSize/);
  refuses(() => tf.grad((tokens) => extend(() => layer.call(tokens)).sum())(token), /for inference/, "NOT_FOUND");
  const cache = new nn.KeyValueCache(3);
  cache.extend(() => layer.call(layer.call(token)));
  refuses(() => cache.extend(() => layer.call(token)), /left out an attention layer/);
});

test("a traced function may construct a cache and fill it in a loop", () => {
  const layer = causal();
  const generate = tf.function((first) => {
    const cache = new nn.KeyValueCache(3);
    const body = (token) => [cache.extend(() => layer.call(token))];
    return tf.whileLoop(() => cache.length.less(3), body, [first])[0];
  });
  let tokens = part(":1");
  for (let count = 0; count < 3; count++) tokens = tf.concat([tokens, part("-1:", layer.call(tokens))], { axis: 1 });
  for (let call = 0; call < 2; call++) assertSame(generate(part(":1")), part("-1:", tokens));
});
