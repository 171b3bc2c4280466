// Which tensors have a place in a device's memory. A finalizer runs only when the event loop turns, so a loop that never
// yields would fill the device with tensors that it has dropped. Those that were used longest ago therefore move to the
// host, where the collector frees them unaided. One that is needed after all comes back.

import { noteOutsideMemory } from "../../core/outside-memory.ts";

/** What a device holds before anything moves, until it turns out that the program needs more. */
const FIRST_BUDGET_BYTES = 2 ** 28;
/** So that countless tiny tensors are bounded too. */
const LEAST_COUNTED_BYTES = 2 ** 12;

/** Where the elements of one tensor are. It must not refer to the tensor, or that would never be collected. */
export interface MovableBuffer {
  readonly byteLength: number;
  memory?: unknown;
  /** Present while they are on the host. */
  evicted?: Uint8Array;
}

/** A platform's functions, for one device. */
interface Mover {
  allocate(byteLength: number): unknown;
  deallocate(memory: unknown): void;
  copyIn(bytes: Uint8Array, memory: unknown): void;
  /** Undefined if the device cannot give them without the event loop. */
  copyOut(buffer: MovableBuffer): Uint8Array | undefined;
}

const weightOf = ({ byteLength }: MovableBuffer): number => Math.max(byteLength, LEAST_COUNTED_BYTES);

export class Residents {
  /** In order of last use, each with the command that used it. */
  private readonly onDevice = new Map<MovableBuffer, number>();
  private readonly collected = new FinalizationRegistry<MovableBuffer>((buffer) => this.release(buffer));
  private heldBytes = 0;
  private budgetBytes = FIRST_BUDGET_BYTES;
  private command = 0;
  private canEvict = true;

  constructor(private readonly mover: Mover) {}

  /** Starts a command: a kernel or a copy. What it uses stays where it is until the next one starts. */
  beginCommand(): void {
    this.command++;
    // Half at once, since finding the start of a Map is slow after many deletions there.
    if (this.heldBytes > this.budgetBytes) this.evictDownTo(this.budgetBytes / 2);
  }

  /** The memory of a buffer, which is found for it if it has none. It is freed when `owner` is collected. */
  memoryOf(buffer: MovableBuffer, owner: object): unknown {
    if (!this.onDevice.delete(buffer)) this.admit(buffer, owner);
    this.onDevice.set(buffer, this.command);
    return buffer.memory;
  }

  release(buffer: MovableBuffer): void {
    buffer.evicted = undefined;
    if (!this.onDevice.delete(buffer)) return;
    this.collected.unregister(buffer);
    this.heldBytes -= weightOf(buffer);
    noteOutsideMemory(-buffer.byteLength);
    this.mover.deallocate(buffer.memory);
    buffer.memory = undefined;
  }

  private admit(buffer: MovableBuffer, owner: object): void {
    const memory = this.allocate(buffer.byteLength);
    if (buffer.evicted) {
      try {
        this.mover.copyIn(buffer.evicted.slice(), memory);
      } catch (error) {
        this.mover.deallocate(memory);
        throw error;
      }
      this.budgetBytes += 2 * weightOf(buffer);
    }
    Object.assign(buffer, { memory, evicted: undefined });
    this.collected.register(owner, buffer, buffer);
    this.heldBytes += weightOf(buffer);
    noteOutsideMemory(buffer.byteLength);
  }

  private allocate(byteLength: number): unknown {
    try {
      return this.mover.allocate(byteLength);
    } catch (error) {
      const before = this.heldBytes;
      this.evictDownTo(0);
      if (this.heldBytes === before) throw error;
      return this.mover.allocate(byteLength);
    }
  }

  private evictDownTo(bytes: number): void {
    for (const [buffer, lastCommand] of this.onDevice) {
      if (!this.canEvict || this.heldBytes <= bytes || lastCommand === this.command) return;
      const evicted = this.mover.copyOut(buffer);
      // A program that reads from such a device must wait for it, and the finalizers then run.
      this.canEvict = evicted !== undefined;
      if (!evicted) return;
      this.release(buffer);
      buffer.evicted = evicted;
    }
  }
}
