// Each mistake names the op and the values, and leaves the runtime working.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";

const ints = (values) => tf.tensor(values, { dtype: "int32" });
const disposed = () => {
  const x = tf.tensor([1, 2]);
  x.dispose();
  return x;
};

const MISTAKES = {
  "shapes that do not broadcast": [
    () => tf.zeros([2, 3]).add(tf.zeros([4])),
    "INVALID_ARGUMENT",
    /AddV2.*\[2, 3\] and \[4\]/,
  ],
  "a product of the wrong shapes": [
    () => tf.matMul(tf.zeros([2, 3]), tf.zeros([4, 5])),
    "INVALID_ARGUMENT",
    /MatMul.*\[2, 3\].*\[4, 5\]/,
  ],
  "mixed dtypes": [() => tf.zeros([2]).mul(ints([1, 2])), "INVALID_ARGUMENT", /Mul.*int32.*float32/],
  "a fraction beside an integer tensor": [() => ints([1]).add(0.5), "INVALID_ARGUMENT", /AddV2.*0\.5.*int32/],
  "a bad index": [() => tf.gather(tf.zeros([5, 2]), ints([0, 7])), "INVALID_ARGUMENT", /GatherV2.*\[1\].*7.*5/],
  "a bad label": [
    () => tf.executeOp("SparseSoftmaxCrossEntropyWithLogits", [tf.zeros([2, 10]), ints([3, 12])]),
    "INVALID_ARGUMENT",
    /SparseSoftmaxCrossEntropyWithLogits.*12.*10/,
  ],
  "a disposed tensor": [() => disposed().exp(), "FAILED_PRECONDITION", /Exp.*float32 \[2\].*disposed/],
  "too many elements": [() => tf.zeros([2 ** 20, 2 ** 20]), "RESOURCE_EXHAUSTED", /Fill.*\[1048576, 1048576\]/],
  "an unknown op": [() => tf.executeOp("Nope", []), "NOT_FOUND", /Nope/],
  "an unknown attribute": [() => tf.executeOp("Relu", [1], { alpha: 1 }), "INVALID_ARGUMENT", /Relu.*alpha/],
  "too many inputs": [() => tf.executeOp("Relu", [1, 2]), "INVALID_ARGUMENT", /Relu.*2 tensors/],
};

for (const [name, [mistake, code, message]] of Object.entries(MISTAKES)) {
  test(name, () => {
    assert.throws(mistake, { name: "MillraceError", code, message });
    assert.throws(tf.function(mistake), { name: "MillraceError", code });
    assert.deepEqual(tf.tensor([1, 2]).add(1).toArray(), [2, 3]);
  });
}

test("a step that fails on its data changes no variable", () => {
  const table = tf.variable([1, 2, 3]);
  const step = tf.function((index) => {
    table.assignAdd([1, 1, 1]);
    return tf.gather(table, index);
  });
  assert.equal(step(ints(0)).item(), 2);
  assert.throws(() => step(ints(3)), { code: "INVALID_ARGUMENT" });
  assert.deepEqual(table.toArray(), [2, 3, 4]);
});
