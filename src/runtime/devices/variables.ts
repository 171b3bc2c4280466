// Making, saving and restoring a variable on any kind of device.

import { rootContext } from "../../core/dispatch.ts";
import { ForeignTensor } from "../../core/foreign-tensor.ts";
import { type Attrs, getOp, type TensorType } from "../../core/op.ts";
import { untracked } from "../../core/scope.ts";
import type { Handle, Tensor } from "../../core/tensor.ts";
import { hostBackend } from "../immediate.ts";
import { ANONYMOUS_NAME } from "../namespace.ts";
import { VariableResource, variableOf } from "../resource.ts";
import { ambient, withAmbient } from "./ambient.ts";
import type { Device } from "./device.ts";
import { LocalDevice } from "./local-device.ts";
import { parseDeviceName } from "./names.ts";

/** What is known here of a variable. All its handles give the same object. */
export interface VariableFacts extends Handle {
  readonly name: string;
  readonly trainable: boolean;
  readonly declared?: TensorType;
}

export function factsOf(handle: Tensor): VariableFacts {
  const facts = handle instanceof ForeignTensor ? handle.handle : undefined;
  return facts?.name === undefined ? variableOf(handle) : (facts as VariableFacts);
}

function executeOn(device: string, op: string, inputs: readonly Tensor[], attrs: Attrs): Tensor[] {
  const choices = { ...ambient(), device: parseDeviceName(device), executor: null };
  return untracked(() => withAmbient(choices, op, () => rootContext().execute(getOp(op), inputs, attrs)));
}

/** A value on the host counts as a literal made for the variable's device, so a parallel one replicates it. */
function assignByOp(handle: Tensor, value: Tensor): void {
  const given = value.alias();
  if (given.isOnHost) given.home = handle.home;
  executeOn(handle.device, "AssignVariableOp", [handle, given], { dtype: value.dtype });
  given.dispose();
}

export function newVariableOn(device: Device, value: Tensor, name: string, trainable: boolean): Tensor {
  const { dtype, dims: shape } = value;
  if (device instanceof LocalDevice) {
    const resource = new VariableResource(name, dtype, trainable);
    resource.assign(value.storage.retain(), value.sizes, device.backend.memory);
    return device.adopt(resource.newHandle());
  }
  const [handle] = executeOn(device.name, "VarHandleOp", [], { dtype, shape, shared_name: ANONYMOUS_NAME });
  if (handle instanceof ForeignTensor) handle.describeHandle({ name, trainable, contents: { dtype, shape } });
  else Object.assign(variableOf(handle), { name, trainable });
  assignByOp(handle, value);
  return handle;
}

/** The value that stands for a variable in a file: for one on a parallel device, that of the first component. */
export function readToSave(handle: Tensor): Tensor {
  const dtype = factsOf(handle).contents?.dtype ?? variableOf(handle).dtype;
  if (!(handle instanceof ForeignTensor)) return rootContext().execute(getOp("ReadVariableOp"), [handle], { dtype })[0];
  const [value] = executeOn(handle.device, "ReadVariableOp", [handle], { dtype });
  let first = value;
  while (first instanceof ForeignTensor && first.value.components) [first] = first.value.components;
  const saved = first.alias();
  value.dispose();
  return saved;
}

/** Refuses a variable that `restoreValue` could not assign now. */
export function requireRestorable(handle: Tensor): void {
  if (!(handle instanceof ForeignTensor)) variableOf(handle).requireWritable();
}

/** A local variable takes over the storage that the value was read into. */
export function restoreValue(handle: Tensor, value: Tensor): void {
  if (handle instanceof ForeignTensor) assignByOp(handle, value);
  else variableOf(handle).assign(value.storage.retain(), value.sizes, hostBackend().memory);
}
