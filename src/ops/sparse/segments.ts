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
import { type RowPicks, type RowReduction, reduceRows } from "../array/row-reductions.ts";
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

/** Integers can only be summed. */
function addRows(source: HostTensor, rows: number, to: Int32Array, from: Int32Array): HostResult {
  const result = zeros(source.dtype, source.shape.with(0, rows));
  const add = rowAdder(result, source, elementCount(source.shape.slice(1)));
  for (let pick = 0; pick < to.length; pick++) add(to[pick], from[pick]);
  return result;
}

/** The picks that take each segment's gradient back to some of so many rows, by a counting sort. */
function picksBack(rows: Int32Array, segments: Int32Array, weighting: Weighting): RowPicks {
  const countsOf = (ids: Int32Array): Int32Array => {
    const counts = new Int32Array(ids.reduce((most, id) => Math.max(most, id), 0) + 1);
    for (let pick = 0; pick < ids.length; pick++) counts[ids[pick]]++;
    return counts;
  };
  const [sizes, ends] = [countsOf(segments), countsOf(rows)];
  for (let row = 1; row < ends.length; row++) ends[row] += ends[row - 1];
  const [to, from, weights] = [new Int32Array(rows.length), new Int32Array(rows.length), new Float64Array(rows.length)];
  for (let pick = rows.length - 1; pick >= 0; pick--) {
    const place = --ends[rows[pick]];
    to[place] = rows[pick];
    from[place] = segments[pick];
    weights[place] = weighting(sizes[segments[pick]]);
  }
  return { to, from, weights };
}

function defineSparseSegment(kind: RowReduction, dtypes: readonly DType[], weighting: Weighting): void {
  const name = `SparseSegment${kind}`;
  const attrs = { T: attr.type(dtypes), ...INDEX_ATTRS, sparse_gradient: attr.bool(false) };
  function* combine(
    host: HostCall,
    inputs: Selection<HostTensor> & { data: HostTensor },
    given?: number,
  ): Task<HostResult> {
    const { data, indices, segment_ids } = inputs;
    const to = requireSorted("segment_ids", readRows("segment_ids", segment_ids, given ?? MAX_ELEMENTS));
    const [from, rows] = [readRows("indices", indices, data.shape[0]), given ?? (to.at(-1) ?? -1) + 1];
    return isFloat(data.dtype)
      ? yield* reduceRows(host, kind, data, rows, { to, from })
      : addRows(data, rows, to, from);
  }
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
    return reduceRows(host, "Sum", grad, rows, picksBack(to, from, weighting));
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

defineSparseSegment("Sum", REALS, () => 1);
defineSparseSegment("Mean", FLOATS, (rows) => 1 / rows);
defineSparseSegment("SqrtN", FLOATS, (rows) => 1 / Math.sqrt(rows));
