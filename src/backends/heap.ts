// Garbage-collected tensor memory. Small tensors are carved from slabs, since an ArrayBuffer of their own costs
// several times more than a small op. Released large ones are kept for reuse, since fresh pages cost page faults.

import { getOrCreate } from "../core/arrays.ts";
import { resourceExhausted } from "../core/errors.ts";
import { type Block, Storage, type StorageOwner } from "../core/storage.ts";
import type { Memory } from "./machine.ts";

const SLAB_BYTES = 8192;
const LARGEST_CARVED_BYTES = 1024;
const CACHE_LINE_BYTES = 64;
const MAX_SPARE_BYTES = 128 * 2 ** 20;
const MAX_SPARE_SIZES = 512;
/** The C library maps anything larger afresh, and such pages need no clearing. */
const LARGEST_CLEARED_BYTES = 32 * 2 ** 20;

const newCleared = (byteLength: number): ArrayBuffer => new ArrayBuffer(byteLength);

export class Heap implements Memory, StorageOwner {
  private slab: Block = { buffer: new ArrayBuffer(0) };
  private slabAddress = 0;
  private slabUsed = SLAB_BYTES;
  /** Released storage by size. The size that was released longest ago comes first. */
  private readonly spare = new Map<number, Storage[]>();
  private spareBytes = 0;

  /**
   * @param addressOf Given where generated code can reach an ArrayBuffer.
   * @param newUncleared Given where a buffer can be had without writing zeros to it first.
   */
  constructor(
    private readonly addressOf?: (buffer: ArrayBuffer) => number,
    private readonly newUncleared = newCleared,
  ) {}

  allocate(byteLength: number): Storage {
    if (byteLength <= LARGEST_CARVED_BYTES) return this.carve(byteLength);
    const used = this.spare.get(byteLength)?.pop();
    if (used) {
      this.spareBytes -= byteLength;
      return new Storage(used.block, used.byteOffset, byteLength, used.address, this);
    }
    const buffer = newBuffer(
      byteLength,
      CACHE_LINE_BYTES,
      byteLength < LARGEST_CLEARED_BYTES ? this.newUncleared : newCleared,
    );
    const start = this.addressOf?.(buffer) ?? 0;
    const padding = (CACHE_LINE_BYTES - (start % CACHE_LINE_BYTES)) % CACHE_LINE_BYTES;
    return new Storage({ buffer }, padding, byteLength, start + padding, this);
  }

  allocatePinned(byteLength: number): Storage {
    return this.allocate(byteLength);
  }

  pin(): void {}

  unpin(): void {}

  recycle(storage: Storage): void {
    const { byteLength } = storage;
    if (byteLength > MAX_SPARE_BYTES) return;
    const sameSize = getOrCreate(this.spare, byteLength, () => []);
    sameSize.push(storage);
    this.spare.delete(byteLength);
    this.spare.set(byteLength, sameSize);
    this.spareBytes += byteLength;
    for (const [size, oldest] of this.spare) {
      if (this.spareBytes <= MAX_SPARE_BYTES && this.spare.size <= MAX_SPARE_SIZES) break;
      this.spareBytes -= size * oldest.length;
      this.spare.delete(size);
    }
  }

  private carve(byteLength: number): Storage {
    if (this.slabUsed + byteLength >= SLAB_BYTES) {
      const buffer = newBuffer(SLAB_BYTES, 0, newCleared);
      this.slab = { buffer };
      this.slabAddress = this.addressOf?.(buffer) ?? 0;
      this.slabUsed = 0;
    }
    const offset = this.slabUsed;
    this.slabUsed += (byteLength + 15) & ~15;
    return new Storage(this.slab, offset, byteLength, this.addressOf ? this.slabAddress + offset : 0, undefined);
  }
}

function newBuffer(byteLength: number, padding: number, make: typeof newCleared): ArrayBuffer {
  try {
    return make(byteLength + padding);
  } catch (cause) {
    throw resourceExhausted(`could not allocate ${byteLength} bytes.`, { cause });
  }
}
