// Tensors in the memory of one device of a platform.

import { isPromise, requireSynchronous } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { ForeignTensor, type ForeignValue, fetchToHost } from "../../core/foreign-tensor.ts";
import { fromBytes } from "../../core/literal.ts";
import { untracked } from "../../core/scope.ts";
import { checkConcreteShape, type Shape } from "../../core/shape.ts";
import { type Task, waitFor } from "../../core/task.ts";
import type { Home, Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../devices/choices.ts";
import { tensorBytes } from "../../runtime/host.ts";
import { blaming, warningOnFailure } from "../faults.ts";
import type { DeviceTensor } from "./kernels.ts";
import type { Platform } from "./platform.ts";
import { type MovableBuffer, Residents } from "./residents.ts";

type Layout = Omit<DeviceTensor, "memory">;

class Resident implements ForeignValue {
  /** `Residents` watches for its collection, for as long as it has memory on the device. */
  readonly isCollectable = true;
  readonly buffer: MovableBuffer;

  constructor(
    readonly owner: DeviceMemory,
    readonly layout: Layout,
  ) {
    this.buffer = { byteLength: tensorBytes(layout.dtype, layout.shape) };
  }

  get memory(): unknown {
    return this.owner.residents.memoryOf(this.buffer, this);
  }

  shape(): Shape {
    return this.layout.shape;
  }

  fetch(): Task<Tensor> {
    return this.owner.download(this);
  }

  release(): void {
    this.owner.residents.release(this.buffer);
  }
}

function residentOf(tensor: Tensor): Resident | undefined {
  return tensor instanceof ForeignTensor && tensor.value instanceof Resident ? tensor.value : undefined;
}

/** What a kernel is given for a tensor that is on its device. Its shape is a copy, which it cannot spoil. */
export function deviceTensorOf(tensor: Tensor): DeviceTensor {
  const { layout, memory } = residentOf(tensor) as Resident;
  return { dtype: layout.dtype, shape: [...layout.shape], memory };
}

export class DeviceMemory {
  readonly residents = new Residents({
    allocate: (byteLength) => this.call("allocate", () => this.platform.allocate(this.device, byteLength)),
    deallocate: (memory) => {
      if (!this.home.isReleased) warningOnFailure(this.culprit, () => this.platform.deallocate(this.device, memory));
    },
    copyIn: (bytes, memory) => this.call("copyToDevice", () => this.platform.copyToDevice(this.device, bytes, memory)),
    copyOut: (buffer) => {
      const { bytes, copying } = this.startCopy(buffer);
      return copying ? undefined : bytes;
    },
  });

  constructor(
    private readonly home: Home,
    private readonly platform: Platform,
    /** The plugin's own object. */
    readonly device: unknown,
    private readonly culprit: string,
  ) {}

  holds(tensor: Tensor): boolean {
    return residentOf(tensor)?.owner === this;
  }

  /** A tensor with unspecified elements. */
  allocate(dtype: DType, shape: Shape): Tensor {
    const resident = new Resident(this, { dtype, shape: [...checkConcreteShape(shape)] });
    this.residents.memoryOf(resident.buffer, resident);
    return ForeignTensor.of(dtype, this.home, resident);
  }

  *upload(tensor: Tensor): Task<Tensor> {
    const { platform, device } = this;
    const sibling = residentOf(tensor);
    if (sibling?.owner.platform === platform && platform.copyBetween) {
      return this.filled(sibling.layout, "copyBetween", (target) =>
        platform.copyBetween?.(sibling.owner.device, sibling.memory, device, target),
      );
    }
    const host = yield* fetchToHost(tensor);
    try {
      const { fetch } = host.storage;
      if (fetch) yield waitFor(fetch, `the tensor is on ${tensor.device}. Await tf.copyToAsync or callAsync instead.`);
      const [layout, bytes] = [{ dtype: host.dtype, shape: host.sizes }, host.storage.bytes().slice()];
      return this.filled(layout, "copyToDevice", (target) => platform.copyToDevice(device, bytes, target));
    } finally {
      host.dispose();
    }
  }

  *download({ layout, buffer }: Resident): Task<Tensor> {
    const { bytes, copying } = buffer.evicted ? { bytes: buffer.evicted } : this.startCopy(buffer);
    if (copying) {
      yield waitFor(async () => copying, `the tensor is on ${this.home.name}. Await its data(), or use callAsync.`);
    }
    return untracked(() => unplaced(() => fromBytes(bytes, layout)));
  }

  /** The bytes are there at once, unless there is a promise. */
  private startCopy({ byteLength, memory }: MovableBuffer): { bytes: Uint8Array; copying?: PromiseLike<unknown> } {
    const bytes = new Uint8Array(byteLength);
    const copying = blaming(this.culprit, () => this.platform.copyToHost(this.device, memory, bytes));
    if (!isPromise(copying)) return { bytes };
    // A synchronous call leaves it behind, and its failure must not then end the process.
    copying.then(undefined, () => {});
    return { bytes, copying };
  }

  private call<T>(name: string, run: () => T): T {
    return blaming(this.culprit, () => requireSynchronous(run(), name));
  }

  private filled({ dtype, shape }: Layout, name: string, fill: (memory: unknown) => void): Tensor {
    this.residents.beginCommand();
    const tensor = this.allocate(dtype, shape);
    try {
      this.call(name, () => fill(deviceTensorOf(tensor).memory));
      return tensor;
    } catch (error) {
      tensor.dispose();
      throw error;
    }
  }
}
