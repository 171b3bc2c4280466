import { bool, call, float32, int32, int64, random, text, type WrittenCall, withGradient } from "./build.ts";

const indices = int64([0, 0, 0, 2, 1, 1], [3, 2]);
const shape = int64([2, 3]);
const values = random([3]);
const bins = int32([2, 2, 0]);
const crossed = [indices, text(["a", "b", "c"]), shape, int64([7, 8], [2, 1])];
const crossing = { N: 1, sparse_types: ["string"], dense_types: ["int64"] };
const sets = int32([1, 2, 2, 5, 0, 3], [2, 3]);

export const SPARSE_CALLS: WrittenCall[] = [
  call("SparseSliceGrad", [random([2]), indices, int64([0, 1]), int64([0, 1, 1, 0], [2, 2])]),
  call("SparseFillEmptyRowsGrad", [int64([0, 3]), random([4])]),
  call("SparseAddGrad", [random([4]), indices, int64([0, 2, 1, 2], [2, 2]), int64([0, 0, 0, 2, 1, 1, 1, 2], [4, 2])]),
  call("SparseDenseCwiseAdd", [indices, values, shape, random([3], { seed: 1 })]),
  withGradient("SparseDenseCwiseMul", [indices, values, shape, random([2, 1])]),
  ...["Sum", "Mean", "SqrtN"].map((kind) =>
    call(`SparseSegment${kind}GradV2`, [random([2, 2]), int32([4, 1, 4]), int32([0, 0, 1]), int32(6)]),
  ),
  call("SparseBincount", [indices, bins, shape, int32(3), values]),
  call("RaggedBincount", [int64([0, 2, 2, 3]), bins, int32(3), float32([])], { binary_output: true }),
  call("SparseCross", crossed, {
    ...crossing,
    hashed_output: false,
    num_buckets: 0,
    hash_key: 0,
    out_type: "string",
    internal_type: "int64",
  }),
  call("SparseCross", crossed, {
    ...crossing,
    hashed_output: true,
    num_buckets: 1000,
    hash_key: 956888297470,
    out_type: "int64",
    internal_type: "int64",
  }),
  ...[false, true].map((isStrong) =>
    call(
      "SparseCrossHashed",
      [...crossed.with(3, text([["x"], ["y"]])), int64(1000), bool(isStrong), int64([137, 173])],
      { ...crossing, dense_types: ["string"] },
    ),
  ),
  call("DenseToDenseSetOperation", [sets, int32([2, 4, 3, 5], [2, 2])], { set_operation: "a-b" }),
  call("DenseToSparseSetOperation", [sets, indices, bins, shape], { set_operation: "intersection" }),
];
