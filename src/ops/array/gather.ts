// Gathering. A gradient scatters, so it costs the picked slices and one pass over the table.

import { range } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { INDICES } from "../../core/dtype.ts";
import { UNKNOWN } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { countTo, dimsOf, shapeOf, valuesOf } from "../gradient-support.ts";
import { requireRank, scalarValue } from "../shape-support.ts";
import {
  type GatherAxes,
  gather,
  gatherNd,
  gatherNdShape,
  gatherShape,
  ignoresBadIndices,
  resolveGatherAxes,
} from "./gather-lowering.ts";
import { invertPermutation } from "./reorder.ts";
import { productOf, type Size, sizesOf, widened, withShapeOf } from "./support.ts";

/** The order of axes that moves those in [from, to) back to `place`. */
function movingAxes(rank: number, place: number, from: number, to: number): number[] {
  return [...range(0, place), ...range(from, to), ...range(place, from), ...range(to, rank)];
}

/** Indices into the tables of all batches, laid end to end. */
function acrossBatches(indices: Tensor, batch: readonly Size[], size: Size): Tensor {
  const batches = countTo(productOf(batch));
  const ones = range(batch.length, dimsOf(indices).length).map(() => 1);
  return indices.cast("int32").add(batches.mul(size).reshape([...batch, ...ones]));
}

/** The gradient of a gather from a table whose axes have these sizes. */
export function gatherGradient(dy: Tensor, sizes: readonly Size[], indices: Tensor, axes: GatherAxes): Tensor {
  const { axis, batchDims } = axes;
  if (axis === 0) return call("UnsortedSegmentSum", [dy, indices, toIntegers(sizes[0])]);
  const batch = sizes.slice(0, batchDims);
  const slices = dy.transpose(
    movingAxes(dimsOf(dy).length, batchDims, axis, axis + dimsOf(indices).length - batchDims),
  );
  const ids = batchDims === 0 ? indices : acrossBatches(indices, batch, sizes[axis]);
  const sums = call("UnsortedSegmentSum", [slices, ids, toIntegers(productOf([...batch, sizes[axis]]))]);
  const order = movingAxes(sizes.length, batchDims, axis, axis + 1);
  return sums.reshape(order.map((at) => sizes[at])).transpose(invertPermutation(order));
}

const FIRST_AXIS: GatherAxes = { axis: 0, batchDims: 0 };

defineOp("Gather", {
  inputs: { params: "Tparams", indices: "Tindices" },
  outputs: { output: "Tparams" },
  attrs: { validate_indices: attr.bool(true), Tparams: attr.type(), Tindices: attr.type(INDICES) },
  takesOpenSizes: true,
  shape: ({ params, indices }) => gatherShape(params.shape, indices.shape, FIRST_AXIS),
  lower: ({ params, indices }, _, lowerer) => gather(params, indices, FIRST_AXIS, lowerer),
  grad: (dy, { params, indices }) => ({ params: gatherGradient(dy, sizesOf(params), indices, FIRST_AXIS) }),
});

defineOp("GatherV2", {
  inputs: { params: "Tparams", indices: "Tindices", axis: "Taxis" },
  outputs: { output: "Tparams" },
  attrs: {
    batch_dims: attr.int(0),
    Tparams: attr.type(),
    Tindices: attr.type(["int16", ...INDICES]),
    Taxis: attr.type(INDICES),
  },
  hostInputs: ["axis"],
  picks: true,
  takesOpenSizes: true,
  shape: ({ params, indices, axis }, { batch_dims }) =>
    gatherShape(params.shape, indices.shape, { axis: scalarValue("axis", axis), batchDims: batch_dims }),
  foldSizes: ({ params, indices }) => {
    if (params.rank !== 1) return undefined;
    const picked = indices.values;
    const sizes = params.partialValues;
    return picked.map((index) => sizes[index] ?? UNKNOWN);
  },
  lower: ({ params, indices, axis }, { batch_dims }, lowerer) =>
    gather(params, indices, { axis: axis.values[0], batchDims: batch_dims }, lowerer),
  grad: (dy, { params, indices, axis }, { attrs }) => {
    const given = { axis: valuesOf(axis)[0], batchDims: attrs.batch_dims };
    const axes = given.axis === 0 ? FIRST_AXIS : resolveGatherAxes(dimsOf(params), dimsOf(indices), given);
    return { params: gatherGradient(dy, sizesOf(params), indices, axes) };
  },
});

/** The gradient of GatherNd from a table of this shape. */
export function gatherNdGradient(dy: Tensor, shape: Tensor, indices: Tensor, policy = ""): Tensor {
  const wide = widened(indices);
  // The added axis is for a lone vector of coordinates, which ScatterNd refuses.
  const operands = [wide.expandDims(0), dy.expandDims(0), shape.cast(wide.dtype)];
  return call("ScatterNd", operands, { bad_indices_policy: policy });
}

defineOp("GatherNd", {
  inputs: { params: "Tparams", indices: "Tindices" },
  outputs: { output: "Tparams" },
  attrs: { Tparams: attr.type(), Tindices: attr.type(["int16", ...INDICES]), bad_indices_policy: attr.string("") },
  takesOpenSizes: true,
  shape: ({ params, indices }) => {
    requireRank("params", params, 1, Infinity);
    return gatherNdShape(params.shape, indices.shape);
  },
  lower: ({ params, indices }, { bad_indices_policy }, lowerer) =>
    gatherNd(params, indices, lowerer, ignoresBadIndices(bad_indices_policy)),
  grad: (dy, { params, indices }, { attrs }) => ({
    params: withShapeOf(gatherNdGradient(dy, shapeOf(params), indices, attrs.bad_indices_policy), params),
  }),
});
