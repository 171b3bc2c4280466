// Ops that make ragged tensors: from the rows of another, or from ranges.

import { flatMapItems, mapItems, range, times, total } from "../../core/arrays.ts";
import { dispatch } from "../../core/dispatch.ts";
import { INDICES, isFloat } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, mergeShapes, sizesAgree, UNKNOWN } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { checkListLength, type Slots, takeRows, vector, zeros } from "../host-elements.ts";
import { requireRank } from "../shape-support.ts";
import { readIndices } from "../sparse/coordinates.ts";
import { numberedLike, sumByNumber } from "../sparse/routing.ts";
import { readNestedSplits, splitsOfLengths } from "./splits.ts";

defineOp("RaggedGather", {
  inputs: {
    params_nested_splits: listOf("Tsplits", "PARAMS_RAGGED_RANK"),
    params_dense_values: "Tvalues",
    indices: "Tindices",
  },
  outputs: { output_nested_splits: listOf("Tsplits", "OUTPUT_RAGGED_RANK"), output_dense_values: "Tvalues" },
  attrs: {
    Tvalues: attr.type(),
    Tindices: attr.type(INDICES),
    Tsplits: attr.type(INDICES, "int64"),
    PARAMS_RAGGED_RANK: attr.intAtLeast(1),
    OUTPUT_RAGGED_RANK: attr.intAtLeast(0),
  },
  shape: ({ params_dense_values, indices }, { PARAMS_RAGGED_RANK, OUTPUT_RAGGED_RANK }) => {
    const levels = PARAMS_RAGGED_RANK + indices.rank - 1;
    if (!sizesAgree(levels, OUTPUT_RAGGED_RANK)) {
      throw invalidArgument(`OUTPUT_RAGGED_RANK must be ${levels} for these inputs, but is ${OUTPUT_RAGGED_RANK}.`);
    }
    const [, ...inner] = requireRank("params_dense_values", params_dense_values, 1, Number.POSITIVE_INFINITY);
    return [...times(checkListLength(OUTPUT_RAGGED_RANK), () => [UNKNOWN]), [UNKNOWN, ...inner]];
  },
  host: ({ params_nested_splits, params_dense_values, indices }) => {
    const nested = readNestedSplits("params_nested_splits", params_nested_splits, params_dense_values.shape[0]);
    // The axes of `indices` become ragged axes whose rows have one length.
    const outputSplits = range(1, indices.rank).map((axis) => {
      const rowCount = checkListLength(elementCount(indices.shape.slice(0, axis)));
      return times(rowCount + 1, (row) => row * indices.shape[axis]);
    });
    let rows = readIndices("indices", indices, nested[0].length - 1);
    for (const splits of nested) {
      const lengths = mapItems(rows, (row) => splits[row + 1] - splits[row]);
      checkListLength(total(lengths));
      outputSplits.push(splitsOfLengths(lengths));
      rows = flatMapItems(rows, (row) => range(splits[row], splits[row + 1]));
    }
    // A scalar index takes a single row, so the outermost axis goes.
    return [...outputSplits.slice(indices.rank === 0 ? 1 : 0).map(vector), takeRows(params_dense_values, rows)];
  },
  grad: (dys, { params_nested_splits, params_dense_values: values, indices }, { attrs: { OUTPUT_RAGGED_RANK } }) => {
    const dy = dys[OUTPUT_RAGGED_RANK];
    const moved = dispatch("RaggedGather", [...params_nested_splits, numberedLike(values), indices], {
      OUTPUT_RAGGED_RANK,
    });
    return { params_dense_values: dy && sumByNumber(dy, moved[OUTPUT_RAGGED_RANK], values) };
  },
});

function rowCountOf(bounds: readonly Operand[]): number {
  const shapes = bounds.map((bound) => requireRank("starts, limits and deltas", bound, 0, 1));
  const [first = [1], ...others] = shapes.filter((shape) => shape.length > 0);
  return others.reduce((a, b) => mergeShapes(a, b, "starts, limits and deltas"), first)[0];
}

function integerRangeLength(start: bigint, limit: bigint, delta: bigint): number {
  return Number((limit - start + delta - (delta > 0n ? 1n : -1n)) / delta);
}

defineOp("RaggedRange", {
  inputs: { starts: "T", limits: "T", deltas: "T" },
  outputs: { rt_nested_splits: "Tsplits", rt_dense_values: "T" },
  attrs: {
    T: attr.type(["bfloat16", "float32", "float64", ...INDICES], "int32"),
    Tsplits: attr.type(INDICES, "int64"),
  },
  shape: ({ starts, limits, deltas }) => [[rowCountOf([starts, limits, deltas]) + 1], [UNKNOWN]],
  host: ({ starts, limits, deltas }, { T }) => {
    const bounds = [starts, limits, deltas];
    const rows = times(rowCountOf(bounds), (row) => bounds.map(({ data, rank }) => data[rank === 0 ? 0 : row]));
    const round = T === "float64" ? Number : Math.fround;
    const lengths = mapItems(rows, (row) => {
      const [start, limit, delta] = row.map(Number);
      const estimate = round(round(limit - start) / delta);
      if (delta === 0 || Number.isNaN(estimate) || estimate >= 2 ** 31) {
        throw invalidArgument(`cannot make a range from ${start} to ${limit} in steps of ${delta}.`);
      }
      const length = isFloat(T)
        ? Math.ceil(estimate)
        : integerRangeLength(BigInt(row[0]), BigInt(row[1]), BigInt(row[2]));
      return Math.max(length, 0);
    });
    const splits = splitsOfLengths(lengths);
    const values = zeros(T, [splits[rows.length]]);
    // Each value is the one before plus the step, so floats drift as TensorFlow's do. Bigints pass for numbers here.
    const data = values.data as Slots<number>;
    (rows as number[][]).forEach(([start, , delta], row) => {
      for (let at = splits[row]; at < splits[row + 1]; at++)
        data[at] = at === splits[row] ? start : data[at - 1] + delta;
    });
    return [vector(splits), values];
  },
});
