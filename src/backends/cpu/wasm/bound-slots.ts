// Gives each slot of one run an address in linear memory that stays put until the run ends, even if its storage is
// pinned, unpinned or released meanwhile.

import type { Storage } from "../../../core/storage.ts";
import type { SlotUse } from "../machine.ts";
import type { LinearMemory, MemoryRegion } from "./memory.ts";

interface Binding {
  readonly storage: Storage;
  readonly region: MemoryRegion;
  hasContents: boolean;
  written: boolean;
}

export class BoundSlots {
  /** The address of each slot. */
  readonly addresses: number[] = [];
  private readonly bindings = new Map<Storage, Binding>();

  constructor(private readonly memory: LinearMemory) {}

  /** Storage that is not pinned borrows a region, so that successive runs reuse the same addresses. */
  add(storage: Storage, { read, written }: SlotUse): void {
    if (!read && !written) {
      this.addresses.push(0);
      return;
    }
    const { memory } = this;
    let binding = this.bindings.get(storage);
    if (!binding) {
      const pinned = storage.pendingPin ? memory.moveIn(storage) : memory.regionOf(storage);
      pinned?.retain();
      const region = pinned ?? memory.reserve(storage.byteLength);
      binding = { storage, region, hasContents: pinned !== undefined, written };
      this.bindings.set(storage, binding);
    }
    if (read && !binding.hasContents) {
      memory.copyIn(storage, binding.region.address);
      binding.hasContents = true;
    }
    binding.written ||= written;
    this.addresses.push(binding.region.address);
  }

  copyResultsOut(): void {
    for (const { storage, region, written } of this.bindings.values()) {
      if (written && storage.owner !== region) this.memory.copyOut(storage, region.address);
    }
  }

  release(): void {
    for (const { region } of this.bindings.values()) region.release();
  }
}
