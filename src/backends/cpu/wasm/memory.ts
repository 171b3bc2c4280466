// Tensor memory for WebAssembly. Kernels reach only linear memory, which the garbage collector cannot free, so only
// pinned storage lives there. The rest lives on the heap, and is copied in and out by each run.
//
// Nobody has to release pinned storage, so linear memory is a cache. As it fills, storage that lies idle is evicted to
// the heap, where it is collected if it was dropped. If it was not, the next run that uses it brings it back.

import { canStartWorkers } from "#wasm-workers";
import { resourceExhausted } from "../../../core/errors.ts";
import { Storage, type StorageOwner } from "../../../core/storage.ts";
import { type Evictable, Sweeper } from "../../../core/sweeper.ts";
import { Heap } from "../../heap.ts";
import type { Memory } from "../machine.ts";
import { type AddressRange, Allocator } from "./allocator.ts";
import { FIXED_BYTES } from "./layout.ts";

const PAGE_BYTES = 65536;
/** One page short of 4 GB, so that the address just past any storage fits in 32 bits. */
const MAX_BYTES = 2 ** 32 - PAGE_BYTES;
const SMALLEST_MAX_BYTES = 2 ** 27;
/** Growing visits every module, so it has to be rare. Pages cost nothing until they are touched. */
const GROWTH_FACTOR = 1.5;
const UNSWEPT_BYTES = 64 * 2 ** 20;
/** Beyond this, `pin` leaves the move to the first run, since a sweep would evict the weights of a model that is loading. */
const MOST_PINNED_AHEAD_BYTES = 128 * 2 ** 20;
/** Pinned storage counts for this much more, so that the objects behind many small ones are bounded too. */
const OVERHEAD_BYTES = 2048;

const pagesFor = (bytes: number): number => Math.ceil(bytes / PAGE_BYTES);

/** A shared memory reserves its maximum at once, and a phone or a 32-bit host may grant only a smaller one. */
function largestMemory(maxBytes: number, shared: boolean): [WebAssembly.Memory, number] {
  try {
    return [new WebAssembly.Memory({ initial: pagesFor(FIXED_BYTES), maximum: pagesFor(maxBytes), shared }), maxBytes];
  } catch (cause) {
    if (maxBytes > SMALLEST_MAX_BYTES) return largestMemory(pagesFor(maxBytes / 2) * PAGE_BYTES, shared);
    throw resourceExhausted(
      `could not reserve ${maxBytes} bytes of addresses for WebAssembly memory. Raise the limit on virtual memory, ` +
        "or use fewer threads that each load Millrace.",
      { cause },
    );
  }
}

/** A part of linear memory. Its holders are the storage that is pinned there, and the runs that are using it. */
export class MemoryRegion implements StorageOwner, Evictable {
  readonly address: number;
  readonly weight: number;
  wasUsed = true;
  pinned: Storage | undefined = undefined;
  holders = 1;

  constructor(
    readonly memory: LinearMemory,
    private readonly range: AddressRange,
  ) {
    this.address = range.start;
    this.weight = range.size + OVERHEAD_BYTES;
  }

  retain(): void {
    this.holders++;
    this.wasUsed = true;
  }

  release(): void {
    this.holders--;
    if (this.holders === 0) this.memory.allocator.free(this.range);
  }

  recycle(storage: Storage): void {
    storage.owner = undefined;
    this.pinned = undefined;
    this.memory.sweeper.delete(this);
    this.release();
  }
}

export class LinearMemory implements Memory {
  readonly block: WebAssembly.Memory;
  readonly allocator = new Allocator(FIXED_BYTES, (end) => this.grow(end));
  /** Has the regions in which storage is pinned. */
  readonly sweeper = new Sweeper<MemoryRegion>(UNSWEPT_BYTES, (region) => this.evict(region));
  /** Views of the whole memory. Growing replaces them. */
  bytes: Uint8Array;
  doubles: Float64Array;
  private readonly maxBytes: number;
  private readonly heap = new Heap();

  constructor(
    wantedBytes = MAX_BYTES,
    readonly isShared = canStartWorkers(),
  ) {
    [this.block, this.maxBytes] = largestMemory(wantedBytes, isShared);
    [this.bytes, this.doubles] = this.views();
  }

  get pages(): number {
    return this.bytes.length / PAGE_BYTES;
  }

