// Attention over a long sequence runs a block of rows at a time. Op by op it cannot, which gives the answer to compare with.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { generatedNames, onTarget } from "../support/backends.ts";
import { assertNearExact } from "../support/close-to-float64.ts";
import { guardSide } from "../support/open-sizes.ts";

const DEPTH = 8;
const noise = (shape, salt) => tf.random.normal(shape, { seed: [salt, 0] });
const lengthOf = (x) => tf.shape(x).slice(-2);
const scoresOf = (q, k) => q.matMul(k, { transposeB: true }).mul(0.3);

function isVisible(q, k) {
  return tf
    .range(0, lengthOf(q))
    .expandDims(1)
    .greaterEqual(tf.range(0, lengthOf(k)));
}

const FORMS = {
  plain: (q, k, v) => scoresOf(q, k).softmax().matMul(v),
  causal: (q, k, v) => tf.where(isVisible(q, k), scoresOf(q, k), -1e9).softmax().matMul(v),
  "causal, by a band": (q, k, v) => {
    const band = tf.linalg.bandPart(tf.ones([q.shape[2], k.shape[2]]), -1, 0);
    return tf.where(band.greater(0), scoresOf(q, k), Number.NEGATIVE_INFINITY).softmax().matMul(v);
  },
  "causal, where the filler counts": (q, k, v) => tf.where(isVisible(q, k), scoresOf(q, k), 0.5).softmax().matMul(v),
  "with an added mask": (q, k, v) =>
    scoresOf(q, k).add(isVisible(q, k).cast("float32").sub(1).mul(1e9)).softmax().matMul(v),
  "with a mask of keys": (q, k, v) =>
    tf.where(k.slice("...", 0).expandDims(2).greater(0), scoresOf(q, k), -1e9).softmax().matMul(v),
  "with heads after the positions": (...all) => {
    const [q, k, v] = all.map((x) => x.transpose([0, 2, 1, 3]).add(1));
    return tf.einsum("acbe,aecd->abcd", tf.einsum("aecd,abcd->acbe", k, q).softmax(), v);
  },
  "with no softmax": (q, k, v) => scoresOf(q, k).relu().matMul(v),
};

const inputsOf = (heads, queries, keys) =>
  [queries, keys, keys].map((length, at) => noise([1, heads, length, DEPTH], at));

/** The most often that any kernel runs. */
const repeatsIn = (call) => Math.max(...tf.profile(call, { warmupRuns: 0 }).entries.map(({ calls }) => calls));

for (const [at, target] of generatedNames.entries()) {
  for (const [name, attend] of Object.entries(FORMS)) {
    test(`attention ${name} on ${target}`, async () => {
      await guardSide(at % 2 ? "before" : "after");
      onTarget(target, () => {
        const [f, inputs] = [tf.function(attend), inputsOf(2, 1101, 1030)];
        assertNearExact(f(...inputs), attend(...inputs), name);
        if (at === 0) assert.ok(repeatsIn(() => f(...inputs)) > 1);
      });
    });
  }

  test(`an open length on ${target}`, () => {
    const spec = { dtype: "float32", shape: [1, 1, null, DEPTH] };
    const f = tf.function(FORMS.causal, { inputSignature: [spec, spec, spec] });
    onTarget(target, () => {
      for (const length of [1025, 1500]) {
        const inputs = inputsOf(1, length, length);
        assertNearExact(f(...inputs), FORMS.causal(...inputs), String(length));
      }
    });
  });

  test(`a NaN among the masked values spreads as it does op by op, on ${target}`, () => {
    onTarget(target, () => {
      const [q, k, v] = inputsOf(2, 1100, 1100);
      const spoiled = tf.executeOp("TensorScatterUpdate", [
        v,
        tf.tensor([[0, 1, 1099, 3]], { dtype: "int32" }),
        tf.tensor([Number.NaN]),
      ])[0];
      assertNearExact(tf.function(FORMS.causal)(q, k, spoiled), FORMS.causal(q, k, spoiled), "NaN");
    });
  });
}

test("memory is linear in the length, the mask's too", () => {
  const inputs = inputsOf(1, 8192, 8192);
  for (const name of ["causal", "causal, by a band", "with an added mask"]) {
    const y = tf.withRunOptions({ memoryBudget: 32 * 2 ** 20 }, () => tf.function(FORMS[name])(...inputs));
    assertNearExact(y.slice(0, 0, 0), inputs[2].slice(0, 0, 0), name);
  }
});

test("weights that something else needs are computed whole, and so are those of a gradient", () => {
  const inputs = inputsOf(2, 1100, 1100);
  const withWeights = (q, k, v) => {
    const weights = scoresOf(q, k).softmax();
    return [weights.matMul(v), weights.max({ axis: -1 })];
  };
  const withGradient = (q, k, v) => {
    const tape = new tf.GradientTape();
    tape.watch(q);
    return tape.gradient(
      tape.record(() => FORMS.causal(q, k, v).square().sum()),
      [q],
    );
  };
  for (const f of [withWeights, withGradient]) {
    const wanted = f(...inputs);
    for (const [at, result] of tf
      .function(f)(...inputs)
      .entries())
      assertNearExact(result, wanted[at], f.name);
  }
});

test("layers of it follow each other, with a variable updated between them", () => {
  const [q, k, v] = inputsOf(2, 1100, 1100);
  const run = (wrap) => {
    const cache = tf.variable(v);
    return wrap(() => {
      const first = FORMS.causal(q, k, cache.read());
      cache.assignAdd(first);
      return FORMS.plain(first, k, cache.read());
    })();
  };
  assertNearExact(
    run(tf.function),
    run((f) => f),
    "two layers",
  );
});

test("what a causal mask hides is not computed", () => {
  const inputs = inputsOf(2, 4096, 4096);
  const operationsOf = (attend) => {
    const f = tf.function(attend);
    const { entries } = tf.profile(() => f(...inputs), { warmupRuns: 0 });
    return entries.reduce((sum, entry) => sum + entry.gigaflopsPerSecond * entry.milliseconds, 0);
  };
  for (const name of ["causal", "causal, by a band"])
    assert.ok(operationsOf(FORMS[name]) < 0.65 * operationsOf(FORMS.plain), name);
});

test("a causal mask over fewer queries than keys, aligned with either end", () => {
  const inputs = inputsOf(2, 1100, 1500);
  for (const shift of [0, 400, 401]) {
    const mask = () =>
      tf
        .range(shift, shift + 1100)
        .expandDims(1)
        .greaterEqual(tf.range(0, 1500));
    const attend = (q, k, v) => tf.where(mask(), scoresOf(q, k), -3).softmax().matMul(v);
    assertNearExact(tf.function(attend)(...inputs), attend(...inputs), String(shift));
  }
});
