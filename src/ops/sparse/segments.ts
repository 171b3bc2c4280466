// The sparse segment ops pick rows and combine them by segment: a batch of embedding look-ups. The number of rows
// changes from call to call, so they are host routines, which need no compilation.

import { mapItems } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, FLOATS, INDICES, REALS } from "../../core/dtype.ts";
import { claimHeap, ENTRY_BYTES } from "../../core/js-heap.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, type Shape, UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, type Named } from "../../runtime/define-op.ts";
import type { HostTensor } from "../../runtime/host.ts";
import { sizeOf } from "../gradient-support.ts";
import { rowAdder, vector, type WritableResult, zeroSums } from "../host-elements.ts";
import { requireRank, requireShape, shapeOfRank } from "../shape-support.ts";
import { readIndices, requireSorted } from "./coordinates.ts";

const SELECTION = { indices: "Tidx", segment_ids: "Tsegmentids" };
const INDEX_ATTRS = { Tidx: attr.type(INDICES, "int32"), Tsegmentids: attr.type(INDICES, "int32") };

/** The weight of each row in a segment of so many rows. */
type Weighting = (rows: number) => number;
type Selection<T> = Named<typeof SELECTION, T>;

function outputShape(source: Operand, { indices, segment_ids }: Selection<Operand>, rows?: Operand): Shape {
  requireShape("segment_ids", segment_ids, shapeOfRank("indices", indices, 1));
  if (rows) requireRank("the number of output rows", rows, 0);
  const [, ...rowShape] = requireRank("the input", source, 1, Number.POSITIVE_INFINITY);
  return [rows ? rows.partialValues[0] : UNKNOWN, ...rowShape];
}

/** For each pick, adds row `from` of the source to row `to` of the result. */
function addRows(source: HostTensor, rows: number, to: Picks, from: Picks, weights: readonly number[]): WritableResult {
  const rowShape = source.shape.slice(1);
  const result = zeroSums(source.dtype, [rows, ...rowShape]);
  const add = rowAdder(result, source, elementCount(rowShape));
  for (let pick = 0; pick < to.length; pick++) add(to[pick], from[pick], weights[pick]);
  return result;
}

type Picks = readonly number[];

function weightsOf(segments: Picks, segmentCount: number, weighting: Weighting): number[] {
  claimHeap(Math.min(segments.length, segmentCount) * ENTRY_BYTES);
  const counts = new Map<number, number>();
  for (const segment of segments) counts.set(segment, (counts.get(segment) ?? 0) + 1);
  return mapItems(segments, (segment) => weighting(counts.get(segment) ?? 1));
}

function defineSparseSegment(name: string, dtypes: readonly DType[], weighting: Weighting): void {
  const attrs = { T: attr.type(dtypes), ...INDEX_ATTRS, sparse_gradient: attr.bool(false) };
  const combine = (data: HostTensor, { indices, segment_ids }: Selection<HostTensor>, rows: number): WritableResult => {
    const segments = requireSorted("segment_ids", readIndices("segment_ids", segment_ids, rows));
    const picks = readIndices("indices", indices, data.shape[0]);
    return addRows(data, rows, segments, picks, weightsOf(segments, rows, weighting));
  };
  const grad = (dy: Tensor, { data, indices, segment_ids }: Selection<Tensor> & { data: Tensor }) => ({
    data: call(`${name}Grad`, [dy, indices, segment_ids, toIntegers(sizeOf(data, 0))]),
  });
  defineOp(name, {
    inputs: { data: "T", ...SELECTION },
    outputs: { output: "T" },
    attrs,
    shape: (inputs) => outputShape(inputs.data, inputs),
    host: (inputs) => combine(inputs.data, inputs, inputs.segment_ids.values.reduce((a, b) => Math.max(a, b), -1) + 1),
    grad,
  });
  defineOp(`${name}WithNumSegments`, {
    inputs: { data: "T", ...SELECTION, num_segments: "Tnumsegments" },
    outputs: { output: "T" },
    attrs: { ...attrs, Tnumsegments: attr.type(INDICES, "int32") },
    hostInputs: ["num_segments"],
    shape: (inputs) => outputShape(inputs.data, inputs, inputs.num_segments),
    host: (inputs) => combine(inputs.data, inputs, inputs.num_segments.values[0]),
    grad,
  });
  defineGradientOps(name, weighting);
}

function defineGradientOps(name: string, weighting: Weighting): void {
  const attrs = { T: attr.type(FLOATS), ...INDEX_ATTRS };
  const spread = (grad: HostTensor, segmentIds: HostTensor, rows: number, to: Picks): WritableResult => {
    const segments = readIndices("segment_ids", segmentIds, grad.shape[0]);
    return addRows(grad, rows, to, segments, weightsOf(segments, grad.shape[0], weighting));
  };
  defineOp(`${name}Grad`, {
    inputs: { grad: "T", ...SELECTION, output_dim0: "int32" },
    outputs: { output: "T" },
    attrs,
    hostInputs: ["output_dim0"],
    shape: (inputs) => outputShape(inputs.grad, inputs, inputs.output_dim0),
    host: ({ grad, indices, segment_ids }, _, { shapes: [[rows]] }) =>
      spread(grad, segment_ids, rows, readIndices("indices", indices, rows)),
  });
  // This form gives only the rows that were picked.
  defineOp(`${name}GradV2`, {
    inputs: { grad: "T", ...SELECTION, dense_output_dim0: "int32" },
    outputs: { output: "T", sorted_unique_indices: "Tidx" },
    attrs,
    shape: (inputs) => {
      shapeOfRank("dense_output_dim0", inputs.dense_output_dim0, 0);
      return [outputShape(inputs.grad, inputs), [UNKNOWN]];
    },
    host: ({ grad, indices, segment_ids, dense_output_dim0 }) => {
      const picks = readIndices("indices", indices, dense_output_dim0.values[0]);
      claimHeap(Math.min(picks.length, dense_output_dim0.values[0]) * 2 * ENTRY_BYTES);
      const distinct = [...new Set(picks)].sort((a, b) => a - b);
      const rowOf = new Map(distinct.map((index, row) => [index, row]));
      const to = mapItems(picks, (index) => rowOf.get(index) ?? 0);
      return [spread(grad, segment_ids, distinct.length, to), vector(distinct)];
    },
  });
}

defineSparseSegment("SparseSegmentSum", REALS, () => 1);
defineSparseSegment("SparseSegmentMean", FLOATS, (rows) => 1 / rows);
defineSparseSegment("SparseSegmentSqrtN", FLOATS, (rows) => 1 / Math.sqrt(rows));
