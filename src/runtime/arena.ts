// All programs of a device take turns with one arena, so that its pages stay mapped and warm. A synchronous call that
// starts while an asynchronous one has it gets another.

import type { Memory } from "../backends/cpu/machine.ts";
import { roundUp } from "../core/arrays.ts";
import { ALIGNMENT } from "../core/blocks.ts";
import { currentBudget } from "../core/limits.ts";
import type { Storage } from "../core/storage.ts";

/** An arena is given up once this many leases in a row have used little of it. */
const MOST_WASTEFUL_LEASES = 10_000;
/** An arena grows by at least this, or a decoder's would be new for each token. */
const GROWTH = 1.25;

export class Arenas {
  private spare: Storage | undefined = undefined;
  private wastefulLeases = 0;

  constructor(private readonly memory: Memory) {}

  /** A budget is charged for what the run needs, however large the arena that happens to be spare. */
  lease(bytes: number): Storage {
    return currentBudget()?.allocate(bytes, () => this.take(bytes)) ?? this.take(bytes);
  }

  private take(bytes: number): Storage {
    const spare = this.spare;
    this.spare = undefined;
    this.wastefulLeases = spare && spare.byteLength > 8 * bytes ? this.wastefulLeases + 1 : 0;
    if (spare && spare.byteLength >= bytes && this.wastefulLeases < MOST_WASTEFUL_LEASES) return spare;
    // An arena that was outgrown would only fill the store of released buffers.
    if (spare) this.memory.returning(() => spare.release());
    const isGrowing = spare && bytes > spare.byteLength && bytes < GROWTH * spare.byteLength;
    return this.memory.allocatePinned(isGrowing ? roundUp(GROWTH * spare.byteLength, ALIGNMENT) : bytes);
  }

  dropSpare(): void {
    this.spare?.release();
    this.spare = undefined;
  }

  giveBack(arena: Storage): void {
    arena.refund();
    const isLarger = !this.spare || arena.byteLength > this.spare.byteLength;
    (isLarger ? this.spare : arena)?.release();
    if (isLarger) this.spare = arena;
  }
}
