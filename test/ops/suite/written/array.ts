import { bool, call, float32, int32, random, type WrittenCall, withGradient } from "./build.ts";

const matrix = random([2, 3]);
const band = random([2, 2], { seed: 1 });
const margins = int32([
  [1, 0],
  [0, 1],
]);

export const ARRAY_CALLS: WrittenCall[] = [
  withGradient("Concat", [int32(1), matrix, random([2, 1])]),
  call("Assert", [bool(true), matrix]),
  call("Assert", [bool(false), matrix]),
  call("DeepCopy", [matrix]),
  call("Empty", [int32([2, 3])], { dtype: "float32", init: true }),
  call("GuaranteeConst", [matrix]),
  call("NoOp", []),
  withGradient("PlaceholderWithDefault", [matrix], { shape: [null, 3] }),
  withGradient("SpaceToBatch", [random([1, 3, 1, 2]), margins], { block_size: 2 }),
  withGradient("BatchToSpace", [random([4, 2, 1, 1]), margins], { block_size: 2 }),
  withGradient("MatrixDiag", [matrix]),
  withGradient("MatrixDiagPart", [matrix]),
  withGradient("MatrixSetDiag", [matrix, random([2])]),
  withGradient("MatrixDiagV2", [band, int32([-1, 0]), int32(2), int32(3), float32(9)]),
  // On several diagonals, TensorFlow's gradients of these two align them as the next version does, which is wrong.
  withGradient("MatrixDiagPartV2", [matrix, int32(1), float32(9)]),
  withGradient("MatrixSetDiagV2", [matrix, random([2]), int32(1)]),
  call("MatrixDiagPartV2", [matrix, int32([-1, 2]), float32(9)]),
  call("MatrixSetDiagV2", [matrix, band, int32([1, 2])]),
  call("InTopK", [matrix, int32([0, 2])], { k: 1 }),
  call("TopK", [matrix], { k: 2 }),
  withGradient("Reverse", [matrix, bool([false, true])]),
];
