// Runs a user's shape rule, and holds the op's results to it.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Attrs, TensorType } from "../../core/op.ts";
import { fromPartialShape, type Shape, shapesAgree, showShape, toPartialShape } from "../../core/shape.ts";
import { dtypesOf } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { CheckedDefinition } from "./definition.ts";

export function onePerOutput<T>(given: readonly T[], count: number): readonly T[] {
  if (Array.isArray(given) && given.length === count) return given;
  throw invalidArgument(`expected an array with an item for each of ${count} outputs, but got ${describe(given)}.`);
}

/** As with the built-in ops, nothing is known of the outputs while the rank of an input is not. */
export function applyRule(op: CheckedDefinition, inputs: readonly (Shape | null)[], attrs: Attrs): TensorType[] {
  const { definition, base, guard } = op;
  const dtypes = dtypesOf(base.outputs, attrs);
  if (!definition.shape || !inputs.every((shape) => shape !== null))
    return dtypes.map((dtype) => ({ dtype, shape: null }));
  return guard("shape", () => {
    const shapes = onePerOutput(definition.shape?.(inputs.map(toPartialShape), attrs) ?? [], dtypes.length);
    return shapes.map((shape, at) => ({ dtype: dtypes[at], shape: shape === null ? null : fromPartialShape(shape) }));
  });
}

export function checkResult(result: Tensor, { dtype, shape }: TensorType, at: number): Tensor {
  if (result.dtype === dtype && shapesAgree(result.dims, shape)) return result;
  const got = `${result.dtype} ${showShape(result.dims)}`;
  throw invalidArgument(`output ${at} must be ${dtype} ${showShape(shape)}, but is ${got}.`);
}
