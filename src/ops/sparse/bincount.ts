// Counts how often each value occurs in each row of a sparse or a ragged tensor.

import { mapItems } from "../../core/arrays.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, type Shape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, type Named } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { rowAdder, type WritableResult, zeroSums } from "../host-elements.ts";
import { readSplits, rowIdsOf } from "../ragged/splits.ts";
import { shapeOfRank } from "../shape-support.ts";
import { readIndices, readPoints, readShape, sparseSizes } from "./coordinates.ts";

const BINS = { size: "Tidx", weights: "T" };
const ATTRS = {
  Tidx: attr.type(INDICES),
  T: attr.type([...INDICES, "float32", "float64"]),
  binary_output: attr.bool(false),
};

function binCount(size: Operand): number {
  shapeOfRank("size", size, 0);
  return size.partialValues[0];
}

/** Values beyond the last bin are ignored. With no weights, each value counts as 1. */
function countRows(
  { values, size, weights }: Named<typeof BINS, HostTensor> & { values: HostTensor },
  rowIds: readonly number[],
  shape: Shape,
  isBinary: boolean,
): WritableResult {
  if (weights.size > 0 && weights.size !== values.size) {
    throw invalidArgument(`there are ${values.size} values, but ${weights.size} weights.`);
  }
  const [[bins], counts] = [size.values, zeroSums(weights.dtype, shape)];
  const addWeight = rowAdder(counts, weights);
  const one = weights.dtype === "int64" ? 1n : 1;
  readIndices("values", values, Number.POSITIVE_INFINITY).forEach((bin, entry) => {
    if (bin >= bins) return;
    const at = rowIds[entry] * bins + bin;
    if (isBinary) counts.data[at] = one;
    else if (weights.size > 0) addWeight(at, entry);
    else (counts.data[at] as number)++;
  });
  return counts;
}

defineOp("SparseBincount", {
  inputs: { indices: "int64", values: "Tidx", dense_shape: "int64", ...BINS },
  outputs: { output: "T" },
  attrs: ATTRS,
  hostInputs: ["dense_shape", "size"],
  shape: ({ indices, values, dense_shape, size }) => {
    const { rank } = sparseSizes(indices, values, dense_shape);
    if (rank < 1 || rank > 2) throw invalidArgument(`the sparse tensor must have rank 1 or 2, but has rank ${rank}.`);
    return isKnown(rank) ? [...dense_shape.partialValues.slice(0, -1), binCount(size)] : null;
  },
  host: (inputs, { binary_output }, { shapes: [shape] }) => {
    const points = readPoints(inputs.indices, readShape(inputs.dense_shape));
    const rowIds = mapItems(points, (point) => (point.length > 1 ? point[0] : 0));
    return countRows(inputs, rowIds, shape, binary_output);
  },
});

defineOp("RaggedBincount", {
  inputs: { splits: "int64", values: "Tidx", ...BINS },
  outputs: { output: "T" },
  attrs: ATTRS,
  hostInputs: ["size"],
  shape: ({ splits, size }) => [Math.max(shapeOfRank("splits", splits, 1)[0] - 1, 0), binCount(size)],
  host: (inputs, { binary_output }, { shapes: [shape] }) =>
    countRows(inputs, rowIdsOf(readSplits("splits", inputs.splits, inputs.values.size)), shape, binary_output),
});
