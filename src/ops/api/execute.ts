import { type TensorLike, toTensor } from "../../core/convert.ts";
import { dispatch, NO_ATTRS } from "../../core/dispatch.ts";
import { invalidArgument, locate } from "../../core/errors.ts";
import { isPlainObject } from "../../core/nest.ts";
import { describe } from "../../core/options.ts";
import type { Tensor } from "../../core/tensor.ts";

/**
 * Runs any op by its TensorFlow name, with flat inputs and TensorFlow's attribute names. Dtypes are given by name,
 * shapes as arrays with null for unknown sizes, and tensors as tensors. Inferable and default attributes may be left out.
 */
export function executeOp(
  name: string,
  inputs: readonly TensorLike[],
  attrs: Readonly<Record<string, unknown>> = NO_ATTRS,
): Tensor[] {
  let tensors: Tensor[];
  try {
    if (!Array.isArray(inputs)) throw invalidArgument(`inputs must be an array, but got ${describe(inputs)}.`);
    if (!isPlainObject(attrs)) throw invalidArgument(`attributes must be an object, but got ${describe(attrs)}.`);
    tensors = inputs.map((input) => toTensor(input));
  } catch (error) {
    throw locate(error, name);
  }
  return dispatch(name, tensors, attrs);
}
