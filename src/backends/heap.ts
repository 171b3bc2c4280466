// Garbage-collected tensor memory. Small tensors are carved from slabs, since an ArrayBuffer of their own costs
// several times more than a small op. Released large ones are kept for reuse, since fresh pages cost page faults.

import { getOrCreate, roundUp } from "../core/arrays.ts";
import { resourceExhausted } from "../core/errors.ts";
import { type Block, Storage, type StorageOwner } from "../core/storage.ts";
import type { Memory } from "./machine.ts";

const SLAB_BYTES = 8192;
const LARGEST_CARVED_BYTES = 1024;
const CACHE_LINE_BYTES = 64;
const MAX_SPARE_BYTES = 128 * 2 ** 20;
/** Sizes are rounded up to this many significant bits, so that a buffer also serves shapes that differ a little. */
const SIZE_BITS = 4;
/** The C library maps anything this large afresh, and such pages need no clearing. */
const SMALLEST_MAPPED_BYTES = 32 * 2 ** 20;
/** The smallest size that surely holds a whole huge page. */
const SMALLEST_HUGE_PAGED_BYTES = 4 * 2 ** 20;

const newCleared = (byteLength: number): ArrayBuffer => new ArrayBuffer(byteLength);

function capacityFor(byteLength: number): number {
  if (byteLength > MAX_SPARE_BYTES) return byteLength;
  return roundUp(byteLength, 1 << (32 - Math.clz32(byteLength) - SIZE_BITS));
}

export class Heap implements Memory, StorageOwner {
  private slab: Block = { buffer: new ArrayBuffer(0) };
  private slabAddress = 0;
  private slabUsed = SLAB_BYTES;
  /** Released storage by capacity. The one that was released longest ago comes first. */
  private readonly spare = new Map<number, Storage[]>();
  private spareBytes = 0;
  /**
   * The C library gives the top of its heap back to the system as soon as a collection frees it, and the next results
   * then pay for a fault on each page. While the newest buffer lives, those beneath it are used again instead.
   */
  protected newest: ArrayBuffer | undefined;

  /**
   * @param addressOf Given where generated code can reach an ArrayBuffer.
   * @param newUncleared Given where a buffer can be had without writing zeros to it first.
   * @param preferHugePages Given where the system has them. Filling one takes a single page fault instead of 512.
   */
  constructor(
    private readonly addressOf?: (buffer: ArrayBuffer) => number,
    private readonly newUncleared = newCleared,
    private readonly preferHugePages?: (address: number, byteLength: number) => void,
  ) {}

  allocate(byteLength: number): Storage {
    if (byteLength <= LARGEST_CARVED_BYTES) return this.carve(byteLength);
    const capacity = capacityFor(byteLength);
    const used = this.spare.get(capacity)?.pop();
    if (used) {
      this.spareBytes -= capacity;
      return new Storage(used.block, used.byteOffset, byteLength, used.address, this);
    }
    const isMapped = capacity >= SMALLEST_MAPPED_BYTES;
    const buffer = newBuffer(capacity, CACHE_LINE_BYTES, isMapped ? newCleared : this.newUncleared);
    if (!isMapped) this.newest = buffer;
    const start = this.addressOf?.(buffer) ?? 0;
    if (byteLength >= SMALLEST_HUGE_PAGED_BYTES) this.preferHugePages?.(start, byteLength);
    const padding = (CACHE_LINE_BYTES - (start % CACHE_LINE_BYTES)) % CACHE_LINE_BYTES;
    return new Storage({ buffer }, padding, byteLength, start + padding, this);
  }

  allocatePinned(byteLength: number): Storage {
    return this.allocate(byteLength);
  }

  pin(): void {}

  unpin(): void {}

  recycle(storage: Storage): void {
    const capacity = capacityFor(storage.byteLength);
    if (capacity > MAX_SPARE_BYTES) return;
    const sameSize = getOrCreate(this.spare, capacity, () => []);
    sameSize.push(storage);
    this.spare.delete(capacity);
    this.spare.set(capacity, sameSize);
    this.spareBytes += capacity;
    for (const [size, oldest] of this.spare) {
      if (this.spareBytes <= MAX_SPARE_BYTES) break;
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
