// Creating variables, which is not an op: it happens at once, even while a function is traced.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { rootContext, withContext } from "../core/dispatch.ts";
import { checkDType, type DType, isDifferentiable } from "../core/dtype.ts";
import { failedPrecondition, invalidArgument, locate } from "../core/errors.ts";
import { checkOptions } from "../core/options.ts";
import type { Tensor } from "../core/tensor.ts";
import { Variable } from "../core/variable.ts";
import { defaultDevice } from "../runtime/context.ts";
import { VariableResource } from "../runtime/resource.ts";

export interface VariableOptions {
  name?: string;
  /** For plain values. A tensor must already have it. */
  dtype?: DType;
  /** Whether gradient tapes watch it unasked. By default, true for floats and complex numbers. */
  trainable?: boolean;
}

/** The function that is being traced for a second or later time, if any. */
let retracing: string | undefined;

export function forbiddingNewVariables<T>(functionName: string, run: () => T): T {
  const outer = retracing;
  retracing = functionName;
  try {
    return run();
  } finally {
    retracing = outer;
  }
}

function initialValue(initial: TensorLike | (() => TensorLike), dtype: DType | undefined): Tensor {
  const value = withContext(rootContext(), "variable", () =>
    toTensor(typeof initial === "function" ? initial() : initial, dtype),
  );
  if (dtype && value.dtype !== dtype)
    throw invalidArgument(`the initial value is ${value.dtype}, but dtype is ${dtype}.`);
  return value.symbol ? value.symbol.tracer.evaluate(value.symbol.edge) : value;
}

/** Makes a variable. An initial value that is given as a function is computed outside any trace or tape. */
export function variable(initial: TensorLike | (() => TensorLike), options: VariableOptions = {}): Variable {
  const { name = "Variable", dtype, trainable } = checkOptions("variable", options, ["name", "dtype", "trainable"]);
  try {
    if (retracing !== undefined) {
      throw failedPrecondition(
        `"${name}" was created while ${retracing} was traced again. Only a function's first trace may create variables.`,
      );
    }
    const value = initialValue(initial, dtype && checkDType(dtype));
    const resource = new VariableResource(name, value.dtype, trainable ?? isDifferentiable(value.dtype));
    resource.assign(value.storage.retain(), value.sizes, defaultDevice().backend.memory);
    return new Variable(resource.newHandle(), name, resource.dtype, resource.trainable);
  } catch (error) {
    throw locate(error, "variable");
  }
}
