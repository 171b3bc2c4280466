// Loaded kernels. Those that are loaded together share a module, whose bytes go to linear memory if a worker needs them.

import { internal } from "../../../core/errors.ts";
import type { KernelBinary, LoadedKernel } from "../machine.ts";
import { MODULE_HEADER_BYTES } from "./layout.ts";
import type { LinearMemory, MemoryRegion } from "./memory.ts";
import { encodeModule, type KernelFunction } from "./module.ts";

let nextModuleNumber = 1;

class KernelModule {
  private readonly number = nextModuleNumber++;
  private region: MemoryRegion | undefined = undefined;

  constructor(
    private readonly memory: LinearMemory,
    private readonly bytes: Uint8Array,
    private liveKernels: number,
  ) {}

  /** Its number, address and length, as a board states them. */
  publish(): number[] {
    const { memory, bytes, number } = this;
    if (!this.region) {
      this.region = memory.reserve(MODULE_HEADER_BYTES + bytes.length);
      memory.doubles[this.region.address / MODULE_HEADER_BYTES] = number;
      memory.bytes.set(bytes, this.region.address + MODULE_HEADER_BYTES);
    }
    return [number, this.region.address, bytes.length];
  }

  releaseKernel(): void {
    if (--this.liveKernels > 0 || !this.region) return;
    this.memory.doubles[this.region.address / MODULE_HEADER_BYTES] = 0;
    this.region.release();
  }
}

function disposedKernel(): never {
  throw internal("a WebAssembly kernel was launched after it was disposed.");
}

export class WasmKernel implements LoadedKernel {
  private words: readonly number[] | undefined = undefined;

  constructor(
    public call: KernelFunction,
    private readonly module: KernelModule,
    private readonly position: number,
  ) {}

  /** The words of a board, from `module` to `kernel`, by which a worker finds it. */
  publish(): readonly number[] {
    if (this.call === disposedKernel) disposedKernel();
    this.words ??= [...this.module.publish(), this.position];
    return this.words;
  }

  /** The engine collects a module once no thread holds any of its functions. */
  dispose(): void {
    if (this.call !== disposedKernel) this.module.releaseKernel();
    this.call = disposedKernel;
  }
}

export function loadKernels(binaries: readonly KernelBinary[], memory: LinearMemory): WasmKernel[] {
  const bodies = binaries.map(({ bytes }) => bytes);
  const bytes = encodeModule(bodies, memory.isShared);
  const { exports } = new WebAssembly.Instance(new WebAssembly.Module(bytes), { machine: { memory: memory.block } });
  const module = new KernelModule(memory, bytes, bodies.length);
  return bodies.map((_, at) => new WasmKernel(exports[at] as KernelFunction, module, at));
}
