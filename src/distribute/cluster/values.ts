// What stands behind a tensor on a remote device.

import { bytesPerElement, type DType, holdsObjects, isHandle } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { ForeignValue } from "../../core/foreign-tensor.ts";
import { noteOutsideMemory } from "../../core/outside-memory.ts";
import { elementCount, isFullyKnown, type Shape } from "../../core/shape.ts";
import { atOnce, type Task, waitFor } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../devices/choices.ts";
import type { TensorProto } from "../../proto/tensor_pb.ts";
import { tensorFromProto } from "../../proto/tensors.ts";
import { Failure } from "./failure.ts";
import type { RemoteHandle, WorkQueue } from "./queue.ts";

/** What a tensor counts for with the garbage collector, if its size depends on data. */
const GUESSED_BYTES = 2 ** 20;

/** 0 where that is not known. */
export function byteLengthOf(dtype: DType, shape: Shape | null): number {
  return isFullyKnown(shape) && !holdsObjects(dtype) ? elementCount(shape) * bytesPerElement(dtype) : 0;
}

/** A small tensor that goes along with each op that uses it, which costs the worker less than keeping it would. */
export class InlineValue implements ForeignValue {
  readonly isCollectable = true;

  /** @param elements On the host. It takes this over. */
  constructor(readonly elements: Tensor) {}

  shape(): Shape | null {
    return this.elements.dims;
  }

  fetch(): Task<Tensor> {
    return atOnce(() => this.elements.alias());
  }

  release(): void {
    this.elements.dispose();
  }
}

export class RemoteValue implements ForeignValue {
  /** If these are sizes that could be worked out here, the same on the host, for the shape rules of later ops. */
  elements: Tensor | undefined = undefined;
  /** Whether it is the only way to reach a resource, which the worker then frees with it. */
  ownsResource = false;
  isReleased = false;
  private readers = 0;
  private readonly byteLength: number;

  constructor(
    readonly queue: WorkQueue,
    readonly handle: RemoteHandle,
  ) {
    this.byteLength = isFullyKnown(handle.shape) ? byteLengthOf(handle.dtype, handle.shape) : GUESSED_BYTES;
    noteOutsideMemory(this.byteLength);
  }

  shape(): Shape | null {
    return this.handle.shape;
  }

  /** Asks for the elements now, so that they are those of this moment in the worker's order. */
  async read(): Promise<TensorProto | Failure> {
    const { handle } = this;
    this.readers++;
    const outcome = await this.queue.read(handle, byteLengthOf(handle.dtype, handle.shape));
    if (--this.readers === 0 && this.isReleased) this.queue.release(handle);
    return outcome;
  }

  *fetch(): Task<Tensor> {
    const { dtype } = this.handle;
    const { name } = this.queue.lease.channel.task;
    if (isHandle(dtype)) throw invalidArgument(`a ${dtype} cannot be taken from ${name}.`);
    let outcome: TensorProto | Failure | undefined;
    const advice = `the tensor is on ${name}. Await its data(), or tf.copyToAsync.`;
    yield waitFor(async () => {
      outcome = await this.read();
    }, advice);
    if (outcome instanceof Failure) throw outcome.report();
    return unplaced(() => tensorFromProto(outcome as TensorProto));
  }

  summary(): string | undefined {
    return this.handle.failure && "(failed)";
  }

  release(): void {
    if (this.isReleased) return;
    this.isReleased = true;
    noteOutsideMemory(-this.byteLength);
    if (this.readers === 0) this.queue.release(this.handle);
  }
}
