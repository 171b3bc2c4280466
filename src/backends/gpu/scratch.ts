// Intermediate results that never leave the GPU. WebGPU forbids binding one buffer both for writing and otherwise, so
// they cannot share an arena. Instead each is given one of a few buffers once and for all, and a routine gets the same
// buffers on every run. Its bind groups, which cost more to make than a dispatch does, then stay valid.

import { getOrCreate } from "../../core/arrays.ts";
import type { PooledBuffer } from "./buffers.ts";
import type { Queue } from "./queue.ts";

/** What the plan needs to know of a kernel. */
export interface KernelSlots {
  readonly usedSlots: readonly number[];
  /** The bytes of each slot that it writes without reading. */
  readonly madeBytes: ReadonlyMap<number, number>;
  /** The intermediate results that no later kernel needs. */
  readonly spentSlots: readonly number[];
  readonly staysOnGpu: boolean;
}

export class ScratchPlan {
  /** By slot: the number of its buffer, if it has one here. */
  readonly places: (number | undefined)[] = [];
  private readonly sizes: number[] = [];
  private readonly lastLeased: PooledBuffer[] = [];

  constructor(
    kernels: readonly KernelSlots[],
    private readonly queue: Queue,
  ) {
    const eligible = new Set(kernels.flatMap(({ spentSlots }) => spentSlots));
    for (const slot of kernels.flatMap((kernel) => (kernel.staysOnGpu ? [] : kernel.usedSlots))) eligible.delete(slot);
    const freeBySize = new Map<number, number[]>();
    const freeOfSize = (size: number): number[] => getOrCreate(freeBySize, size, () => []);
    for (const { usedSlots, madeBytes, spentSlots } of kernels) {
      for (const slot of usedSlots) {
        const bytes = madeBytes.get(slot);
        // One that is read first was made by another routine.
        if (!eligible.delete(slot) || bytes === undefined) continue;
        const size = queue.scratch.sizeFor(bytes);
        this.places[slot] = freeOfSize(size).pop() ?? this.sizes.push(size) - 1;
      }
      for (const place of spentSlots.flatMap((slot) => this.places[slot] ?? [])) {
        freeOfSize(this.sizes[place]).push(place);
      }
    }
  }

  /** The caller gives it back to `queue.scratch` when its run ends. */
  lease(place: number): PooledBuffer {
    const last = this.lastLeased[place];
    this.lastLeased[place] = this.queue.take(this.sizes[place], last ? [last] : [], this.queue.scratch);
    return this.lastLeased[place];
  }
}
