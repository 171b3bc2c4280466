// Buffers are recycled by size. Making one is slow, and a bind group can be used again only with the same buffers.

import { getOrCreate, roundUp } from "../../core/arrays.ts";

/** The values of GPUBufferUsage, which is not a global in Node. */
export const USAGE = { mapRead: 1, copySource: 4, copyDestination: 8, uniform: 64, storage: 128 };

const SMALLEST_BYTES = 256;
const SIZES_PER_OCTAVE = 4;
const MOST_IDLE_MILLISECONDS = 10_000;
const MOST_BALLAST_BYTES = 64 * 2 ** 20;

export interface PooledBuffer {
  readonly handle: GPUBuffer;
  readonly bytes: number;
  /** The number of the last batch that used it. */
  lastBatch: number;
  releasedAt: number;
  /** Whether the GPU may have had no memory for it. */
  isSpoiled: boolean;
  /**
   * The garbage collector cannot see GPU memory, and would let abandoned tensors fill it. It does count an ArrayBuffer,
   * whose pages cost nothing while nobody touches them.
   */
  ballast: ArrayBuffer | undefined;
}

export class BufferPool {
  /** By size. The one that was released longest ago comes first. */
  private readonly spare = new Map<number, Set<PooledBuffer>>();
  private sweptAt = 0;

  constructor(
    private readonly create: (bytes: number) => GPUBuffer,
    private readonly mostBytes: number,
  ) {}

  /** A spare buffer that is large enough and acceptable, if there is one. Those in `wanted` are tried first. */
  reuse(bytes: number, wanted: readonly PooledBuffer[], busyBatch?: number): PooledBuffer | undefined {
    const spare = this.spare.get(this.sizeFor(bytes));
    const found = wanted.find((buffer) => spare?.has(buffer)) ?? spare?.values().next().value;
    if (!found || found.lastBatch === busyBatch) return undefined;
    spare?.delete(found);
    return found;
  }

  make(wantedBytes: number): PooledBuffer {
    const bytes = this.sizeFor(wantedBytes);
    const ballast = new ArrayBuffer(Math.min(bytes, MOST_BALLAST_BYTES));
    return { handle: this.create(bytes), bytes, lastBatch: -1, releasedAt: 0, isSpoiled: false, ballast };
  }

  release(buffer: PooledBuffer): void {
    if (buffer.isSpoiled) return;
    buffer.releasedAt = performance.now();
    getOrCreate(this.spare, buffer.bytes, () => new Set()).add(buffer);
  }

  /** Frees the buffers that have long been spare. No batch may be open, since it may still use them. */
  sweep(): void {
    const now = performance.now();
    if (now - this.sweptAt < MOST_IDLE_MILLISECONDS) return;
    this.sweptAt = now;
    this.free(now - MOST_IDLE_MILLISECONDS);
  }

  free(releasedBefore = Number.POSITIVE_INFINITY): void {
    for (const spare of this.spare.values()) {
      for (const buffer of spare) {
        if (buffer.releasedAt >= releasedBefore) break;
        spare.delete(buffer);
        buffer.handle.destroy();
        buffer.ballast = undefined;
      }
    }
  }

  sizeFor(bytes: number): number {
    const step = Math.max(2 ** Math.floor(Math.log2(bytes)) / SIZES_PER_OCTAVE, SMALLEST_BYTES);
    return Math.min(roundUp(bytes, step), this.mostBytes);
  }
}
