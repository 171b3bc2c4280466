import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { assertClose, checkGradients, checkUnknownBatch, flat, gradientsOf, refuses, sample } from "../nn/support.ts";

test("matMul broadcasts, transposes and traces with an unknown batch", () => {
  assertClose(tf.matMul([[1, 2]], [[3, 4]], { transposeB: true }), [11]);
  for (const [a, b, options] of [
    [[3, 4], [4, 5], {}],
    [[2, 3, 4], [4, 5], {}],
    [[2, 3, 4], [5, 4], { transposeB: true }],
    [[2, 1, 4, 3], [3, 4, 5], { transposeA: true }],
  ]) {
    const multiply = (x, y) => tf.matMul(x, y, options);
    checkGradients(multiply, [sample(a), sample(b)]);
    checkUnknownBatch(multiply, [sample(a), sample(b)]);
  }
  refuses(() => tf.matMul(sample([2, 3]), sample([2, 3])), /MatMul: \[2, 3\] has 3 columns, but \[2, 3\] has 2 rows/);
});

test("einsum takes any number of operands, spaces and an implicit output", () => {
  const [a, b, c] = [sample([2, 3]), sample([3, 4]), sample([4, 2])];
  assertClose(tf.einsum("ij, jk, kl -> il", a, b, c), a.matMul(b).matMul(c));
  assertClose(
    tf.einsum("ij,jk,ki", a, b, c),
    a
      .matMul(b)
      .mul(c.transpose([1, 0]))
      .sum(),
  );
  assertClose(tf.einsum("ji", a), a.transpose([1, 0]));
  assertClose(tf.einsum("i->ii", [1, 2]), [1, 0, 0, 2]);
  const stack = sample([5, 2, 3]);
  assertClose(tf.einsum("...ij,jk,kl", stack, b, c), stack.matMul(b).matMul(c));
});

test("einsum avoids an order whose intermediate would not fit in memory", () => {
  const [ones, half] = [1, 0.5].map((value) => tf.tensor(new Float32Array(100_000).fill(value)));
  assertClose(tf.einsum("i,j,i,j->", ones, ones, half, half), 2.5e9, 1e-6);
});

test("einsum's gradients undo diagonals, lone sums and broadcasting", () => {
  for (const [equation, ...shapes] of [
    ["bii->b", [2, 3, 3]],
    ["bi->bii", [2, 3]],
    ["biij,jk->b", [2, 3, 3, 2], [2, 4]],
    ["...ij,jk->...ik", [2, 2, 3, 4], [4, 2]],
    ["a...i,i...c->...ac", [2, 3, 1, 4], [4, 5, 2]],
    ["bqh,bkh->qkb", [2, 3, 4], [2, 5, 4]],
    ["b...k,...->b...", [2, 1, 3], [4, 2]],
  ]) {
    const operands = shapes.map((shape, salt) => sample(shape, { salt }));
    const contract = (...xs) => tf.einsum(equation, ...xs);
    checkGradients(contract, operands);
    checkUnknownBatch(contract, operands);
  }
});

test("einsum and tensordot name what is wrong", () => {
  const a = sample([2, 3]);
  refuses(() => tf.einsum("ij,jk->ik", a, a), /label "j" .* sizes 3 and 2/);
  refuses(() => tf.einsum("ij->k", a), /label "k" is in the output/);
  refuses(() => tf.einsum("ijk->i", a), /"ijk" does not name the axes of shape \[2, 3\]/);
  refuses(() => tf.einsum("...i->i", a), /the output needs one too/);
  refuses(() => tf.einsum("i..->i", a), /not one ellipsis/);
  refuses(() => tf.tensordot(a, a, 3), /tensordot: axes must be a count up to 2/);
  refuses(
    () =>
      tf.tensordot(a, a, [
        [0, 0],
        [0, 1],
      ]),
    /distinct axes/,
  );
});

test("tensordot pairs axes by count or by list", () => {
  const [a, b] = [sample([2, 3, 4]), sample([3, 4, 5])];
  assertClose(tf.tensordot(a, b, 2), a.reshape([2, 12]).matMul(b.reshape([12, 5])));
  assertClose(tf.tensordot(a, b, [-1, 1]), tf.einsum("abc,dce->abde", a, b));
  assert.deepEqual(tf.tensordot(a, b, 0).shape, [2, 3, 4, 3, 4, 5]);
});

test("softmax works along any axis and does not overflow", () => {
  assertClose(
    tf.softmax(
      [
        [1000, 0],
        [1000, Math.log(3)],
      ],
      { axis: 0 },
    ),
    [0.5, 0.25, 0.5, 0.75],
    1e-6,
  );
  assertClose(tf.logSoftmax([0, -1000]), [0, -1000]);
  checkUnknownBatch((x) => tf.logSoftmax(x, { axis: 1 }), [sample([2, 3, 4])]);
  refuses(() => tf.softmax([1], { axis: 1 }), /Softmax: axis 1 is not in \[-1, 1\)/);
});

