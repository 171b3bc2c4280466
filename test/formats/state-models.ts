// Models with tables, preprocessing and custom gradients, in the form of TRACED_MODELS in save-support.ts.

import * as tf from "millrace";
import * as nn from "millrace/nn";
import { ROWS, sample, signed } from "./save-support.ts";

export const WORDS = { name: "words", dtype: "string", shape: [null] };
export const int64 = (values) => tf.tensor(values, { dtype: "int64" });
export const find = (table, keys, fallback = int64(-1)) =>
  tf.executeOp("LookupTableFindV2", [table, keys, fallback])[0];
export const insert = (table, keys, values) => tf.executeOp("LookupTableInsertV2", [table, keys, values]);

export function newTable(op, entries, attrs = {}, markers = []) {
  const [table] = tf.executeOp(op, markers, { key_dtype: "string", value_dtype: "int64", ...attrs });
  if (entries) tf.executeOp("LookupTableImportV2", [table, Object.keys(entries), int64(Object.values(entries))]);
  return table;
}

const serving = (inputs) => ({ signature: "serving_default", inputs });
const withWords = (signature, ...words) => ({ signature, inputs: { words: tf.tensor(words) } });
const rows = () => [1, 3].map((count) => serving({ x: sample([count, 3]) }));
const weights = (name, shape = [3, 3]) => tf.variable(sample(shape, name.length).mul(0.5), { name });

export const STATE_MODELS = {
  "preprocessing of raw inputs": async () => {
    const texts = ["The cat, the hat", "Élan vital", "a cat"];
    const tokens = new nn.TextVectorization({ outputSequenceLength: 4 });
    const pairs = new nn.TextVectorization({ outputMode: "tfIdf", ngrams: 2, split: "character", maxTokens: 6 });
    const city = new nn.StringLookup({ outputMode: "oneHot", numOovIndices: 2 });
    const id = new nn.IntegerLookup({ outputMode: "count", vocabulary: [7, 2 ** 40], numOovIndices: 0 });
    const norm = new nn.Normalization();
    await Promise.all([
      tokens.adapt(texts),
      pairs.adapt(texts),
      city.adapt(["Köln", "Oslo"]),
      norm.adapt(sample([5, 3])),
    ]);
    const embedded = new nn.Sequential([tokens, new nn.Embedding(tokens.vocabularySize(), 2), new nn.Flatten()]);
    const pixels = new nn.Sequential([
      new nn.Rescaling(1 / 255),
      new nn.Resizing(3, 3, { cropToAspectRatio: true }),
      new nn.RandomFlip(),
      new nn.CenterCrop(2, 2),
      new nn.Flatten(),
    ]);
    const head = new nn.Dense(2);
    const body = (text, cities, ids, x, image) => {
      const parts = [embedded.call(text), pairs.call(text), city.call(cities), id.call(ids)];
      return { y: head.call(tf.concat([...parts, norm.call(x), pixels.call(image)], { axis: 1 })) };
    };
    const serving_default = signed(
      body,
      { ...WORDS, name: "text" },
      { ...WORDS, name: "city" },
      { name: "ids", dtype: "int64", shape: [null, null] },
      ROWS,
      { name: "image", dtype: "uint8", shape: [null, null, null, 1] },
    );
    const inputsFor = (text, cities) => ({
      text: tf.tensor(text),
      city: tf.tensor(cities),
      ids: int64(text.map(() => [7, 2 ** 40, 7])),
      x: sample([text.length, 3]),
      image: sample([text.length, 4, 3 * text.length, 1])
        .abs()
        .mul(50)
        .cast("uint8"),
    });
    const calls = [inputsFor(["THE Élan dog!", ""], ["Köln", "Århus"]), inputsFor([""], [""])].map(serving);
    return { signatures: { serving_default }, calls, hasGradient: true };
  },

  "a user's tables of each kind": () => {
    const fixed = newTable("AnonymousHashTable", { mill: 1, race: 2 });
    const counts = newTable("AnonymousMutableHashTable", { mill: 5 });
    const vectors = newTable("MutableHashTableOfTensorsV2", { race: [3, 4] }, { value_shape: [2] });
    const dense = newTable("AnonymousMutableDenseHashTable", undefined, { initial_num_buckets: 4 }, ["", "-"]);
    insert(dense, ["pond", "weir"], int64([8, 9]));
    const attrs = { shared_name: "saved by name" };
    newTable("HashTableV2", { weir: 6 }, attrs);
    const named = (words) => find(newTable("HashTableV2", undefined, attrs), words);
    const look = (words) => ({
      fixed: find(fixed, words),
      counts: find(counts, words),
      vectors: find(vectors, words, int64([0, 0])),
      dense: find(dense, words),
      named: tf.cond(
        tf.size(words).greater(0),
        () => named(words).add(find(fixed, words)),
        () => int64([]),
      ),
    });
    const count = (words) => {
      insert(counts, words, find(counts, words, int64(0)).add(1));
      return { size: tf.executeOp("LookupTableSizeV2", [counts])[0] };
    };
    const all = withWords("look", "mill", "race", "pond", "weir");
    const calls = [all, withWords("count", "mill", "pond"), all];
    return { signatures: { look: signed(look, WORDS), count: signed(count, WORDS) }, calls };
  },

  "custom gradients of several results, with a variable and constants": () => {
    const [w, gain, scale] = [weights("w"), weights("gain", [3]), sample([3], 4)];
    const split = tf.customGradient((x, steps) => {
      const kept = x.exp();
      return {
        value: [x.mul(gain).mul(scale), x.sin(), steps.add(1)],
        gradient: ([first, second]) => [
          tf.concat([first, second], { axis: 1 }).slice(":", "2:5").mul(kept),
          null,
          first.mul(gain).sum({ axis: 0 }),
        ],
      };
    });
    const reverse = tf.function(
      tf.customGradient((x) => ({ value: x.mul(2), gradient: (dy) => dy.mul(x.cos()).neg() })),
    );
    const body = (x) => {
      const [y, other] = split(reverse(x.matMul(w)), tf.size(x));
      return { y, other };
    };
    return { signatures: { serving_default: signed(body, ROWS) }, calls: rows(), hasGradient: true };
  },

  "a custom gradient in a loop": () => {
    const w = weights("w");
    const clip = tf.customGradient((x) => ({ value: x, gradient: (dy) => dy.maximum(-0.1).minimum(0.1) }));
    const step = (at, state) => [at.add(1), clip(state.matMul(w))];
    const body = (x) => ({ y: tf.whileLoop((at) => at.less(2), step, [tf.tensor(0, { dtype: "int32" }), x])[1] });
    return { signatures: { serving_default: signed(body, ROWS) }, calls: rows(), hasGradient: true };
  },
};
