import { type TensorLike, toTensor } from "../../core/convert.ts";
import { currentInterpreter, NO_ATTRS } from "../../core/dispatch.ts";
import { invalidArgument, locate } from "../../core/errors.ts";
import type { Attrs } from "../../core/op.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { GraphFunction } from "../../devices/graph-functions.ts";
import { opOrFunction, withGraphs } from "../by-name.ts";

/**
 * Runs any op by its TensorFlow name, or a function that was added to the context, with flat inputs and TensorFlow's
 * attribute names. Dtypes are given by name, shapes as arrays with null for unknown sizes, tensors as tensors, and
 * functions as GraphFunctions or by name. Inferable and default attributes may be left out.
 */
export function executeOp(
  name: string,
  inputs: readonly TensorLike[],
  attrs: Readonly<Record<string, unknown>> = NO_ATTRS,
  ...surplus: []
): Tensor[] {
  checkNoSurplus("executeOp", surplus);
  const callee = opOrFunction(name);
  let tensors: Tensor[];
  let bound: Attrs;
  try {
    check("inputs", inputs, is.array);
    check("attributes", attrs, is.plainObject);
    if (callee instanceof GraphFunction) {
      const unknown = Object.keys(attrs).find((key) => !key.startsWith("_"));
      if (unknown !== undefined) throw invalidArgument(`unknown attribute "${unknown}". A function has none.`);
      return callee.call(inputs);
    }
    tensors = inputs.map((input) => toTensor(input));
    bound = withGraphs(callee, tensors, attrs);
  } catch (error) {
    throw locate(error, name);
  }
  return currentInterpreter().execute(callee, tensors, bound);
}

/** False while a function is traced, when ops add nodes to a graph rather than compute. */
export function executingEagerly(...surplus: []): boolean {
  checkNoSurplus("executingEagerly", surplus);
  return currentInterpreter().kind === "immediate";
}
