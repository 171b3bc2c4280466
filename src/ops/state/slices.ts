// Reading and changing the parts of a variable that indices pick, by the rules of the same ops on tensors.

import { add, div, max, min, mul, notEqual, sub } from "../../compiler/ir/math.ts";
import { AT, saying } from "../../compiler/schedule/check.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, INDICES, isInteger, NUMBERS, REALS } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { getOp } from "../../core/op.ts";
import { isFullyKnown, isKnown, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { implementationOf } from "../../runtime/implementation.ts";
import { lastingTypeOf } from "../../runtime/resource.ts";
import { gatherGradient, gatherNdGradient } from "../array/gather.ts";
import {
  type GatherAxes,
  gather,
  gatherNd,
  gatherNdShape,
  gatherShape,
  ignoresBadIndices,
} from "../array/gather-lowering.ts";
import { type Combine, checkScatterNd, scatter, scatterNd } from "../array/scatter-lowering.ts";
import "../array/slice.ts";
import type { Size } from "../array/support.ts";
import { dimsOf, gatherAlong } from "../gradient-support.ts";
import { heldShape } from "./handles.ts";
import { currentValue, defineAssignment } from "./variables.ts";

/** The axis that is picked from is the first after the batches. */
function gatherAxes(batchDims: number, indices: Shape): GatherAxes {
  return { axis: batchDims < 0 ? batchDims + indices.length : batchDims, batchDims };
}

function heldSizes(handle: Tensor): Size[] {
  const shape = lastingTypeOf(handle).contents?.shape ?? handle.type.contents?.shape;
  if (!shape) throw invalidArgument("the rank of the variable must be known for its gradient.");
  if (isFullyKnown(shape)) return [...shape];
  const sizes = call("VariableShape", [handle]);
  return Array.from(shape as Shape, (size, axis) => (isKnown(size) ? size : gatherAlong(sizes, axis)));
}

defineOp("ResourceGather", {
  inputs: { resource: "resource", indices: "Tindices" },
  outputs: { output: "dtype" },
  attrs: {
    batch_dims: attr.int(0),
    validate_indices: attr.bool(true),
    dtype: attr.type(),
    Tindices: attr.type(INDICES),
  },
  state: "reads",
  takesOpenSizes: true,
  shape: ({ resource, indices }, { batch_dims }) =>
    gatherShape(heldShape(resource), indices.shape, gatherAxes(batch_dims, indices.shape)),
  lower: ({ resource, indices }, { batch_dims, dtype }, lowerer) =>
    gather(currentValue(lowerer, resource, dtype), indices, gatherAxes(batch_dims, indices.shape), lowerer),
  grad: (dy, { resource, indices }, { attrs: { batch_dims } }) => {
    const { axis } = gatherAxes(batch_dims, batch_dims < 0 ? dimsOf(indices) : []);
    return { resource: gatherGradient(dy, heldSizes(resource), indices, { axis, batchDims: axis }) };
  },
});

defineOp("ResourceGatherNd", {
  inputs: { resource: "resource", indices: "Tindices" },
  outputs: { output: "dtype" },
  attrs: { dtype: attr.type(), Tindices: attr.type(INDICES) },
  state: "reads",
  takesOpenSizes: true,
  shape: ({ resource, indices }) => gatherNdShape(heldShape(resource), indices.shape),
  lower: ({ resource, indices }, { dtype }, lowerer) =>
    gatherNd(currentValue(lowerer, resource, dtype), indices, lowerer),
  grad: (dy, { resource, indices }) => ({ resource: gatherNdGradient(dy, toIntegers(heldSizes(resource)), indices) }),
});

/** How an update joins what is there, and the dtypes for which that makes sense. */
const COMBINERS: Record<string, readonly [Combine, (readonly DType[])?]> = {
  Update: [(_, given) => given],
  Add: [add, NUMBERS],
  Sub: [sub, NUMBERS],
  Min: [min, REALS],
  Max: [max, REALS],
  Mul: [mul, NUMBERS],
  Div: [div, NUMBERS],
};

function checkScatter(variable: Shape, indices: Shape, updates: Shape): void {
  if (variable.length === 0) throw invalidArgument("cannot scatter into a scalar.");
  const wanted = [...indices, ...variable.slice(1)];
  if (updates.length === 0 || shapesAgree(updates, wanted)) return;
  throw invalidArgument(`updates must be a scalar or have shape ${showShape(wanted)}, but has ${showShape(updates)}.`);
}

for (const [kind, [combine, dtypes]] of Object.entries(COMBINERS)) {
  defineAssignment(`ResourceScatter${kind}`, {
    inputs: { resource: "resource", indices: "Tindices", updates: "dtype" },
    attrs: { dtype: attr.type(dtypes), Tindices: attr.type(INDICES) },
    takesOpenSizes: true,
    check: ({ resource, indices, updates }) => checkScatter(heldShape(resource), indices.shape, updates.shape),
    assign: ({ resource, indices, updates }, { dtype }, lowerer) => {
      if (kind === "Div" && isInteger(dtype)) {
        lowerer.require(
          updates,
          (divisor) => notEqual(divisor, 0),
          saying`updates[${AT}] is zero, and integers cannot be divided by it.`,
        );
      }
      lowerer.assign(resource, scatter(currentValue(lowerer, resource, dtype), indices, updates, combine, lowerer));
    },
  });
}

for (const kind of ["Update", "Add", "Sub", "Min", "Max"]) {
  const [combine, dtypes] = COMBINERS[kind];
  defineAssignment(`ResourceScatterNd${kind}`, {
    inputs: { ref: "resource", indices: "Tindices", updates: "T" },
    attrs: {
      T: attr.type(dtypes),
      Tindices: attr.type(INDICES),
      use_locking: attr.bool(true),
      bad_indices_policy: attr.string(""),
    },
    takesOpenSizes: true,
    check: ({ ref, indices, updates }) => checkScatterNd(heldShape(ref), indices.shape, updates.shape),
    assign: ({ ref, indices, updates }, { T, bad_indices_policy }, lowerer) => {
      const before = currentValue(lowerer, ref, T);
      lowerer.assign(ref, scatterNd(before, indices, updates, combine, lowerer, ignoresBadIndices(bad_indices_policy)));
    },
  });
}

const sliceUpdate = implementationOf(getOp("TensorStridedSliceUpdate"));

defineAssignment("ResourceStridedSliceAssign", {
  inputs: { ref: "resource", begin: "Index", end: "Index", strides: "Index", value: "T" },
  attrs: sliceUpdate.attrs,
  hostInputs: ["begin", "end", "strides"],
  takesOpenSizes: true,
  check: ({ ref, begin, end, strides, value }, attrs) => {
    const shape = heldShape(ref);
    const held = { dtype: value.dtype, shape, rank: shape.length, values: [], partialValues: [] };
    sliceUpdate.infer([held, begin, end, strides, value], attrs);
  },
  assign: ({ ref, begin, end, strides, value }, attrs, lowerer) => {
    const operands = [currentValue(lowerer, ref, value.dtype), begin, end, strides, value];
    for (const updated of sliceUpdate.lower?.(operands, attrs, lowerer) ?? []) lowerer.assign(ref, updated);
  },
});
