// Runs kernels, each where it belongs. Most become shaders. Those with types that WGSL lacks go to the CPU, and so does
// arithmetic on a few integers that are there already: shapes and loop counters would only have to be read back.

import { isFloatType } from "../../compiler/ir/expr.ts";
import { bytesOf, type Primitive } from "../../compiler/ir/primitive.ts";
import { type Kernel, sourcesOf, targetsOf, usedBy } from "../../compiler/schedule/kernel.ts";
import { launchOf } from "../../compiler/schedule/launch.ts";
import { parseKernel } from "../../compiler/schedule/parse.ts";
import type { Launch, SlotAddress } from "../../compiler/schedule/schedule.ts";
import { simplifyLoops } from "../../compiler/schedule/simplify-loops.ts";
import { bringToHost } from "../../core/fetch.ts";
import type { Storage } from "../../core/storage.ts";
import { runTask, runTaskAsync, type Task } from "../../core/task.ts";
import type { Backend, KernelProcessor, Routine } from "../backend.ts";
import { Dispatch, type Pipelines } from "./dispatch.ts";
import { Recording } from "./recording.ts";
import { isOnlyOnGpu, type Residence } from "./residence.ts";
import { type KernelSlots, ScratchPlan } from "./scratch.ts";
import { hasOnlyGpuTypes, shadersOf } from "./wgsl/generate.ts";

const MOST_HOST_INTEGERS = 32;

export interface Resources {
  readonly cpu: Backend;
  readonly residence: Residence;
  readonly pipelines: Pipelines;
}

/** Halves are stored as uint16. */
const isIntegral = ({ type }: Primitive): boolean => !isFloatType(type) && type !== "uint16";

function isShapeArithmetic(kernel: Kernel): boolean {
  const targets = targetsOf(kernel);
  const areFew = targets.every(({ size }) => size <= MOST_HOST_INTEGERS);
  return areFew && targets.some(isIntegral) && sourcesOf(kernel).every(isIntegral);
}

/** A kernel, compiled for either processor when it first runs there. */
class MovableKernel implements KernelSlots {
  readonly kernel: Kernel;
  private readonly used: readonly Primitive[];
  readonly usedSlots: readonly number[];
  private readonly targetSlots: readonly number[];
  readonly madeBytes: ReadonlyMap<number, number>;
  readonly spentSlots: readonly number[];
  readonly fitsGpu: boolean;
  /** Where it runs while the host has all that it reads. */
  private nearHost: KernelProcessor;
  private dispatches: readonly Dispatch[] | undefined = undefined;
  private onCpu: Routine | undefined = undefined;

  constructor(
    launch: Launch,
    private readonly resources: Resources,
  ) {
    const { kernel, buffers } = parseKernel(launch);
    const slotOf = (owner: Primitive): number =>
      launch.buffers[buffers.findIndex(({ primitive }) => primitive === owner)].slot;
    this.kernel = kernel;
    this.used = usedBy(kernel);
    this.usedSlots = this.used.map(slotOf);
    this.targetSlots = targetsOf(kernel).map(slotOf);
    const made = targetsOf(kernel).filter((target) => !sourcesOf(kernel).includes(target));
    this.madeBytes = new Map(made.map((target) => [slotOf(target), bytesOf(target)]));
    this.spentSlots = launch.spentSlots;
    this.fitsGpu = hasOnlyGpuTypes(kernel);
    this.nearHost = isShapeArithmetic(kernel) ? "host" : "accelerator";
  }

  get staysOnGpu(): boolean {
    return this.fitsGpu && this.nearHost === "accelerator";
  }

  /** The other steps of an op that falls back follow it, or it would have to read their results back. */
  follow(fallenBack: ReadonlySet<string>): void {
    if (this.kernel.origins.every((origin) => fallenBack.has(origin))) this.nearHost = "fallback";
  }

