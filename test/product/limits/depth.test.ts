// Graphs that are deeper than the stack, or wider than a call's arguments. bench/studies/growth.ts times larger ones.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { LoadedProgram } from "../../../src/runtime/loaded-program.ts";

/** More frames than Node's stack holds. */
const DEPTH = 12_000;

function repeat(count, start, step) {
  let value = start;
  for (let at = 0; at < count; at++) value = step(value);
  return value;
}

const x = tf.tensor([1, 2]);

test("a tape differentiates a chain of 100,000 ops", () => {
  const gradient = tf.grad((y) => repeat(100_001, y, (z) => z.neg()).sum());
  assert.deepEqual(gradient(x).toArray(), [-1, -1]);
});

test("a deep chain is traced, exported, imported and compiled", () => {
  const traced = tf.function((y) => repeat(DEPTH, y, (z) => z.add(y))).toGraphFunction([x]);
  const [sum] = tf.importFunctionDef(traced.toFunctionDef()).call([x]);
  assert.deepEqual(sum.toArray(), [DEPTH + 1, 2 * (DEPTH + 1)]);
});

test("transposes of reshapes do not multiply the size of a kernel", () => {
  const shuffle = (y) => repeat(61, y, (z) => tf.transpose(z).reshape([2, 3]));
  const start = tf.tensor([0, 1, 2, 3, 4, 5], { shape: [2, 3] });
  assert.deepEqual(tf.function(shuffle)(start).toArray().flat(), [0, 3, 1, 4, 2, 5]);
});

test("branches nest as deep as the limit allows", () => {
  const nest = (depth, y) =>
    depth === 0
      ? y
      : tf.cond(
          y.greater(0),
          () => nest(depth - 1, y.add(1)),
          () => y,
        );
  assert.equal(
    tf
      .function((y) => nest(99, y))(tf.tensor(1))
      .item(),
    100,
  );
});

test("a plan with more segments than the cache holds keeps them all", (t) => {
  const count = tf.tensor(2, { dtype: "int32" });
  const f = tf.function((y) => repeat(1100, y, (z) => tf.executeOp("TopKV2", [z.neg(), count])[0]));
  const run = t.mock.method(LoadedProgram.prototype, "run");
  for (const _ of [1, 2]) assert.deepEqual(f(x).toArray(), [2, 1]);
  assert.equal(run.mock.callCount(), 2200);
  assert.equal(new Set(run.mock.calls.map((call) => call.this)).size, 1100);
});
