// Creating variables, which is not an op: it happens at once, even while a function is traced.

import { ambient, withAmbient } from "../core/ambient.ts";
import { type TensorLike, toTensor } from "../core/convert.ts";
import { NO_ATTRS, rootInterpreter, withInterpreter } from "../core/dispatch.ts";
import { type DType, isDifferentiable } from "../core/dtype.ts";
import { failedPrecondition, invalidArgument, locating } from "../core/errors.ts";
import { getOp } from "../core/op.ts";
import { checkNoSurplus, checkOptions } from "../core/options.ts";
import type { Origin } from "../core/origin.ts";
import { is } from "../core/rules.ts";
import type { Tensor } from "../core/tensor.ts";
import { Variable } from "../core/variable.ts";
import { currentChoices, unplaced } from "../devices/choices.ts";
import { getContext } from "../devices/immediate.ts";
import { chooseDevice, placementOf } from "../devices/placement.ts";
import { newVariableOn } from "../devices/variables.ts";

/** For `variable`. */
export interface VariableOptions {
  /** What errors and saved models call it. "Variable" by default. */
  name?: string;
  /** For plain values. A tensor must already have it. */
  dtype?: DType;
  /** Whether gradient tapes watch it unasked. By default, true for floats and complex numbers. */
  trainable?: boolean;
}

const VARIABLE_OPTIONS = { name: is.text, dtype: is.dtype, trainable: is.flag };

function initialValue(initial: TensorLike | (() => TensorLike), dtype: DType | undefined): Tensor {
  const compute = (): Tensor => toTensor(typeof initial === "function" ? initial() : initial, dtype);
  // A function runs on the CPU, so that every device, and each component of a parallel one, starts from the same values.
  // No layer comes to own what it makes or uses.
  const value = withInterpreter(
    rootInterpreter(),
    "variable",
    typeof initial === "function" ? () => withAmbient({ layerCall: undefined }, () => unplaced(compute)) : compute,
  );
  if (dtype && value.dtype !== dtype)
    throw invalidArgument(`the initial value is ${value.dtype}, but dtype is ${dtype}.`);
  return value.symbol ? value.symbol.tracer.evaluate(value.symbol.edge) : value;
}

/** The variable goes where an op on its initial value would run. */
function newHandle(value: Tensor, name: string, trainable: boolean): Tensor {
  const call = { op: getOp("Identity"), inputs: [value], attrs: NO_ATTRS };
  const device = chooseDevice(call, placementOf(currentChoices(), getContext()));
  return newVariableOn(device, value, name, trainable);
}

/** Makes a variable. An initial value that is given as a function is computed outside any trace or tape. */
export function variable(
  initial: TensorLike | (() => TensorLike),
  options: VariableOptions = {},
  ...surplus: []
): Variable {
  checkNoSurplus("variable", surplus);
  return variableFrom(undefined, initial, options);
}

/** @param origin By default the running call, if there is one. Null is for state that no layer may own, as an optimizer's. */
export function variableFrom(
  origin: Origin | null | undefined,
  initial: TensorLike | (() => TensorLike),
  options: VariableOptions,
): Variable {
  const { name = "Variable", dtype, trainable } = checkOptions("variable", options, VARIABLE_OPTIONS);
  return locating("variable", () => {
    const { retracing, layerCall } = ambient();
    if (retracing !== undefined) {
      throw failedPrecondition(
        `"${name}" was created while ${retracing} was traced again. Only a function's first trace may create variables.`,
      );
    }
    const value = initialValue(initial, dtype);
    const isTrainable = trainable ?? isDifferentiable(value.dtype);
    const made = new Variable(newHandle(value, name, isTrainable), name, value.dtype, isTrainable, origin);
    layerCall?.note(made);
    return made;
  });
}
