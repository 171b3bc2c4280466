import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";

const int64 = (values, shape) => tf.tensor(values, { dtype: "int64", shape });
const int32 = (values) => tf.tensor(values, { dtype: "int32" });
const run = (name, inputs, attrs) => tf.executeOp(name, inputs, attrs).at(-1);

const indices = int64([0, 0, 0, 2, 2, 1], [3, 2]);
const shape = int64([3, 3]);
const splits = int64([0, 2, 2, 3]);

/** Each takes three values, and the indices of a sparse matrix if it has a use for them. */
const FUNCTIONS = {
  SparseToDense: (x, at) => run("SparseToDense", [at, shape, x, x.sum()]),
  SparseReorder: (x, at) => run("SparseReorder", [int64(2).sub(at), x, shape]),
  SparseReduceSum: (x, at) => run("SparseReduceSum", [at, x, shape, int32(-1)]),
  SparseSoftmax: (x, at) => run("SparseSoftmax", [at, x, shape]),
  SparseDenseCwiseDiv: (x, at) => run("SparseDenseCwiseDiv", [at, x, shape, x.add(1)]),
  SparseTensorDenseMatMul: (x, at) => run("SparseTensorDenseMatMul", [at, x, shape, x.expandDims(1)]),
  SparseFillEmptyRows: (x, at) => tf.executeOp("SparseFillEmptyRows", [at, x, shape, x.sum()])[1],
  SparseSegmentMean: (x) => run("SparseSegmentMean", [x, int32([0, 2, 2]), int32([0, 0, 2])]),
  RaggedGather: (x) => run("RaggedGather", [splits, x, int32([0, 0, 2])], { OUTPUT_RAGGED_RANK: 1 }),
  RaggedTensorToTensor: (x) =>
    run("RaggedTensorToTensor", [int64(-1), x, x.sum(), splits], { row_partition_types: ["ROW_SPLITS"] }),
};

for (const [name, compute] of Object.entries(FUNCTIONS)) {
  test(`${name}: the gradient, traced for any number of entries, matches finite differences`, () => {
    const loss = (x, at) => compute(x, at).square().sum();
    const gradient = (x, at) => {
      const tape = new tf.GradientTape();
      tape.watch(x);
      return tape.gradient(
        tape.record(() => loss(x, at)),
        [x],
      )[0];
    };
    const inputSignature = [
      { dtype: "float64", shape: [null] },
      { dtype: "int64", shape: [null, 2] },
    ];
    const [values, step] = [Float64Array.of(0.5, 1.25, 2), 1e-6];
    const actual = tf.function(gradient, { inputSignature })(tf.tensor(values), indices).toArray();
    values.forEach((value, at) => {
      const lossAt = (moved) => loss(tf.tensor(values.with(at, moved)), indices).item();
      const expected = (lossAt(value + step) - lossAt(value - step)) / (2 * step);
      assert.ok(Math.abs(actual[at] - expected) < 1e-6, `${actual[at]} is not ${expected}`);
    });
  });
}

test("a reshape is exact beyond 2^53 elements", () => {
  const last = 2n ** 31n - 1n;
  const [flat] = tf.executeOp("SparseReshape", [[[last, last]], [last + 1n, last + 1n], [-1n]]);
  assert.deepEqual(flat.toArray(), [[2n ** 62n - 1n]]);
});

test("bad indices and splits are refused, with their values", () => {
  const refuses = (message, ...call) => assert.throws(() => run(...call), { code: "INVALID_ARGUMENT", message });
  refuses(/indices\[1, 1\] is 2/, "SparseToDense", [indices, int64([3, 2]), 1, 0]);
  refuses(/index \[2, 1\] is outside/, "SparseReduceSum", [indices, [1, 2, 3], int64([2, 3]), int32(0)]);
  refuses(/must be sorted, but 1 follows 2/, "RaggedTensorToSparse", [int64([0, 2, 1, 3]), [1, 2, 3]]);
  assert.throws(() => run("SparseFillEmptyRows", [indices, [1, 2, 3], int64([2 ** 40, 3]), 0]), {
    code: "RESOURCE_EXHAUSTED",
  });
});

test("indices and shapes that do not fit the other inputs are refused", () => {
  const [x, stray] = [tf.tensor([1, 2, 3]), int64([0, 0, 0, 2, 2, 7], [3, 2])];
  for (const [name, inputs, message, attrs] of [
    ["SparseSparseMaximum", [indices, x, shape, stray, x, shape], /\[2, 7\] is outside/],
    ["SparseSliceGrad", [x, indices, int64([0, 0]), stray], /\[2, 7\] of the result/],
    ["SparseAddGrad", [x, indices, indices, stray], /\[2, 7\] of the result/],
    ["RaggedTensorToTensor", [int64(2), x, x.sum(), splits], /must be -1/, { row_partition_types: ["ROW_SPLITS"] }],
  ]) {
    assert.throws(() => run(name, inputs, attrs), { code: "INVALID_ARGUMENT", message });
  }
});

test("sums go on counting past 2^24", () => {
  const [row, terms] = [int64([0, 0, 0, 1, 0, 2], [3, 2]), tf.tensor([2 ** 24, 1, 1])];
  const [zeros, one] = [int32([0, 0, 0]), int32(1)];
  for (const [name, inputs] of [
    ["SparseReduceSum", [row, terms, shape, int32([0, 1])]],
    ["SparseSegmentSum", [terms, int32([0, 1, 2]), zeros]],
    ["SparseBincount", [row, zeros, shape, one, terms]],
    ["RaggedBincount", [int64([0, 3]), zeros, one, terms]],
  ]) {
    assert.equal(tf.executeOp(name, inputs, {})[0].max().item(), 2 ** 24 + 2, name);
  }
});
