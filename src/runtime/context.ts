// The immediate context: the bottom of every stack of layers that computes rather than traces.

import type { Backend } from "../backends/backend.ts";
import { openDefaultBackend } from "../backends/select.ts";
import { type ImmediateContext, rootContext, setRootContext } from "../core/dispatch.ts";
import type { DType } from "../core/dtype.ts";
import { locate } from "../core/errors.ts";
import type { Attrs, Op } from "../core/op.ts";
import { track } from "../core/scope.ts";
import type { Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { Device } from "./device.ts";
import { allocateTensor } from "./host.ts";
import { runTask } from "./task.ts";

export class EagerContext implements ImmediateContext {
  readonly kind = "immediate";
  private opened: Device | undefined;

  /** @param openBackend Called on first use, so that importing the package loads nothing. */
  constructor(private readonly openBackend: () => Backend) {}

  get device(): Device {
    this.opened ??= new Device(this.openBackend());
    return this.opened;
  }

  allocate(dtype: DType, shape: Shape): Tensor {
    return track(allocateTensor(this.device.backend.memory, dtype, shape));
  }

  execute(op: Op, inputs: readonly Tensor[], attrs: Attrs): Tensor[] {
    const { device } = this;
    try {
      const outputs = runTask(device.runOp(op, inputs, attrs));
      for (const output of outputs) track(output);
      return outputs;
    } catch (error) {
      // A call adds nothing to the name of the node that failed inside it.
      throw op.name.endsWith("PartitionedCall") ? error : locate(error, op.name);
    }
  }
}

setRootContext(new EagerContext(openDefaultBackend));

export function defaultDevice(): Device {
  return (rootContext() as EagerContext).device;
}
