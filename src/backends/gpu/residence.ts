// Where the bytes of a storage are: nowhere yet, on the GPU, on the host, or in both places.
//
// A result stays on the GPU until it is fetched, and then becomes ordinary host storage that keeps its buffer as a
// mirror. Host storage gets a mirror when a shader first reads it, so weights are uploaded once.

import { total } from "../../core/arrays.ts";
import { MillraceError, resourceExhausted } from "../../core/errors.ts";
import { NotOnHostError } from "../../core/fetch.ts";
import { type Block, type ByteRange, type Mirror, Storage } from "../../core/storage.ts";
import type { Memory } from "../cpu/machine.ts";
import type { PooledBuffer } from "./buffers.ts";
import { type Doubt, Doubts } from "./doubt.ts";
import type { Queue } from "./queue.ts";

class GpuMirror implements Mirror {
  doubt: Doubt | undefined = undefined;
  /** Of the storage, when the two were last equal. */
  readonly stamp: number;

  constructor(
    readonly residence: Residence,
    readonly buffer: PooledBuffer,
    storage: Storage,
  ) {
    this.stamp = storage.stamp;
    residence.abandoned.register(storage, buffer, this);
  }

  get isSpoiled(): boolean {
    return this.doubt?.state === "confirmed";
  }

  join(ranges: readonly ByteRange[]): Storage | undefined {
    return this.residence.join(ranges);
  }

  release(): void {
    if (this.residence.abandoned.unregister(this)) this.residence.queue.release(this.buffer);
  }
}

/** Stands in for the bytes of a storage that the host does not have. */
class Absence implements Block {
  private fetching: Promise<void> | undefined = undefined;

  constructor(private readonly bringToHost: () => Promise<void>) {}

  get buffer(): never {
    throw new NotOnHostError(this.fetch);
  }

  readonly fetch = (): Promise<void> => {
    this.fetching ??= this.bringToHost().finally(() => {
      this.fetching = undefined;
    });
    return this.fetching;
  };
}

/** Only the GPU makes mirrors. */
export const mirrorOf = (storage: Storage): GpuMirror | undefined => storage.mirror as GpuMirror | undefined;

/** Whether a storage has contents that only the GPU holds. */
export const isOnlyOnGpu = (storage: Storage): boolean => storage.fetch !== undefined && storage.mirror !== undefined;

export class Residence {
  /** Recycles the buffers of storage that was collected without being released. */
  readonly abandoned = new FinalizationRegistry<PooledBuffer>((buffer) => this.queue.release(buffer));

  constructor(
    readonly queue: Queue,
    private readonly host: Memory,
  ) {}

  reserve(byteLength: number): Storage {
    if (byteLength === 0) return this.host.allocate(0);
    const storage: Storage = new Storage(new Absence(() => this.fetch(storage)), 0, byteLength, 0, undefined);
    return storage;
  }

  /** Throws unless a shader can be given so many bytes. */
  requireBindable(bytes: number): void {
    const { maxBufferSize, maxStorageBufferBindingSize } = this.queue.device.limits;
    const most = Math.min(maxBufferSize, maxStorageBufferBindingSize);
    if (bytes <= most) return;
    throw resourceExhausted(
      `a kernel needs an array of ${bytes} bytes, but this GPU binds at most ${most}. ` +
        "Use a smaller batch, or run it on the CPU.",
    );
  }

  forReading(storage: Storage): GpuMirror {
    const known = mirrorOf(storage);
    if (known && storage.fetch) {
      // It was left on a device that has been lost since, whose queue says so.
      if (known.residence !== this) known.residence.queue.begin();
      return known;
    }
    if (known?.residence === this && known.stamp === storage.stamp && !known.buffer.isSpoiled) return known;
    return this.attach(storage, this.queue.upload(storage.bytes()));
  }

  /** The buffer to read. Bytes that the host has too are past doubt. */
  bufferOf(storage: Storage, doubts: Doubts): PooledBuffer {
    const { buffer, doubt } = this.forReading(storage);
    if (storage.fetch) doubts.add(doubt);
    return buffer;
  }

  /** What the storage already holds is kept, since a kernel may write only a part. */
  forWriting(storage: Storage, wanted: readonly PooledBuffer[]): GpuMirror {
    if (storage.fetch) return mirrorOf(storage) ?? this.attach(storage, this.queue.take(storage.byteLength, wanted));
    const mirror = this.forReading(storage);
    storage.block = new Absence(() => this.fetch(storage));
    storage.owner = undefined;
    return mirror;
  }

  join(ranges: readonly ByteRange[]): Storage | undefined {
    const bytes = total(ranges.map(({ length }) => length));
    if (bytes === 0 || ranges.some(({ start, length }) => start % 4 !== 0 || length % 4 !== 0)) return undefined;
    this.requireBindable(bytes);
    const doubts = new Doubts();
    const joined = this.reserve(bytes);
    const mirror = this.forWriting(joined, []);
    let offset = 0;
    for (const { storage, start, length } of ranges.filter((range) => range.length > 0)) {
      this.queue.copy(this.bufferOf(storage, doubts), start, mirror.buffer, offset, length);
      offset += length;
    }
    mirror.doubt = doubts.add(this.queue.begin());
    return joined;
  }

  /** Prepares storage that is not only on the GPU to be written by the CPU. */
  forHost(storage: Storage): void {
    if (storage.fetch) this.giveHostBytes(storage);
    this.evict(storage);
  }

  evict(storage: Storage): void {
    storage.mirror?.release();
    storage.mirror = undefined;
  }

  private attach(storage: Storage, buffer: PooledBuffer): GpuMirror {
    this.evict(storage);
    const mirror = new GpuMirror(this, buffer, storage);
    storage.mirror = mirror;
    return mirror;
  }

  private giveHostBytes(storage: Storage, bytes = this.host.allocate(storage.byteLength)): void {
    storage.block = bytes.block;
    storage.byteOffset = bytes.byteOffset;
    storage.address = bytes.address;
    storage.owner = bytes.owner;
  }

  private async fetch(storage: Storage): Promise<void> {
    const { buffer, doubt } = storage.mirror as GpuMirror;
    const copy = this.host.allocate(storage.byteLength);
    storage.retain();
    try {
      const read = this.queue.read(buffer, storage.byteLength, (bytes) => copy.bytes().set(bytes));
      for (const result of await Promise.allSettled([doubt?.outcome, read])) {
        if (result.status === "rejected") throw ownCopyOf(result.reason);
      }
      this.giveHostBytes(storage, copy);
    } finally {
      storage.release();
    }
  }
}

/** One failure may reach many readers, and each may add to the message. */
function ownCopyOf(error: unknown): unknown {
  return error instanceof MillraceError ? new MillraceError(error.code, error.message, { cause: error.cause }) : error;
}