test("the cross-entropies agree with each other at any rank, and differentiate twice", () => {
  const logits = sample([2, 2, 3]);
  const classes = [
    [0, 2],
    [1, 1],
  ];
  const oneHot = classes.map((row) => row.map((label) => [0, 1, 2].map((at) => Number(at === label))));
  const sparse = (x) => tf.sparseSoftmaxCrossEntropyWithLogits(classes, x);
  const dense = (x) => tf.softmaxCrossEntropyWithLogits(oneHot, x);
  const expected = tf.logSoftmax(logits).mul(oneHot).sum({ axis: -1 }).neg();
  for (const loss of [sparse, dense]) {
    assert.deepEqual(loss(logits).shape, [2, 2]);
    assertClose(loss(logits), expected);
    checkUnknownBatch(loss, [logits]);
    checkGradients((x) => gradientsOf(loss, [x])[0], [logits]);
  }
  refuses(
    () => tf.sparseSoftmaxCrossEntropyWithLogits([0, 3], sample([2, 3])),
    /labels\[1\] is 3, which is not in \[0, 3\)/,
  );
  refuses(() => tf.sparseSoftmaxCrossEntropyWithLogits([[0], [1]], sample([2, 3])), /less its last axis/);
});

test("sigmoid cross-entropy is finite for large logits and has the right slope at 0", () => {
  assertClose(tf.sigmoidCrossEntropyWithLogits([1, 1, 0], [-1000, 0, -1000]), [1000, Math.LN2, 0], 1e-6);
  checkGradients(
    (x) => tf.sigmoidCrossEntropyWithLogits([1, 0.3, 0], x),
    [tf.tensor([0, 2, -1], { dtype: "float64" })],
  );
  refuses(() => tf.sigmoidCrossEntropyWithLogits([1, 0], [[1], [2]]), /same shape, but have \[2\] and \[2, 1\]/);
});

test("dropout keeps the mean, and draws anew in each traced call unless it has a seed", () => {
  tf.random.setSeed(1);
  const ones = tf.tensor(new Float32Array(10_000).fill(1));
  const drop = tf.function((x) => tf.dropout(x, 0.75));
  assert.deepEqual(new Set(flat(drop(ones))), new Set([0, 4]));
  assertClose(drop(ones).mean(), 1, 0.05);
  assert.notDeepEqual(flat(drop(ones)), flat(drop(ones)));
  const byRow = () => tf.dropout(ones.reshape([100, 100]), 0.5, { noiseShape: [100, 1], seed: [1, 2] });
  assert.deepEqual(flat(byRow()), flat(byRow()));
  assert.deepEqual(new Set(flat(byRow().sum({ axis: 1 }))), new Set([0, 200]));
  refuses(() => tf.dropout(ones, 1), /rate must be a number from 0 up and below 1/);
});

test("moments survive a large mean, and FusedBatchNorm of every version agrees with them", () => {
  assertClose(tf.moments([1e6, 1e6 + 2]).variance, 1);
  const [x, scale, offset] = [[4, 3, 2, 5], [3], [3]].map((shape, salt) => sample(shape, { dtype: "float32", salt }));
  const plain = (input, gamma, beta) => {
    const { mean, variance } = tf.moments(input, { axis: [0, 2, 3], keepDims: true });
    const [stretch, shift] = [gamma, beta].map((vector) => vector.reshape([3, 1, 1]));
    return tf.batchNormalization(input, mean, variance, { scale: stretch, offset: shift, epsilon: 1e-4 });
  };
  const curvature = (f) => gradientsOf((...xs) => gradientsOf(f, [...xs, offset])[0], [x, scale]);
  for (const name of ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]) {
    const fused = (...xs) => tf.executeOp(name, [...xs, [], []], { data_format: "NCHW" })[0];
    assertClose(fused(x, scale, offset), plain(x, scale, offset), 1e-5);
    checkUnknownBatch(fused, [x, scale, offset], 1e-4);
    for (const at of [0, 1]) assertClose(curvature(fused)[at], curvature(plain)[at], 1e-4);
  }
});

test("CTCLoss sums over alignments, and says when there is none", () => {
  const uniform = tf.tensor(new Float64Array(9), { shape: [3, 1, 3] });
  const lossOf = (logits, labels, length, attrs) => {
    const indices = tf.tensor(
      labels.map((_, at) => [0, at]),
      { dtype: "int64" },
    );
    return tf.executeOp("CTCLoss", [logits, indices, Int32Array.from(labels), Int32Array.of(length)], attrs)[0];
  };
  assertClose(lossOf(uniform, [0], 3), -Math.log(6 / 27));
  assertClose(lossOf(uniform, [0], 3, { ctc_merge_repeated: false }), -Math.log(3 / 27));
  assertClose(lossOf(uniform, [0, 0], 3, { preprocess_collapse_repeated: true }), -Math.log(6 / 27));
  assertClose(lossOf(uniform, [0, 1, 0], 2, { ignore_longer_outputs_than_inputs: true }), 0);
  assert.equal(lossOf(uniform, [0, 0], 2).item(), Infinity);
  checkGradients((logits) => lossOf(logits, [1, 1, 0], 5), [sample([6, 1, 3])]);
  refuses(() => lossOf(uniform, [0, 1, 0], 2), /3 labels but only 2 steps/);
  refuses(() => lossOf(uniform, [0], 4), /sequence_length\[0\] is 4/);
});
