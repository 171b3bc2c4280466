// Making, saving and restoring a variable on any kind of device.

import { sameItems } from "../core/arrays.ts";
import { rootInterpreter } from "../core/dispatch.ts";
import { failedPrecondition } from "../core/errors.ts";
import { bringToHost } from "../core/fetch.ts";
import { ForeignTensor, fetchToHost } from "../core/foreign-tensor.ts";
import { type Attrs, getOp, type TensorType } from "../core/op.ts";
import { untracked } from "../core/scope.ts";
import type { Shape } from "../core/shape.ts";
import type { Handle, Tensor } from "../core/tensor.ts";
import { ANONYMOUS_NAME } from "../runtime/namespace.ts";
import { VariableResource, variableOf } from "../runtime/resource.ts";
import { currentChoices, withChoices } from "./choices.ts";
import type { Device } from "./device.ts";
import { getContext, hostBackend } from "./immediate.ts";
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
  const choices = { ...currentChoices(), device: parseDeviceName(device), executor: null };
  return untracked(() => withChoices(choices, op, () => rootInterpreter().execute(getOp(op), inputs, attrs)));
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

/** A tensor that `compute` makes from copies of the parts on the host, once it is read. It takes over the parts. */
export function computedOnHost(parts: readonly Tensor[], shape: Shape, compute: (copies: Tensor[]) => Tensor): Tensor {
  return ForeignTensor.of(parts[0].dtype, getContext().host, {
    isCollectable: true,
    shape: () => shape,
    *fetch() {
      const copies: Tensor[] = [];
      try {
        for (const part of parts) copies.push(yield* fetchToHost(part));
        const storages = copies.map(({ storage }) => storage);
        yield* bringToHost(storages, "it is being saved");
        return compute(copies);
      } finally {
        for (const copy of copies) copy.dispose();
      }
    },
    release() {
      for (const part of parts) part.dispose();
    },
  });
}

export function haveSameElements(a: Tensor, b: Tensor): boolean {
  const piecesOf = ({ storage }: Tensor): Uint8Array[] => (storage.objects as Uint8Array[]) ?? [storage.bytes()];
  const [own, other] = [piecesOf(a), piecesOf(b)];
  const areSame = (piece: Uint8Array, at: number): boolean =>
    piece.length === other[at].length && piece.every((byte, place) => byte === other[at][place]);
  return sameItems(a.sizes, b.sizes) && own.every(areSame);
}

function componentsOf(value: Tensor): Tensor[] {
  const components = value instanceof ForeignTensor ? value.value.components : undefined;
  return components ? components.flatMap(componentsOf) : [value.alias()];
}

/** The value that stands for a variable in a file. On a parallel device, reading it fails unless all components agree. */
export function readToSave(handle: Tensor): Tensor {
  const { name, contents } = factsOf(handle);
  const dtype = contents?.dtype ?? variableOf(handle).dtype;
  if (!(handle instanceof ForeignTensor))
    return rootInterpreter().execute(getOp("ReadVariableOp"), [handle], { dtype })[0];
  const [value] = executeOn(handle.device, "ReadVariableOp", [handle], { dtype });
  const components = componentsOf(value);
  value.dispose();
  if (components.length === 1) return components[0];
  return computedOnHost(components, components[0].dims as Shape, ([first, ...others]) => {
    if (others.every((other) => haveSameElements(first, other))) return first.alias();
    throw failedPrecondition(
      `the components of the variable "${name}" differ, and a file holds only one. Assign them one value, such as ` +
        "their mean from allReduce, or unpack them and save each.",
    );
  });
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
