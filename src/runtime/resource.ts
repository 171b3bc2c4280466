// The state behind resource handles.

import type { Memory } from "../backends/cpu/machine.ts";
import type { DType } from "../core/dtype.ts";
import { failedPrecondition, invalidArgument } from "../core/errors.ts";
import type { TensorType } from "../core/op.ts";
import { isFullyKnown, type Shape } from "../core/shape.ts";
import { Storage } from "../core/storage.ts";
import { type Handle, Tensor } from "../core/tensor.ts";

export abstract class Resource {
  /** Settles when the last asynchronous call that may change it has ended. */
  pendingWrite: Promise<void> | undefined = undefined;

  /** Whether it makes calls wait by itself, as a queue does, so that they must not also wait their turn for it. */
  readonly ordersItsUsers: boolean = false;

  constructor(public name: string) {}

  /** A new scalar tensor that refers to it. */
  newHandle(): Tensor {
    return new Tensor("resource", [], Storage.ofObjects([this]));
  }

  /** Called by the op DestroyResourceOp. */
  destroy(): void {}
}

export function resourceOf(handle: Tensor): Resource | undefined {
  return handle.dtype === "resource" ? (handle.storage.objects?.[0] as Resource | undefined) : undefined;
}

/** `what` names the kind, for the error. */
export function resourceOfKind<T>(handle: Tensor, kind: abstract new (...args: never[]) => T, what: string): T {
  const resource = resourceOf(handle);
  if (resource instanceof kind) return resource;
  throw invalidArgument(`the handle refers to ${resource ? `"${resource.name}"` : "nothing"}, not to ${what}.`);
}

interface Stored {
  readonly storage: Storage;
  readonly memory: Memory;
}

export class VariableResource extends Resource implements Handle {
  /** Absent before the first assignment and after destruction. */
  contents: (TensorType & { readonly shape: Shape }) | undefined = undefined;
  private stored: Stored | undefined = undefined;
  private isCopy = false;

  constructor(
    name: string,
    readonly dtype: DType,
    public trainable: boolean,
    /** What a graph says that it holds. A shape that this leaves open may change from call to call. */
    readonly declared?: TensorType,
  ) {
    super(name);
  }

  /** Reading it takes no count. */
  get storage(): Storage {
    return this.requireStored().storage;
  }

  /** That of the device which last assigned it. */
  get memory(): Memory {
    return this.requireStored().memory;
  }

  requireWritable(): void {
    if (!this.pendingWrite) return;
    throw failedPrecondition(
      `variable "${this.name}" is being updated by a callAsync. Await that call before changing it.`,
    );
  }

  /** Takes over one count on `storage`. */
  assign(storage: Storage, shape: Shape, memory: Memory): void {
    if (storage === this.stored?.storage) {
      storage.release();
    } else {
      this.destroy();
      this.stored = { storage, memory };
      if (!storage.objects) memory.pin(storage);
    }
    if (this.contents?.shape !== shape) this.contents = { dtype: this.dtype, shape };
  }

  /** Another variable that holds what this one holds now. */
  snapshot(): VariableResource {
    return this.blankCopy().copyFrom(this);
  }

  /** Another variable like it, that holds nothing yet. */
  blankCopy(): VariableResource {
    const copy = new VariableResource(this.name, this.dtype, false);
    copy.isCopy = true;
    return copy;
  }

  /** Makes it hold what `other` holds. */
  copyFrom({ stored, contents }: VariableResource): this {
    if (stored && contents) this.assign(stored.storage.retain(), contents.shape, stored.memory);
    else this.destroy();
    return this;
  }

  override destroy(): void {
    if (!this.stored) return;
    const { storage, memory } = this.stored;
    this.stored = undefined;
    this.contents = undefined;
    // Those who share a copy's storage include the real variable, which goes on using it.
    if (storage.count > 1 && !storage.objects && !this.isCopy) memory.unpin(storage);
    storage.release();
  }

  private requireStored(): Stored {
    if (this.stored) return this.stored;
    throw failedPrecondition(`variable "${this.name}" was disposed, or was never assigned a value.`);
  }
}

/** What a trace may assume of a tensor. For a variable that is less than it holds now, if its shape may change. */
export function lastingTypeOf(tensor: Tensor): TensorType {
  const { type } = tensor;
  const declared = tensor.handle instanceof VariableResource ? tensor.handle.declared : undefined;
  return !declared || (type.contents && isFullyKnown(declared.shape)) ? type : { ...type, contents: declared };
}

export const variableOf = (handle: Tensor): VariableResource => resourceOfKind(handle, VariableResource, "a variable");
