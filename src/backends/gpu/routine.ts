// Runs kernels, each where it belongs. Most become shaders. Those with types that WGSL lacks go to the CPU, and so does
// arithmetic on a few integers that are there already: shapes and loop counters would only have to be read back.

import { isFloatType } from "../../compiler/ir/expr.ts";
import { ownerOf, type Primitive } from "../../compiler/ir/primitive.ts";
import { type Kernel, sourcesOf, targetsOf } from "../../compiler/schedule/kernel.ts";
import { bringToHost } from "../../core/fetch.ts";
import type { Storage } from "../../core/storage.ts";
import { runTask, runTaskAsync, type Task } from "../../core/task.ts";
import type { Backend, KernelPlace, Placement, Routine } from "../backend.ts";
import { Dispatch, type Pipelines } from "./dispatch.ts";
import { Doubts } from "./doubt.ts";
import { isOnlyOnGpu, type Residence } from "./residence.ts";
import { hasOnlyGpuTypes, shadersOf } from "./wgsl/generate.ts";

const MOST_HOST_INTEGERS = 32;

export interface Processors {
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
class PlacedKernel {
  private readonly used: readonly Primitive[];
  private readonly usedSlots: readonly number[];
  private readonly targetSlots: readonly number[];
  /** The intermediate results that no later kernel needs. */
  readonly spentSlots: readonly number[];
  readonly fitsGpu: boolean;
  /** Where it runs while the host has all that it reads. */
  private placeNearHost: KernelPlace;
  private dispatches: readonly Dispatch[] | undefined;
  private onCpu: Routine | undefined;

  constructor(
    readonly kernel: Kernel,
    private readonly placeOf: Placement,
    private readonly processors: Processors,
  ) {
    const slotsOf = (primitives: readonly Primitive[]): number[] => primitives.map((one) => placeOf(one).slot);
    this.used = [...new Set([...targetsOf(kernel), ...sourcesOf(kernel)])];
    this.usedSlots = slotsOf(this.used);
    this.targetSlots = slotsOf(targetsOf(kernel));
    this.spentSlots = slotsOf(this.used.filter((one) => placeOf(one).lastUser === kernel));
    this.fitsGpu = hasOnlyGpuTypes(kernel);
    this.placeNearHost = isShapeArithmetic(kernel) ? "host" : "accelerator";
  }

  /** The other steps of an op that falls back follow it, or it would have to read their results back. */
  follow(fallenBack: ReadonlySet<string>): void {
    if (this.kernel.origins.every((origin) => fallenBack.has(origin))) this.placeNearHost = "fallback";
  }

  placeFor(slots: readonly Storage[]): KernelPlace {
    if (!this.fitsGpu) return "fallback";
    const { placeNearHost } = this;
    if (placeNearHost === "accelerator") return placeNearHost;
    return this.usedSlots.some((slot) => isOnlyOnGpu(slots[slot])) ? "accelerator" : placeNearHost;
  }

  record(slots: readonly Storage[], doubts: Doubts): void {
    const { residence, pipelines } = this.processors;
    residence.queue.begin();
    if (!this.dispatches) {
      const shaders = shadersOf(this.kernel, residence.queue.device.limits);
      for (const { bytes } of shaders.flatMap((shader) => shader.bindings)) residence.requireBindable(bytes);
      this.dispatches = shaders.map((shader) => new Dispatch(shader, this.placeOf, residence, pipelines));
    }
    for (const dispatch of this.dispatches) dispatch.record(slots, doubts);
  }

  *runOnCpu(slots: readonly Storage[]): Task<void> {
    const { cpu, residence } = this.processors;
    const own = this.usedSlots.map((slot) => slots[slot]);
    yield* bringToHost(own.filter(isOnlyOnGpu), "the GPU lacks float64 and strings, so this runs on the CPU");
    for (const slot of this.targetSlots) residence.forHost(slots[slot]);
    const placeOf: Placement = (primitive) => ({ slot: this.used.indexOf(ownerOf(primitive)), byteOffset: 0 });
    // A float32 product was laid out for the GPU.
    const kernel = this.kernel.product?.sum.type === "float32" ? { ...this.kernel, product: undefined } : this.kernel;
    this.onCpu ??= cpu.compile([kernel], placeOf, own.length);
    const routine = this.onCpu;
    // Shape arithmetic is too short to be worth a turn of the event loop.
    if (this.fitsGpu && this.placeNearHost === "host") routine.run(own);
    else yield { run: () => routine.run(own), runAsync: () => routine.runAsync(own) };
  }

  dispose(): void {
    for (const dispatch of this.dispatches ?? []) dispatch.dispose();
    this.onCpu?.dispose();
  }
}

export class GpuRoutine implements Routine {
  lastPlace: KernelPlace | undefined;
  private readonly kernels: readonly PlacedKernel[];

  constructor(
    kernels: readonly Kernel[],
    placeOf: Placement,
    private readonly processors: Processors,
  ) {
    this.kernels = kernels.map((kernel) => new PlacedKernel(kernel, placeOf, processors));
    const fallenBack = new Set(this.kernels.flatMap(({ fitsGpu, kernel }) => (fitsGpu ? [] : kernel.origins)));
    if (fallenBack.size > 0) for (const kernel of this.kernels) kernel.follow(fallenBack);
  }

  run(slots: readonly Storage[]): void {
    runTask(this.steps(slots));
  }

  async runAsync(slots: readonly Storage[]): Promise<void> {
    await runTaskAsync(this.steps(slots));
  }

  dispose(): void {
    for (const kernel of this.kernels) kernel.dispose();
  }

  private *steps(slots: readonly Storage[]): Task<void> {
    const { residence } = this.processors;
    const { queue } = residence;
    const doubts = new Doubts();
    for (const kernel of this.kernels) {
      this.lastPlace = kernel.placeFor(slots);
      if (this.lastPlace === "accelerator") kernel.record(slots, doubts);
      else yield* kernel.runOnCpu(slots);
      for (const slot of kernel.spentSlots) residence.evict(slots[slot]);
    }
    yield { run: () => queue.submitIfLong(), runAsync: () => queue.keepUp() };
  }
}