  processorFor(slots: readonly Storage[]): KernelProcessor {
    if (!this.fitsGpu) return "fallback";
    const { nearHost } = this;
    if (nearHost === "accelerator") return nearHost;
    return this.usedSlots.some((slot) => isOnlyOnGpu(slots[slot])) ? "accelerator" : nearHost;
  }

  record(recording: Recording): void {
    const { residence, pipelines } = this.resources;
    if (!this.dispatches) {
      residence.queue.begin();
      const shaders = shadersOf(this.kernel, residence.queue.device.limits);
      for (const { bytes } of shaders.flatMap((shader) => shader.bindings)) residence.requireBindable(bytes);
      const slotOf = (owner: Primitive): number => this.usedSlots[this.used.indexOf(owner)];
      this.dispatches = shaders.map((shader) => new Dispatch(shader, slotOf, residence, pipelines));
    }
    for (const dispatch of this.dispatches) dispatch.record(recording);
  }

  *runOnCpu(slots: readonly Storage[]): Task<void> {
    const { cpu, residence } = this.resources;
    const own = this.usedSlots.map((slot) => slots[slot]);
    yield* bringToHost(own.filter(isOnlyOnGpu), "the GPU lacks float64 and strings, so this runs on the CPU");
    for (const slot of this.targetSlots) residence.forHost(slots[slot]);
    this.onCpu ??= cpu.load([this.launchOnCpu()], own.length);
    const routine = this.onCpu;
    // Shape arithmetic is too short to be worth a turn of the event loop.
    if (this.fitsGpu && this.nearHost === "host") routine.run(own);
    else yield { run: () => routine.run(own), runAsync: () => routine.runAsync(own) };
  }

  dispose(): void {
    for (const dispatch of this.dispatches ?? []) dispatch.dispose();
    this.onCpu?.dispose();
  }

  /** Its slots are those that the kernel uses. */
  private launchOnCpu(): Launch {
    const { kernel, used } = this;
    const addressOf = (owner: Primitive): SlotAddress => ({ slot: used.indexOf(owner), byteOffset: 0 });
    // A float32 product was laid out for the GPU.
    const isTiledForCpu = kernel.product?.sum.type === "float64";
    return launchOf(isTiledForCpu ? kernel : simplifyLoops({ ...kernel, product: undefined }), addressOf);
  }
}

export class GpuRoutine implements Routine {
  lastProcessor: KernelProcessor | undefined = undefined;
  private readonly kernels: readonly MovableKernel[];
  private readonly scratch: ScratchPlan;

  constructor(
    launches: readonly Launch[],
    private readonly resources: Resources,
  ) {
    this.kernels = launches.map((launch) => new MovableKernel(launch, resources));
    const fallenBack = new Set(this.kernels.flatMap(({ fitsGpu, kernel }) => (fitsGpu ? [] : kernel.origins)));
    if (fallenBack.size > 0) for (const kernel of this.kernels) kernel.follow(fallenBack);
    this.scratch = new ScratchPlan(this.kernels, resources.residence.queue);
  }

  run(slots: readonly Storage[]): void {
    runTask(this.steps(slots));
  }

  async runAsync(slots: readonly Storage[]): Promise<void> {
    await runTaskAsync(this.steps(slots));
    await this.resources.residence.queue.keepUp();
  }

  dispose(): void {
    for (const kernel of this.kernels) kernel.dispose();
  }

  private *steps(slots: readonly Storage[]): Task<void> {
    const { residence } = this.resources;
    const recording = new Recording(slots, this.scratch, residence);
    try {
      for (const kernel of this.kernels) {
        this.lastProcessor = kernel.processorFor(slots);
        if (this.lastProcessor === "accelerator") kernel.record(recording);
        else yield* kernel.runOnCpu(slots);
        for (const slot of kernel.spentSlots) residence.evict(slots[slot]);
      }
    } finally {
      recording.end();
    }
  }
}
