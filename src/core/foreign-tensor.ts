// A tensor whose value a device keeps in a form of its own, or has yet to compute. Whatever asks for its storage gets
// that of a copy on the host, if one can be had without the event loop.

import type { DType } from "./dtype.ts";
import type { TensorData } from "./elements.ts";
import { failedPrecondition } from "./errors.ts";
import type { TensorType } from "./op.ts";
import { untracked } from "./scope.ts";
import { type Shape, showShape } from "./shape.ts";
import type { Storage } from "./storage.ts";
import { runTask, runTaskAsync, type Task } from "./task.ts";
import { type Handle, type Home, Tensor } from "./tensor.ts";

export interface ForeignValue {
  /** For a value that is spread over several devices. */
  readonly components?: readonly Tensor[];
  /** NaN where a size is not known. It may wait, or throw. */
  shape(): Shape | null;
  /** What is known of the shape without waiting or throwing, if that may be less. */
  knownShape?(): Shape | null;
  /** A tensor with the same elements, for the caller to own. It may be foreign in turn. `tensor` has this value. */
  fetch(tensor: Tensor): Task<Tensor>;
  /** The text to print in place of the elements. */
  summary?(): string | undefined;
  /**
   * Whether the garbage collector frees all that it holds, so that `release` only frees it sooner. It is then not kept
   * waiting for a finalizer, which a loop that never yields would never run.
   */
  readonly isCollectable?: boolean;
  /** Called once: when the last tensor that has it is disposed, or some time after they have all been collected. */
  release(): void;
}

/** What the aliases of a foreign tensor share. The value must not refer to it, or it would never be collected. */
interface Shared {
  readonly value: ForeignValue;
  count: number;
  handle?: Handle;
  hostCopy?: Tensor;
}

const collected = new FinalizationRegistry<ForeignValue>((value) => value.release());

export class ForeignTensor extends Tensor {
  declare home: Home;

  private constructor(
    dtype: DType,
    home: Home,
    private shared: Shared | undefined,
    id?: number,
  ) {
    super(dtype, null, undefined, undefined, id);
    this.home = home;
    Object.defineProperty(this, "dims", { get: () => (this.shared ? this.value.shape() : null) });
  }

  static of(dtype: DType, home: Home, value: ForeignValue): ForeignTensor {
    const shared = { value, count: 1 };
    if (!value.isCollectable) collected.register(shared, value, shared);
    return new ForeignTensor(dtype, home, shared);
  }

  get value(): ForeignValue {
    return this.live.value;
  }

  override get isDisposed(): boolean {
    return !this.shared;
  }

  override get isShared(): boolean {
    return this.live.count > 1;
  }

  override get backingDevice(): string {
    return this.home.name;
  }

  override get handle(): Handle | undefined {
    return this.shared?.handle;
  }

  /** Says what the resource behind it is, since the device does not. */
  describeHandle(handle: Handle): void {
    this.live.handle = handle;
  }

  /** The type, as far as it is known without waiting. */
  get knownType(): TensorType {
    const { value } = this;
    return { dtype: this.dtype, shape: (value.knownShape ?? value.shape).call(value), contents: this.handle?.contents };
  }

  override get storage(): Storage {
    const shared = this.live;
    shared.hostCopy ??= untracked(() => runTask(fetchToHost(this)));
    return shared.hostCopy.storage;
  }

  override get sizes(): Shape {
    return this.storage && (this.live.hostCopy as Tensor).sizes;
  }

  override hold(): Tensor {
    return this.withCount(this.id);
  }

  override alias(): Tensor {
    return this.withCount();
  }

  override dispose(): void {
    const { shared } = this;
    this.shared = undefined;
    if (!shared || --shared.count > 0) return;
    collected.unregister(shared);
    shared.hostCopy?.dispose();
    shared.value.release();
  }

  override data<T extends TensorData = TensorData>(): Promise<T> {
    return this.readCopy((copy) => copy.data<T>());
  }

  override bytes(): Promise<Uint8Array> {
    return this.readCopy((copy) => copy.bytes());
  }

  /** Printing never waits. */
  override toString(): string {
    if (!this.shared || this.home.isReleased) return `Tensor ${this.dtype} (disposed)`;
    const heading = `Tensor ${this.dtype} ${showShape(this.knownType.shape)} on ${this.device}`;
    const summary = this.value.summary?.();
    return summary === undefined ? heading : `${heading} ${summary}`;
  }

  private get live(): Shared {
    if (!this.shared) throw failedPrecondition(`the tensor (${this.dtype}, on ${this.device}) was disposed.`);
    this.requireHome();
    return this.shared;
  }

  private withCount(id?: number): Tensor {
    this.live.count++;
    return new ForeignTensor(this.dtype, this.home, this.shared, id);
  }

  private async readCopy<T>(read: (copy: Tensor) => Promise<T>): Promise<T> {
    const copy = await runTaskAsync(fetchToHost(this));
    return read(copy).finally(() => copy.dispose());
  }
}

/** The type of any tensor, as far as it is known without waiting. */
export const knownTypeOf = (x: Tensor): TensorType => (x instanceof ForeignTensor ? x.knownType : x.type);

/** A tensor with the same elements that is not foreign, for the caller to own. */
export function* fetchToHost(tensor: Tensor): Task<Tensor> {
  let current = tensor.alias();
  while (current instanceof ForeignTensor) {
    const foreign = current;
    try {
      current = yield* foreign.value.fetch(foreign);
    } finally {
      foreign.dispose();
    }
  }
  return current;
}
