// One run of a routine, while its commands are being recorded: which buffer stands for each slot, and what is in doubt.

import type { Storage } from "../../core/storage.ts";
import type { PooledBuffer } from "./buffers.ts";
import { Doubts } from "./doubt.ts";
import type { Residence } from "./residence.ts";
import type { ScratchPlan } from "./scratch.ts";

export class Recording {
  private readonly doubts = new Doubts();
  private readonly leased: PooledBuffer[] = [];

  constructor(
    readonly slots: readonly Storage[],
    private readonly scratch: ScratchPlan,
    private readonly residence: Residence,
  ) {}

  forReading(slot: number): PooledBuffer {
    const place = this.scratch.places[slot];
    if (place === undefined) return this.residence.bufferOf(this.slots[slot], this.doubts);
    this.leased[place] ??= this.scratch.lease(place);
    return this.leased[place];
  }

  /** @param wanted Gives the buffers that would save the caller work, if the slot has yet to get one. */
  forWriting(slot: number, wanted: () => readonly PooledBuffer[]): PooledBuffer {
    if (this.scratch.places[slot] === undefined) this.residence.forWriting(this.slots[slot], wanted());
    return this.forReading(slot);
  }

  /** Puts what a command in the open batch writes under the doubts of all that the run has read and sent. */
  noteWritten(slots: readonly number[]): void {
    const doubt = this.doubts.add(this.residence.queue.begin());
    for (const slot of slots) {
      if (this.scratch.places[slot] === undefined) this.residence.forReading(this.slots[slot]).doubt = doubt;
    }
  }

  end(): void {
    for (const buffer of this.leased) if (buffer) this.residence.queue.scratch.release(buffer);
  }
}
