// The WebAssembly memory in which a file is decoded, and the kernels that work on it. Each is compiled on first use.

import { requireSimd } from "../../../backends/cpu/wasm/engine.ts";
import { encodeModule, type KernelFunction } from "../../../backends/cpu/wasm/module.ts";
import { getOrCreate, roundUp } from "../../../core/arrays.ts";
import { resourceExhausted } from "../../../core/errors.ts";
import { currentBudget } from "../../../core/limits.ts";
import { KernelWriter } from "./simd.ts";

const PAGE_BYTES = 2 ** 16;
const MOST_ARGUMENTS = 6;
/** Kernels read and write up to this far around what they are asked for. */
export const SLACK_BYTES = 64;

/** Hands out addresses, before there is a memory. */
export class Layout {
  size = 4 * MOST_ARGUMENTS + SLACK_BYTES;

  reserve(bytes: number): number {
    const address = roundUp(this.size, SLACK_BYTES);
    this.size = address + bytes + SLACK_BYTES;
    return address;
  }
}

export type SimdKernel = (a: number, b: number, c: number, d?: number, e?: number, f?: number) => void;

const modules = new Map<string, WebAssembly.Module>();

export class Workbench {
  readonly bytes: Uint8Array;
  readonly shorts: Int16Array;
  private readonly kernels = new Map<string, SimdKernel>();

  constructor(private readonly memory: WebAssembly.Memory) {
    this.bytes = new Uint8Array(memory.buffer);
    this.shorts = new Int16Array(memory.buffer);
  }

  kernel<Variant>(
    write: (kernel: KernelWriter, variant: Variant) => void,
    family: string,
    variant: Variant,
  ): SimdKernel {
    return getOrCreate(this.kernels, `${family} ${variant}`, (name) => {
      const module = getOrCreate(modules, name, () => {
        const writer = new KernelWriter();
        write(writer, variant);
        return new WebAssembly.Module(encodeModule([writer.finish()], false));
      });
      const run = new WebAssembly.Instance(module, { machine: { memory: this.memory } }).exports[0] as KernelFunction;
      const block = new Uint32Array(this.memory.buffer, 0, MOST_ARGUMENTS);
      return (a, b, c, d = 0, e = 0, f = 0) => {
        block[0] = a;
        block[1] = b;
        block[2] = c;
        block[3] = d;
        block[4] = e;
        block[5] = f;
        run(0, 0, 0);
      };
    });
  }
}

/** Fresh memory costs as much as decoding into it, so the last is used again unless the collector has taken it. */
let last: WeakRef<Workbench> | undefined;

/** Its contents last until the next file is decoded. */
export function giveBack(workbench: Workbench): void {
  last = new WeakRef(workbench);
}

/** Its contents are arbitrary. */
export function workbenchFor({ size }: Layout): Workbench {
  currentBudget()?.requireRoom(size);
  const kept = last?.deref();
  last = undefined;
  if (kept && kept.bytes.length >= size) return kept;
  // Growing a memory would detach its buffer, after which V8 checks every typed array of the process for that.
  // A weak reference holds its target until the event loop turns, so doubling bounds what outgrown ones add up to.
  return newWorkbench(Math.max(size, Math.min(2 * (kept?.bytes.length ?? 0), 2 ** 31)));
}

export function newWorkbench(size: number): Workbench {
  requireSimd();
  const pages = Math.ceil(size / PAGE_BYTES);
  try {
    return new Workbench(new WebAssembly.Memory({ initial: pages, maximum: pages }));
  } catch (cause) {
    throw resourceExhausted(`could not allocate ${size} bytes of WebAssembly memory for the image.`, { cause });
  }
}
