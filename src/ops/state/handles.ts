// Making a handle to a variable, and asking about the variable without reading its elements.

import { elementwise } from "../../compiler/ir/map.ts";
import { add, cast, less } from "../../compiler/ir/math.ts";
import { saying } from "../../compiler/schedule/check.ts";
import { INDICES } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { type Shape, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, NOT_KNOWN_YET } from "../../runtime/define-op.ts";
import { namedResource } from "../../runtime/namespace.ts";
import { resourceOf, VariableResource } from "../../runtime/resource.ts";
import { integerVector } from "../array/support.ts";
import { currentValue } from "./variables.ts";

/** The shape of the variable behind a handle. If that is not known, the shape rule ends. */
export function heldShape(handle: Operand): Shape {
  if (!handle.contents?.shape) throw NOT_KNOWN_YET;
  return handle.contents.shape;
}

defineOp("VarHandleOp", {
  inputs: {},
  outputs: { resource: "resource" },
  attrs: {
    container: attr.string(""),
    shared_name: attr.string(""),
    debug_name: attr.string(""),
    dtype: attr.type(),
    shape: attr.shape(),
    allowed_devices: attr.strings([]),
  },
  state: "reads",
  shape: (_, { dtype, shape }) => ({ shape: [], contents: { dtype, shape } }),
  host: (_, attrs) => {
    const { dtype, shape, debug_name } = attrs;
    const create = (name: string): VariableResource =>
      new VariableResource(debug_name.replace(/\/$/, "") || name, dtype, false, { dtype, shape });
    const resource = namedResource(attrs, create);
    if (!(resource instanceof VariableResource)) throw invalidArgument(`"${resource.name}" is not a variable.`);
    return resource.newHandle();
  },
  grad: null,
});

defineOp("VarIsInitializedOp", {
  inputs: { resource: "resource" },
  outputs: { is_initialized: "bool" },
  state: "reads",
  shape: () => [],
  host: ({ resource }) => {
    const variable = resourceOf(resource.tensor);
    return { shape: [], data: [variable instanceof VariableResource && variable.contents !== undefined] };
  },
  grad: null,
});

defineOp("VariableShape", {
  inputs: { input: "resource" },
  outputs: { output: "out_type" },
  attrs: { out_type: attr.type(INDICES, "int32") },
  state: "reads",
  shape: ({ input }) => [heldShape(input).length],
  lower: ({ input }, { out_type }, lowerer) =>
    integerVector(currentValue(lowerer, input, lowerer.variable(input).dtype).shape, out_type),
  grad: null,
});

// Reads never copy here, so there is nothing to switch off.
defineOp("DisableCopyOnRead", { inputs: { resource: "resource" }, outputs: {}, shape: () => [], lower: () => [] });

defineOp("ResourceCountUpTo", {
  inputs: { resource: "resource" },
  outputs: { output: "T" },
  attrs: { limit: attr.int(), T: attr.type(INDICES) },
  state: "writes",
  shape: ({ resource }) => {
    const shape = resource.contents?.shape ?? [];
    if (shape.length > 0) throw invalidArgument(`the variable must be a scalar, but has shape ${showShape(shape)}.`);
    return [];
  },
  lower: ({ resource }, { limit, T }, lowerer) => {
    const count = currentValue(lowerer, resource, T);
    lowerer.require(
      count,
      (value) => less(cast(value, "float64"), limit),
      saying`the count has reached its limit of ${limit}.`,
      "OUT_OF_RANGE",
    );
    lowerer.assign(
      resource,
      elementwise([count], (value) => add(value, 1)),
    );
    return count;
  },
  grad: null,
});
