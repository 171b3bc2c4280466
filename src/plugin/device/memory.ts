// Tensors in the memory of one device of a platform.

import { isPromise, requireSynchronous } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { ForeignTensor, type ForeignValue, fetchToHost } from "../../core/foreign-tensor.ts";
import { fromBytes } from "../../core/literal.ts";
import { untracked } from "../../core/scope.ts";
import { checkConcreteShape, type Shape } from "../../core/shape.ts";
import { type Task, waitFor } from "../../core/task.ts";
import type { Home, Tensor } from "../../core/tensor.ts";
import { unplaced } from "../../runtime/devices/ambient.ts";
import { tensorBytes } from "../../runtime/host.ts";
import { blaming, warningOnFailure } from "../faults.ts";
import type { DeviceTensor } from "./kernels.ts";
import type { Platform } from "./platform.ts";

class Resident implements ForeignValue {
  constructor(
    readonly owner: DeviceMemory,
    readonly tensor: DeviceTensor,
  ) {}

  shape(): Shape {
    return this.tensor.shape;
  }

  fetch(): Task<Tensor> {
    return this.owner.download(this.tensor);
  }

  release(): void {
    this.owner.free(this.tensor);
  }
}

function residentOf(tensor: Tensor): Resident | undefined {
  return tensor instanceof ForeignTensor && tensor.value instanceof Resident ? tensor.value : undefined;
}

/** What a kernel is given for a tensor that is on its device. Its shape is a copy, which it cannot spoil. */
export function deviceTensorOf(tensor: Tensor): DeviceTensor {
  const resident = (residentOf(tensor) as Resident).tensor;
  return { ...resident, shape: [...resident.shape] };
}

export class DeviceMemory {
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
    const byteLength = tensorBytes(dtype, checkConcreteShape(shape));
    const memory = this.call("allocate", () => this.platform.allocate(this.device, byteLength));
    return ForeignTensor.of(dtype, this.home, new Resident(this, { dtype, shape: [...shape], memory }));
  }

  free({ memory }: DeviceTensor): void {
    if (!this.home.isReleased) warningOnFailure(this.culprit, () => this.platform.deallocate(this.device, memory));
  }

  *upload(tensor: Tensor): Task<Tensor> {
    const { platform, device } = this;
    const sibling = residentOf(tensor);
    if (sibling?.owner.platform === platform && platform.copyBetween) {
      const { owner, tensor: source } = sibling;
      return this.filled(source, "copyBetween", (target) =>
        platform.copyBetween?.(owner.device, source.memory, device, target),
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

  *download({ dtype, shape, memory }: DeviceTensor): Task<Tensor> {
    const bytes = new Uint8Array(tensorBytes(dtype, shape));
    const copying = blaming(this.culprit, () => this.platform.copyToHost(this.device, memory, bytes));
    if (isPromise(copying)) {
      // A synchronous call leaves it behind, and its failure must not then end the process.
      copying.then(undefined, () => {});
      yield waitFor(async () => copying, `the tensor is on ${this.home.name}. Await its data(), or use callAsync.`);
    }
    return untracked(() => unplaced(() => fromBytes(bytes, { dtype, shape })));
  }

  private call<T>(name: string, run: () => T): T {
    return blaming(this.culprit, () => requireSynchronous(run(), name));
  }

  private filled(
    { dtype, shape }: Omit<DeviceTensor, "memory">,
    name: string,
    fill: (memory: unknown) => void,
  ): Tensor {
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
