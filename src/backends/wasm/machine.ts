// The portable target: kernels become WebAssembly SIMD functions over one linear memory, run on the calling thread.
//
// JavaScript calls each tile. An engine starts a function in its baseline compiler and switches to optimised code
// only between calls, so one long call would run at a third of the speed.

import type { KernelCode } from "../../compiler/vector/code.ts";
import type { Target } from "../../compiler/vector/target.ts";
import { internal } from "../../core/errors.ts";
import type { Storage } from "../../core/storage.ts";
import type { Launch, LaunchList, LoadedKernel, Machine, SlotUse } from "../machine.ts";
import { assemble } from "./assembler.ts";
import { FRAME_ADDRESS } from "./layout.ts";
import { LinearMemory } from "./memory.ts";
import { hasRelaxedSimd, instantiate, type KernelFunction } from "./module.ts";
import { Placement } from "./placement.ts";
import { TimeSlicer } from "./time-slicer.ts";
import { vectorEmitters } from "./vector-ops.ts";
import { VECTOR_BYTES } from "./writer.ts";

function disposedKernel(): never {
  throw internal("a WebAssembly kernel was launched after it was disposed.");
}

class WasmKernel implements LoadedKernel {
  constructor(
    public call: KernelFunction,
    readonly codeBytes: number,
  ) {}

  /** The module is collected once all its functions are. */
  dispose(): void {
    this.call = disposedKernel;
  }
}

class WasmLaunchList implements LaunchList {
  constructor(
    private readonly memory: LinearMemory,
    private readonly slicer: TimeSlicer,
    private readonly launches: readonly Launch[],
    private readonly uses: readonly SlotUse[],
  ) {}

  run(slots: readonly Storage[]): void {
    const placement = new Placement(this.memory);
    try {
      this.place(slots, placement);
      for (const launch of this.launches) {
        const call = this.prepare(launch, placement);
        for (let tile = 0; tile < launch.tiles; tile++) call(FRAME_ADDRESS, tile);
      }
      placement.copyResultsOut();
    } finally {
      placement.release();
    }
  }

  runAsync(slots: readonly Storage[]): Promise<void> {
    const ownSlots = [...slots];
    return this.slicer.enqueue(() => this.runInSlices(ownSlots));
  }

  private async runInSlices(slots: readonly Storage[]): Promise<void> {
    const { slicer } = this;
    const placement = new Placement(this.memory);
    try {
      this.place(slots, placement);
      for (const launch of this.launches) {
        for (let tile = 0; tile < launch.tiles; ) {
          if (slicer.isSliceOver) await slicer.waitForNextSlice();
          // A synchronous run may have used the frame during the wait.
          const call = this.prepare(launch, placement);
          do call(FRAME_ADDRESS, tile++);
          while (tile < launch.tiles && !slicer.isSliceOver);
        }
      }
      placement.copyResultsOut();
    } finally {
      placement.release();
    }
  }

  private place(slots: readonly Storage[], placement: Placement): void {
    for (let slot = 0; slot < this.uses.length; slot++) placement.add(slots[slot], this.uses[slot]);
  }

  /** Puts the arguments of a launch in the frame, and returns its function. */
  private prepare({ kernel, arguments: values }: Launch, { addresses }: Placement): KernelFunction {
    const { frameArguments } = this.memory;
    for (let position = 0; position < values.length; position++) {
      const value = values[position];
      frameArguments[position] = typeof value === "number" ? value : addresses[value.slot] + value.byteOffset;
    }
    return (kernel as WasmKernel).call;
  }
}

/** @param memory Given by tests that need a small one. */
export function openWasmMachine(memory = new LinearMemory()): Machine {
  const relaxed = hasRelaxedSimd();
  const emitters = vectorEmitters(relaxed);
  const slicer = new TimeSlicer();
  const target: Target = {
    name: "wasm",
    vectorBytes: VECTOR_BYTES,
    // x86-64 has 16, but V8 keeps some and does all the loads of a loop first. On Node 20, a matrix product with
    // 4 x 2 accumulators ran at 36 GFLOP/s, and one with 5 x 2 at 21.
    vectorRegisters: 12,
    hasFusedMultiplyAdd: relaxed,
    level1CacheBytes: 32 * 1024,
    level2CacheBytes: 256 * 1024,
  };
  return {
    target,
    threads: 1,
    memory,
    load(kernels: readonly KernelCode[]): LoadedKernel[] {
      const bodies = kernels.map((code) => assemble(code, emitters));
      return instantiate(bodies, memory.block).map((call, index) => new WasmKernel(call, bodies[index].length));
    },
    link: (launches, slots) => new WasmLaunchList(memory, slicer, launches, slots),
  };
}
