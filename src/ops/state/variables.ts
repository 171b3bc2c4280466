// Reading and assigning variables. Inside a segment these only pass values along, so they fuse with their neighbours.

import { elementwise } from "../../compiler/ir/map.ts";
import { add, sub } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { type DType, NUMBERS } from "../../core/dtype.ts";
import { failedPrecondition, invalidArgument, notFound } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { isKnown, shapesAgree, showShape } from "../../core/shape.ts";
import { attr } from "../../runtime/attr.ts";
import {
  type ArgSpecs,
  type AttrSpecs,
  type AttrValues,
  defineOp,
  type Named,
  type OpSpec,
} from "../../runtime/define-op.ts";
import { resourceOf, VariableResource } from "../../runtime/resource.ts";

function checkedVariable(lowerer: Lowerer, handle: Value, dtype: DType): ReturnType<Lowerer["variable"]> {
  const variable = lowerer.variable(handle);
  if (variable.dtype !== dtype)
    throw invalidArgument(`variable "${variable.name}" is ${variable.dtype}, not ${dtype}.`);
  return variable;
}

/** The value that a variable has at this point of a segment. */
export function currentValue(lowerer: Lowerer, handle: Value, dtype: DType, errorIfEmpty = failedPrecondition): Value {
  const { name, value } = checkedVariable(lowerer, handle, dtype);
  if (!value) throw errorIfEmpty(`variable "${name}" was disposed, or was never assigned a value.`);
  return value;
}

interface AssignmentSpec<Inputs extends ArgSpecs, Attributes extends AttrSpecs>
  extends Pick<OpSpec<Inputs, ArgSpecs, Attributes>, "inputs" | "attrs" | "hostInputs" | "takesOpenSizes"> {
  check(inputs: Named<Inputs, Operand>, attrs: AttrValues<Attributes>): void;
  assign(inputs: Named<Inputs, Value>, attrs: AttrValues<Attributes>, lowerer: Lowerer): void;
}

/** An op that only changes variables. It has no outputs and no gradient. */
export function defineAssignment<Inputs extends ArgSpecs, Attributes extends AttrSpecs>(
  name: string,
  { check, assign, ...signature }: AssignmentSpec<Inputs, Attributes>,
): void {
  defineOp(name, {
    ...signature,
    outputs: {},
    state: "writes",
    shape: (inputs, attrs) => {
      check(inputs, attrs);
      return [];
    },
    lower: (inputs, attrs, lowerer) => {
      assign(inputs, attrs, lowerer);
      return [];
    },
    grad: null,
  });
}

function requireFit(resource: Operand, value: Operand): void {
  const shape = resource.contents?.shape ?? null;
  if (!isKnown(value.rank) || shapesAgree(shape, value.shape)) return;
  throw invalidArgument(
    `the variable has shape ${showShape(shape)}, but the value has shape ${showShape(value.shape)}.`,
  );
}

defineOp("ReadVariableOp", {
  inputs: { resource: "resource" },
  outputs: { value: "dtype" },
  attrs: { dtype: attr.type() },
  state: "reads",
  shares: "variable",
  takesOpenSizes: true,
  shape: ({ resource }) => resource.contents?.shape ?? null,
  lower: ({ resource }, { dtype }, lowerer) => currentValue(lowerer, resource, dtype),
  grad: (dy) => ({ resource: dy }),
});

defineAssignment("AssignVariableOp", {
  inputs: { resource: "resource", value: "dtype" },
  attrs: { dtype: attr.type(), validate_shape: attr.bool(false) },
  takesOpenSizes: true,
  check: ({ resource, value }, { validate_shape }) => {
    if (validate_shape) requireFit(resource, value);
  },
  assign: ({ resource, value }, { dtype }, lowerer) => {
    checkedVariable(lowerer, resource, dtype);
    lowerer.assign(resource, value);
  },
});

for (const [name, combine] of Object.entries({ AssignAddVariableOp: add, AssignSubVariableOp: sub })) {
  defineAssignment(name, {
    inputs: { resource: "resource", value: "dtype" },
    attrs: { dtype: attr.type(NUMBERS) },
    takesOpenSizes: true,
    check: ({ resource, value }) => requireFit(resource, value),
    assign: ({ resource, value }, { dtype }, lowerer) =>
      lowerer.assign(resource, elementwise([currentValue(lowerer, resource, dtype, notFound), value], combine)),
  });
}

defineOp("DestroyResourceOp", {
  inputs: { resource: "resource" },
  outputs: {},
  attrs: { ignore_lookup_error: attr.bool(true) },
  state: "writes",
  shape: () => [],
  host: ({ resource }, { ignore_lookup_error }) => {
    const target = resourceOf(resource.tensor);
    if (target instanceof VariableResource) {
      if (!target.contents && !ignore_lookup_error)
        throw notFound(`variable "${target.name}" has no value to destroy.`);
      target.requireWritable();
    }
    target?.destroy();
    return [];
  },
  grad: null,
});
