// The WebGPU back end. Its `memory` is the CPU's, for what host routines and literals make; only the results of
// kernels start out on the GPU.

import type { Kernel } from "../../compiler/schedule/kernel.ts";
import type { Target } from "../../compiler/vector/target.ts";
import type { Storage } from "../../core/storage.ts";
import type { Accelerator, AcceleratorInfo, Backend, Placement, Routine } from "../backend.ts";
import type { Memory } from "../cpu/machine.ts";
import { Pipelines } from "./dispatch.ts";
import { Doubt, Doubts } from "./doubt.ts";
import { joinFills } from "./join-fills.ts";
import { Queue } from "./queue.ts";
import { mirrorOf, Residence } from "./residence.ts";
import { GpuRoutine, type Processors } from "./routine.ts";

export class GpuBackend implements Backend, Accelerator {
  readonly name = "webgpu";
  readonly threads = 1;
  readonly memory: Memory;
  /** For the products that fall back to the CPU. */
  readonly target: Target | undefined;
  readonly accelerator: Accelerator = this;
  private readonly queue: Queue;
  private readonly processors: Processors;

  constructor(
    device: GPUDevice,
    cpu: Backend,
    readonly info: AcceleratorInfo,
  ) {
    this.memory = cpu.memory;
    this.target = cpu.target;
    this.queue = new Queue(device);
    this.processors = { cpu, residence: new Residence(this.queue, cpu.memory), pipelines: new Pipelines(device) };
  }

  get isLost(): boolean {
    return this.queue.loss !== undefined;
  }

  compile(kernels: readonly Kernel[], placeOf: Placement): Routine {
    return new GpuRoutine(joinFills(kernels), placeOf, this.processors);
  }

  reserve(byteLength: number): Storage {
    return this.processors.residence.reserve(byteLength);
  }

  withhold(storages: readonly Storage[], verdict: Promise<void>): void {
    const doubts = new Doubts();
    const mirrors = storages.flatMap((storage) => mirrorOf(storage) ?? []);
    for (const mirror of mirrors) doubts.add(mirror.doubt);
    const doubt = doubts.add(new Doubt(verdict));
    for (const mirror of mirrors) mirror.doubt = doubt;
  }

  async finished(): Promise<void> {
    await this.queue.finished();
  }
}
