// Attention layers at lengths where the compiler takes other paths.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { times } from "../../src/core/arrays.ts";
import { assertClose } from "../nn/support.ts";
import { countCompilations } from "../support/compilations.ts";

test("long grouped attention needs no memory for all its scores", () => {
  const layer = new nn.GroupQueryAttention(16, 2, 1, { causal: true, rotary: new nn.RotaryEmbedding() });
  const x = tf.random.normal([1, 2048, 4], { seed: [1, 2] });
  const y = tf.withRunOptions({ memoryBudget: 12 * 2 ** 20 }, () => tf.function(() => layer.call(x))());
  assertClose(y.slice(":", ":4"), layer.call(x.slice(":", ":4")), 1e-5);
});

test("no position is compiled for, even where a long sum's last chunk is at its longest", () => {
  const [layer, cache] = [new nn.MultiHeadAttention(1, 16, { causal: true }), new nn.KeyValueCache(2048)];
  const tokens = tf.random.normal([1, 1540, 4], { seed: [1, 2] });
  const step = tf.function((some) => cache.extend(() => layer.call(some)));
  const pairs = times(10, (at) => tokens.slice(":", `${1520 + 2 * at}:${1522 + 2 * at}`));
  step(tokens.slice(":", ":1520"));
  const found = [step(pairs[0])];
  const count = countCompilations();
  found.push(...pairs.slice(1).map((pair) => step(pair)));
  assert.ok(count() <= 1, `${count()} compilations`);
  assertClose(tf.concat(found, { axis: 1 }), layer.call(tokens).slice(":", "1520:"), 1e-5);
});
