// The sparse segment ops pick rows and combine them by segment: a batch of embedding look-ups. The number of rows
// changes from call to call, so they are host routines, which need no compilation for each.

import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, FLOATS, INDICES, isFloat, REALS } from "../../core/dtype.ts";
import { claimHeap, ENTRY_BYTES } from "../../core/js-heap.ts";
import type { Operand } from "../../core/op.ts";
import { elementCount, MAX_ELEMENTS, type Shape, UNKNOWN } from "../../core/shape.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, type Named } from "../../runtime/define-op.ts";
import type { HostResult, HostTensor } from "../../runtime/host.ts";
import type { HostCall } from "../../runtime/host-call.ts";
import { type RowPicks, sumRows } from "../array/row-sums.ts";
import { sizeOf } from "../gradient-support.ts";
import { rowAdder, vector, zeros } from "../host-elements.ts";
import { requireRank, requireShape, shapeOfRank } from "../shape-support.ts";
import { readRows, requireSorted } from "./coordinates.ts";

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

/** Integers have no weights. */
function* addRows(host: HostCall, source: HostTensor, rows: number, picks: RowPicks): Task<HostResult> {
  if (isFloat(source.dtype)) return yield* sumRows(host, source, rows, picks);
  const result = zeros(source.dtype, source.shape.with(0, rows));
  const add = rowAdder(result, source, elementCount(source.shape.slice(1)));
  for (let pick = 0; pick < picks.to.length; pick++) add(picks.to[pick], picks.from[pick]);
  return result;
}

function weightsOf(segments: Int32Array, weighting: Weighting): Float64Array {
  let last = 0;
  for (let pick = 0; pick < segments.length; pick++) last = Math.max(last, segments[pick]);
  const [counts, weights] = [new Int32Array(last + 1), new Float64Array(segments.length)];
  for (let pick = 0; pick < segments.length; pick++) counts[segments[pick]]++;
  for (let pick = 0, weight = 0; pick < segments.length; pick++) {
    if (pick === 0 || segments[pick] !== segments[pick - 1]) weight = weighting(counts[segments[pick]]);
    weights[pick] = weight;
  }
  return weights;
}

function defineSparseSegment(name: string, dtypes: readonly DType[], weighting: Weighting): void {
  const attrs = { T: attr.type(dtypes), ...INDEX_ATTRS, sparse_gradient: attr.bool(false) };
  const combine = (
    host: HostCall,
    inputs: Selection<HostTensor> & { data: HostTensor },
    given?: number,
  ): Task<HostResult> => {
    const { data, indices, segment_ids } = inputs;
    const to = requireSorted("segment_ids", readRows("segment_ids", segment_ids, given ?? MAX_ELEMENTS));
    const from = readRows("indices", indices, data.shape[0]);
    return addRows(host, data, given ?? (to.at(-1) ?? -1) + 1, { to, from, weights: weightsOf(to, weighting) });
  };
  const grad = (dy: Tensor, { data, indices, segment_ids }: Selection<Tensor> & { data: Tensor }) => ({
    data: call(`${name}Grad`, [dy, indices, segment_ids, toIntegers(sizeOf(data, 0))]),
  });
  defineOp(name, {
    inputs: { data: "T", ...SELECTION },
    outputs: { output: "T" },
    attrs,
    shape: (inputs) => outputShape(inputs.data, inputs),
    hostTask: (inputs, _, host) => combine(host, inputs),
    grad,
  });
  defineOp(`${name}WithNumSegments`, {
    inputs: { data: "T", ...SELECTION, num_segments: "Tnumsegments" },
    outputs: { output: "T" },
    attrs: { ...attrs, Tnumsegments: attr.type(INDICES, "int32") },
    hostInputs: ["num_segments"],
    shape: (inputs) => outputShape(inputs.data, inputs, inputs.num_segments),
    hostTask: (inputs, _, host) => combine(host, inputs, inputs.num_segments.values[0]),
    grad,
  });
  defineGradientOps(name, weighting);
}

function defineGradientOps(name: string, weighting: Weighting): void {
  const attrs = { T: attr.type(FLOATS), ...INDEX_ATTRS };
  const spread = (
    host: HostCall,
    grad: HostTensor,
    segmentIds: HostTensor,
    rows: number,
    to: Int32Array,
  ): Task<HostResult> => {
    const from = readRows("segment_ids", segmentIds, grad.shape[0]);
    return sumRows(host, grad, rows, { to, from, weights: weightsOf(from, weighting) });
  };
  defineOp(`${name}Grad`, {
    inputs: { grad: "T", ...SELECTION, output_dim0: "int32" },
    outputs: { output: "T" },
    attrs,
    hostInputs: ["output_dim0"],
    shape: (inputs) => outputShape(inputs.grad, inputs, inputs.output_dim0),
    hostTask: (
      {
        grad,
        indices,
        segment_ids,
        output_dim0: {
          values: [rows],
        },
      },
      _,
      host,
    ) => spread(host, grad, segment_ids, rows, readRows("indices", indices, rows)),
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
    *hostTask({ grad, indices, segment_ids, dense_output_dim0 }, _, host) {
      const picks = readRows("indices", indices, dense_output_dim0.values[0]);
      claimHeap(Math.min(picks.length, dense_output_dim0.values[0]) * 2 * ENTRY_BYTES);
      const distinct = [...new Set(picks)].sort((a, b) => a - b);
      const rowOf = new Map(distinct.map((index, row) => [index, row]));
      const to = picks.map((index) => rowOf.get(index) ?? 0);
      return [yield* spread(host, grad, segment_ids, distinct.length, to), vector(distinct)];
    },
  });
}

defineSparseSegment("SparseSegmentSum", REALS, () => 1);
defineSparseSegment("SparseSegmentMean", FLOATS, (rows) => 1 / rows);
defineSparseSegment("SparseSegmentSqrtN", FLOATS, (rows) => 1 / Math.sqrt(rows));
