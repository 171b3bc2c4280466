// Creating variables, which is not an op: it happens at once, even while a function is traced.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { NO_ATTRS, rootContext, withContext } from "../core/dispatch.ts";
import { checkDType, type DType, isDifferentiable } from "../core/dtype.ts";
import { failedPrecondition, invalidArgument, locate } from "../core/errors.ts";
import { ForeignTensor } from "../core/foreign-tensor.ts";
import { type Attrs, getOp } from "../core/op.ts";
import { checkOptions } from "../core/options.ts";
import { untracked } from "../core/scope.ts";
import type { Tensor } from "../core/tensor.ts";
import { Variable } from "../core/variable.ts";
import { ambient, unplaced, withAmbient } from "../runtime/devices/ambient.ts";
import type { Device } from "../runtime/devices/device.ts";
import { LocalDevice } from "../runtime/devices/local-device.ts";
import { parseDeviceName } from "../runtime/devices/names.ts";
import { chooseDevice, placementOf } from "../runtime/devices/placement.ts";
import { getContext } from "../runtime/immediate.ts";
import { ANONYMOUS_NAME } from "../runtime/namespace.ts";
import { VariableResource, variableOf } from "../runtime/resource.ts";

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
  const compute = (): Tensor => toTensor(typeof initial === "function" ? initial() : initial, dtype);
  // A function runs on the CPU, so that every device, and each component of a parallel one, starts from the same values.
  const value = withContext(
    rootContext(),
    "variable",
    typeof initial === "function" ? () => unplaced(compute) : compute,
  );
  if (dtype && value.dtype !== dtype)
    throw invalidArgument(`the initial value is ${value.dtype}, but dtype is ${dtype}.`);
  return value.symbol ? value.symbol.tracer.evaluate(value.symbol.edge) : value;
}

function newLocalHandle(device: LocalDevice, value: Tensor, name: string, trainable: boolean): Tensor {
  const resource = new VariableResource(name, value.dtype, trainable);
  resource.assign(value.storage.retain(), value.sizes, device.backend.memory);
  return device.adopt(resource.newHandle());
}

function newForeignHandle(device: Device, value: Tensor, name: string, trainable: boolean): Tensor {
  const { dtype, dims: shape } = value;
  const choices = { ...ambient(), device: parseDeviceName(device.name), executor: null };
  const execute = (op: string, inputs: Tensor[], attrs: Attrs): Tensor[] =>
    untracked(() => withAmbient(choices, "variable", () => rootContext().execute(getOp(op), inputs, attrs)));
  const [handle] = execute("VarHandleOp", [], { dtype, shape, shared_name: ANONYMOUS_NAME });
  if (handle instanceof ForeignTensor) handle.describeHandle({ name, trainable, contents: { dtype, shape } });
  else Object.assign(variableOf(handle), { name, trainable });
  const initial = value.alias();
  if (initial.isOnHost) initial.home = device;
  execute("AssignVariableOp", [handle, initial], { dtype });
  initial.dispose();
  return handle;
}

/** The variable goes where an op on its initial value would run. */
function newHandle(value: Tensor, name: string, trainable: boolean): Tensor {
  const call = { op: getOp("Identity"), inputs: [value], attrs: NO_ATTRS };
  const device = chooseDevice(call, placementOf(ambient(), getContext()));
  if (device instanceof LocalDevice) return newLocalHandle(device, value, name, trainable);
  return newForeignHandle(device, value, name, trainable);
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
    const isTrainable = trainable ?? isDifferentiable(value.dtype);
    return new Variable(newHandle(value, name, isTrainable), name, value.dtype, isTrainable);
  } catch (error) {
    throw locate(error, "variable");
  }
}
