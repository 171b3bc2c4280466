// The ops on variables, which only loaded graphs call.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { answersOf, assertClose } from "./load-support.ts";

const integers = (values) => tf.tensor(values, { dtype: "int32" });

for (const { op, attrs, inputs, after } of answersOf("state-ops")) {
  test(`${op} ${JSON.stringify(attrs)} changes variables as TensorFlow does`, () => {
    const variables = inputs.filter(({ dtype }) => dtype === "resource").map(({ values }) => tf.variable(values));
    const operands = inputs.map(({ dtype, values }, at) => variables[at]?.handle ?? tf.tensor(values, { dtype }));
    tf.executeOp(op, operands, attrs);
    for (const [at, variable] of variables.entries()) assertClose(variable.toArray(), after[at], `input ${at}`);
  });
}

test("handles with one name share a variable, and the anonymous name never does", () => {
  const handle = (shared_name) => tf.executeOp("VarHandleOp", [], { dtype: "int32", shape: [2], shared_name })[0];
  const isAssigned = (one) => tf.executeOp("VarIsInitializedOp", [one])[0].item();
  for (const [name, isShared] of [
    ["shared", true],
    ["cd2c89b7-88b7-44c8-ad83-06c2a9158347", false],
  ]) {
    assert.equal(isAssigned(handle(name)), false);
    tf.executeOp("AssignVariableOp", [handle(name), integers([1, 2])]);
    assert.equal(isAssigned(handle(name)), isShared);
  }
  assert.deepEqual(tf.executeOp("VariableShape", [handle("shared")])[0].toArray(), [2]);
});

test("gathering from a variable has a gradient, in batches and by coordinates too", () => {
  const table = tf.variable(tf.tensor([1, 2, 3, 4, 5, 6], { shape: [2, 3] }));
  for (const [op, indices, shape, attrs, picked, counts] of [
    ["ResourceGather", [1, 1], [2], {}, [4, 5, 6, 4, 5, 6], [0, 0, 0, 2, 2, 2]],
    ["ResourceGather", [2, 0], [2, 1], { batch_dims: 1 }, [3, 4], [0, 0, 1, 1, 0, 0]],
    ["ResourceGatherNd", [0, 1, 1, 2], [2, 2], {}, [2, 6], [0, 1, 0, 0, 0, 1]],
  ]) {
    const tape = new tf.GradientTape();
    const operands = [table.handle, integers(indices).reshape(shape)];
    const [y] = tape.record(() => tf.executeOp(op, operands, { ...attrs, dtype: "float32" }));
    assert.deepEqual(y.toArray().flat(), picked);
    assert.deepEqual(tape.gradient(y, table).toArray().flat(), counts);
  }
});

test("a slice of a variable can be assigned", () => {
  const row = tf.variable([1, 2, 3, 4]);
  tf.executeOp("ResourceStridedSliceAssign", [row.handle, ...[[3], [0], [-2]].map(integers), tf.tensor([8, 9])]);
  assert.deepEqual(row.toArray(), [1, 9, 3, 8]);
});

test("an update that fails changes nothing", () => {
  const [row, count] = [tf.variable([1, 2]), tf.variable(integers(0))];
  const code = "INVALID_ARGUMENT";
  assert.throws(() => tf.executeOp("ResourceScatterAdd", [row.handle, integers([0, 2]), tf.tensor(1)]), { code });
  assert.throws(() => tf.executeOp("ResourceApplyGradientDescent", [row.handle, tf.tensor(1), tf.tensor(1)]), { code });
  const countUp = () => tf.executeOp("ResourceCountUpTo", [count.handle], { limit: 1, T: "int32" })[0].item();
  assert.equal(countUp(), 0);
  assert.throws(countUp, { code: "OUT_OF_RANGE" });
  assert.deepEqual([row.toArray(), count.item()], [[1, 2], 1]);
});