  allocate(byteLength: number, site?: number): Storage {
    return this.heap.allocate(byteLength, site);
  }

  allocatePinned(byteLength: number): Storage {
    const region = this.reserve(byteLength);
    region.pinned = new Storage(this.block, region.address, byteLength, region.address, region);
    this.sweeper.add(region, false);
    return region.pinned;
  }

  /** Each may have to leave linear memory by itself. */
  allocateTogether(byteLengths: readonly number[]): Storage[] {
    return byteLengths.map((byteLength) => this.allocatePinned(byteLength));
  }

  pin(storage: Storage): void {
    if (storage.byteLength === 0 || storage.fetch || storage.pendingPin || this.regionOf(storage)) return;
    if (this.sweeper.bytes + storage.byteLength > MOST_PINNED_AHEAD_BYTES) storage.pendingPin = "new";
    else this.moveIn(storage);
  }

  unpin(storage: Storage): void {
    storage.pendingPin = undefined;
    if (this.regionOf(storage)) move(storage, this.heap.allocate(storage.byteLength));
  }

  /** Linear memory never shrinks. */
  returning(release: () => void): void {
    this.heap.returning(release);
  }

  moveIn(storage: Storage): MemoryRegion {
    const region = this.reserve(storage.byteLength);
    move(storage, new Storage(this.block, region.address, storage.byteLength, region.address, region));
    region.pinned = storage;
    this.sweeper.add(region, storage.pendingPin === "evicted");
    storage.pendingPin = undefined;
    return region;
  }

  /** Where the storage is pinned, if it is. */
  regionOf({ owner }: Storage): MemoryRegion | undefined {
    return owner instanceof MemoryRegion && owner.memory === this ? owner : undefined;
  }

  reserve(byteLength: number): MemoryRegion {
    const range = byteLength < this.maxBytes ? this.findRoom(byteLength) : undefined;
    if (range) return new MemoryRegion(this, range);
    throw resourceExhausted(
      `could not allocate ${byteLength} bytes of WebAssembly memory, which holds at most ${this.maxBytes} and has ` +
        `${this.allocator.usedBytes} in use. Use a smaller batch or a smaller model.`,
    );
  }

  copyIn(storage: Storage, address: number): void {
    this.bytes.set(storage.bytes(), address);
  }

  copyOut(storage: Storage, address: number): void {
    storage.bytes().set(this.bytes.subarray(address, address + storage.byteLength));
  }

  private findRoom(byteLength: number): AddressRange | undefined {
    const range = this.allocator.allocate(byteLength);
    if (range) return range;
    for (const region of this.sweeper.items) this.evict(region);
    return this.allocator.allocate(byteLength);
  }

  /** What a run is using stays. */
  private evict(region: MemoryRegion): void {
    const { pinned, holders } = region;
    if (!pinned || holders > 1) return;
    // An accelerator may have taken the storage over, and then nothing else would free the region.
    if (pinned.owner !== region) {
      this.sweeper.delete(region);
      region.release();
      return;
    }
    this.unpin(pinned);
    pinned.pendingPin = "evicted";
  }

  private views(): [Uint8Array, Float64Array] {
    const { buffer } = this.block;
    return [new Uint8Array(buffer), new Float64Array(buffer)];
  }

  private grow(end: number): number | undefined {
    const generous = Math.min(this.bytes.length * GROWTH_FACTOR, this.maxBytes);
    const isLargeEnough = end <= this.bytes.length || (generous > end && this.growTo(generous)) || this.growTo(end);
    return isLargeEnough ? this.bytes.length : undefined;
  }

  /** The host may refuse well before the maximum. */
  private growTo(end: number): boolean {
    try {
      this.block.grow(pagesFor(end - this.bytes.length));
    } catch {
      return false;
    }
    [this.bytes, this.doubles] = this.views();
    return true;
  }
}

/** Gives `storage` the bytes of `destination`, filled with its contents, and hands its old ones back. */
function move(storage: Storage, destination: Storage): void {
  const { block, byteOffset, byteLength, address, owner } = storage;
  destination.bytes().set(storage.bytes());
  storage.block = destination.block;
  storage.byteOffset = destination.byteOffset;
  storage.address = destination.address;
  storage.owner = destination.owner;
  owner?.recycle(new Storage(block, byteOffset, byteLength, address, owner));
}
