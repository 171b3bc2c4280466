// The one way to share a tensor's memory with other libraries in the process. Everything else copies.

import type { ForeignMemory } from "../../backends/cpu/native/foreign-memory.ts";
import { describe } from "../../core/describe.ts";
import { bytesPerElement, checkDType, type DType, holdsObjects, realPartOf } from "../../core/dtype.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { ForeignTensor } from "../../core/foreign-tensor.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import { track } from "../../core/scope.ts";
import { checkConcreteShape, elementCount, type Shape } from "../../core/shape.ts";
import { Storage } from "../../core/storage.ts";
import { runTask } from "../../core/task.ts";
import { Tensor } from "../../core/tensor.ts";
import { getContext } from "../../devices/immediate.ts";
import { parseDeviceName } from "../../devices/names.ts";
import { settle } from "../../devices/pending.ts";
import { checkAddress, DLPackCapsule, deleterCall } from "./capsule.ts";
import { Claim, newHold } from "./lifetime.ts";
import { exportStorage, makeExportable, sharedMemory } from "./sharing.ts";
import { readElementsOf, requireMapped, type SharedElements } from "./struct.ts";

export { DLPackCapsule };

/** For `wrapMemory`. */
export interface WrapMemoryOptions {
  /** Any but string, resource and variant. */
  readonly dtype: DType;
  /** The memory must hold this many elements. */
  readonly shape: Shape;
  /** Called once: when nothing uses the memory any more, or if the tensor cannot be made. */
  readonly deallocator?: () => void;
}

const WRAP_RULES = { dtype: is.dtype, shape: is.checkedInUse, deallocator: is.callback };

function withSharedMemory<T>(caller: string, run: (memory: ForeignMemory) => T): T {
  return locating(caller, () => run(sharedMemory()));
}

function requireBytes(dtype: DType): DType {
  if (holdsObjects(dtype)) throw invalidArgument(`${dtype} tensors have no fixed layout in bytes.`);
  return dtype;
}

/** Waits for the tensor if an executor is still to compute it. */
function localValueOf(tensor: Tensor): { readonly storage: Storage; readonly cpuNumber: number } {
  if (!(tensor instanceof Tensor)) throw invalidArgument(`expected a tensor, but got ${describe(tensor)}.`);
  requireBytes(tensor.dtype);
  const value = runTask(settle(tensor));
  if (value instanceof ForeignTensor || value.storage.fetch || value.storage.address === 0) {
    throw invalidArgument(`the tensor is on ${tensor.device}, not in this process's memory. Copy it to a local CPU.`);
  }
  return { storage: value.storage, cpuNumber: parseDeviceName(value.backingDevice).index ?? 0 };
}

/** Makes a tensor of outside memory. `claim` is called last, once nothing can fail. */
function adopt(
  memory: ForeignMemory,
  { address, dtype, shape }: SharedElements,
  claim: (keeper: object) => Claim,
): Tensor {
  const byteLength = elementCount(shape) * bytesPerElement(dtype);
  const { host } = getContext();
  const tensorOf = (storage: Storage): Tensor => track(host.adopt(new Tensor(dtype, shape, storage)));
  if (byteLength === 0) {
    const empty = tensorOf(host.backend.memory.allocate(0));
    claim(empty).recycle();
    return empty;
  }
  requireMapped(memory, "the data", address, byteLength);
  const alignment = bytesPerElement(realPartOf(dtype));
  if (address % alignment !== 0) {
    throw invalidArgument(`${dtype} data must be aligned to ${alignment} bytes, but is at 0x${address.toString(16)}.`);
  }
  const buffer = memory.view(address, byteLength);
  // Kernels rely on this, and would give wrong answers.
  const other = dtype === "bool" ? new Uint8Array(buffer).find((byte) => byte > 1) : undefined;
  if (other !== undefined) throw invalidArgument(`bool data must hold only 0 and 1, but holds ${other}.`);
  return tensorOf(new Storage({ buffer }, 0, byteLength, address, claim(buffer)));
}

/** Exports a tensor as a `DLManagedTensor` that shares its memory, and keeps that alive until the deleter is called. */
export function toDLPack(tensor: Tensor, ...surplus: []): DLPackCapsule {
  checkNoSurplus("toDLPack", surplus);
  return withSharedMemory("toDLPack", (memory) => {
    const { storage, cpuNumber } = localValueOf(tensor);
    const struct = exportStorage(memory, storage, { dtype: tensor.dtype, shape: tensor.dims as Shape }, cpuNumber);
    return new DLPackCapsule(BigInt(struct));
  });
}

/**
 * Imports a `DLManagedTensor` without a copy, and uses up the capsule unless it throws. The producer's deleter is
 * called when the tensor, and all that shares its memory, has been disposed or collected.
 */
export function fromDLPack(capsule: DLPackCapsule, ...surplus: []): Tensor {
  checkNoSurplus("fromDLPack", surplus);
  return withSharedMemory("fromDLPack", (memory) => {
    if (!(capsule instanceof DLPackCapsule)) {
      throw invalidArgument(`expected a capsule, but got ${describe(capsule)}. Wrap an address in a DLPackCapsule.`);
    }
    return adopt(memory, readElementsOf(memory, capsule.address), (keeper) => {
      const hold = newHold(memory, deleterCall(capsule.address));
      capsule.take();
      return Claim.onHold(memory, keeper, hold);
    });
  });
}

/** The address of a tensor's elements, once they are computed. Read it until the tensor is disposed or collected. */
export function devicePointer(tensor: Tensor, ...surplus: []): bigint {
  checkNoSurplus("devicePointer", surplus);
  return withSharedMemory("devicePointer", (memory) => {
    const { storage } = localValueOf(tensor);
    makeExportable(memory, storage);
    return BigInt(storage.address);
  });
}

/** A deallocator runs in the middle of whatever let go of the memory last, which its failure must not break. */
function guarded(deallocator: (() => void) | undefined): () => void {
  return () => {
    try {
      if (typeof deallocator === "function") deallocator();
    } catch (error) {
      queueMicrotask(() => {
        throw error;
      });
    }
  };
}

/** Makes a tensor of the row-major elements at an address, without a copy. They must not change while it lives. */
export function wrapMemory(address: bigint, options: WrapMemoryOptions, ...surplus: []): Tensor {
  checkNoSurplus("wrapMemory", surplus);
  const deallocate = guarded(options?.deallocator);
  try {
    return withSharedMemory("wrapMemory", (memory) => {
      const { dtype, shape } = checkOptions("wrapMemory", options, WRAP_RULES);
      const elements = {
        address: checkAddress(address),
        dtype: requireBytes(checkDType(dtype)),
        shape: [...checkConcreteShape(shape)],
      };
      return adopt(memory, elements, (keeper) => new Claim(keeper, deallocate));
    });
  } catch (error) {
    deallocate();
    throw error;
  }
}
