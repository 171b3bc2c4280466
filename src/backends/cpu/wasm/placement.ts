// Gives each slot of one run an address in linear memory that stays put until the run ends, even if its storage is
// pinned, unpinned or released meanwhile.

import type { Storage } from "../../../core/storage.ts";
import type { SlotUse } from "../machine.ts";
import type { LinearMemory, Region } from "./memory.ts";

interface Place {
  readonly storage: Storage;
  readonly region: Region;
  hasContents: boolean;
  written: boolean;
}

export class Placement {
  /** The address of each slot. */
  readonly addresses: number[] = [];
  private readonly places = new Map<Storage, Place>();

  constructor(private readonly memory: LinearMemory) {}

  /** Storage that is not pinned borrows a region, so that successive runs reuse the same addresses. */
  add(storage: Storage, { read, written }: SlotUse): void {
    if (!read && !written) {
      this.addresses.push(0);
      return;
    }
    const { memory } = this;
    let place = this.places.get(storage);
    if (!place) {
      const pinned = storage.pendingPin ? memory.moveIn(storage) : memory.regionOf(storage);
      pinned?.retain();
      const region = pinned ?? memory.reserve(storage.byteLength);
      place = { storage, region, hasContents: pinned !== undefined, written };
      this.places.set(storage, place);
    }
    if (read && !place.hasContents) {
      memory.copyIn(storage, place.region.address);
      place.hasContents = true;
    }
    place.written ||= written;
    this.addresses.push(place.region.address);
  }

  copyResultsOut(): void {
    for (const { storage, region, written } of this.places.values()) {
      if (written && storage.owner !== region) this.memory.copyOut(storage, region.address);
    }
  }

  release(): void {
    for (const { region } of this.places.values()) region.release();
  }
}
