// TensorFlow.js gives its backends the words for some bad calls, and applications match on them. Our ops do the
// checking; once one has refused a call, the finder here says which of those messages fits, if any.

import { product } from "../core/arrays.ts";
import { readNumbers } from "../core/elements.ts";
import { hasCode, invalidArgument, messageOf } from "../core/errors.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Operands } from "./kernel.ts";
import type { Tfjs } from "./peer.ts";

/** Returns the message, or calls a check of TensorFlow.js's that throws it. */
type Finder = (words: Tfjs["backend_util"], inputs: never, attrs: never) => unknown;

const valuesOf = (x: Tensor): number[] => readNumbers(x.storage, x.dtype);

const sparseSegments: Finder = (words, { data, indices, segmentIds }: Operands) => {
  const ids = valuesOf(segmentIds);
  const count = (ids.at(-1) ?? 0) + 1;
  if (count <= 0) return words.getSparseSegmentReductionNegativeSegmentIdsErrorMessage();
  for (const [at, id] of ids.entries()) {
    if (ids[at + 1] < id) return words.getSparseSegmentReductionNonIncreasingSegmentIdsErrorMessage();
    if (id < 0 || id >= count) return words.getSparseSegmentReductionSegmentIdOutOfRangeErrorMessage(id, count);
  }
  const [rows, height] = [valuesOf(indices), data.sizes[0]];
  const at = rows.findIndex((row) => row < 0 || row >= height);
  return at >= 0 && words.getSparseSegmentReductionIndicesOutOfRangeErrorMessage(at, rows[at], height);
};

const sparseRows: Finder = (words, { indices, denseShape }: Operands) => {
  const [[count, rank], [height]] = [indices.sizes, valuesOf(denseShape)];
  if (height === 0 && count > 0) return words.getSparseFillEmptyRowsIndicesDenseShapeMismatch(count);
  const rows = valuesOf(indices).filter((_, at) => at % rank === 0);
  const at = rows.findIndex((row) => row < 0 || row >= height);
  if (at < 0) return undefined;
  if (rows[at] < 0) return words.getSparseFillEmptyRowsNegativeIndexErrorMessage(at, rows[at]);
  return words.getSparseFillEmptyRowsOutOfRangeIndexErrorMessage(at, rows[at], height);
};

const sparseShapes: Finder = (words, { inputShape, newShape }: Operands) => {
  const [from, to] = [inputShape, newShape].map(valuesOf);
  const [open, lastOpen, negative] = [to.indexOf(-1), to.lastIndexOf(-1), to.findIndex((size) => size < -1)];
  if (open !== lastOpen) return words.getSparseReshapeMultipleNegativeOneOutputDimErrorMessage(open, lastOpen);
  if (negative >= 0) return words.getSparseReshapeNegativeOutputDimErrorMessage(negative, to[negative]);
  if (open < 0) return product(from) !== product(to) && words.getSparseReshapeInputOutputMismatchErrorMessage(from, to);
  if (product(to) === 0) return words.getSparseReshapeEmptyTensorZeroOutputDimErrorMessage();
  return (
    product(from) % product(to) !== 0 && words.getSparseReshapeInputOutputMultipleErrorMessage(from, to.with(open, 1))
  );
};

const broadcast: Finder = (words, { a, b }: Operands) => words.assertAndGetBroadcastShape(a.sizes, b.sizes);

const FINDERS: Readonly<Record<string, Finder>> = {
  ...Object.fromEntries(
    [
      ...["Add", "Sub", "Multiply", "RealDiv", "FloorDiv", "Mod", "Pow", "Atan2", "Maximum", "Minimum"],
      ...["SquaredDifference", "Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"],
    ].map((name) => [name, broadcast]),
  ),
  Concat: (words, parts: Tensor[], { axis }: { axis: number }) => {
    const shapes = parts.map((part) => part.sizes);
    words.assertParamsConsistent(shapes, axis < 0 ? axis + shapes[0].length : axis);
  },
  Einsum: (words, factors: Tensor[], { equation }: { equation: string }) => {
    const { allDims, idDims } = words.decodeEinsumEquation(equation, factors.length);
    words.checkEinsumDimSizes(allDims.length, idDims, factors);
  },
  GatherV2: (words, { x, indices }: Operands, { axis, batchDims }: { axis: number; batchDims?: number }) =>
    words.segment_util.collectGatherOpShapeInfo(x, indices, axis < 0 ? axis + x.sizes.length : axis, batchDims ?? 0),
  SparseFillEmptyRows: sparseRows,
  SparseReshape: sparseShapes,
  SparseSegmentMean: sparseSegments,
  SparseSegmentSum: sparseSegments,
};

/** The error to throw for a kernel that failed. */
export function reworded(cause: unknown, tf: Tfjs, name: string, inputs: object, attrs: object | undefined): unknown {
  if (!hasCode(cause, "INVALID_ARGUMENT")) return cause;
  try {
    const message = FINDERS[name]?.(tf.backend_util, inputs as never, attrs as never);
    return typeof message === "string" ? invalidArgument(message, { cause }) : cause;
  } catch (refusal) {
    return invalidArgument(messageOf(refusal), { cause });
  }
}
