// Storage in JavaScript's heap that an export refers to. A deleter cannot call JavaScript, which may be busy or gone.
// So JavaScript keeps a count of its own on each export's hold, and looks from time to time whether that is the last.

import type { ForeignMemory } from "../../backends/cpu/native/foreign-memory.ts";
import type { Storage } from "../../core/storage.ts";
import { countOf } from "./lifetime.ts";

const SWEEP_MILLISECONDS = 250;
/** Looking at one loan costs about as much as filling this many bytes. */
const BYTES_PER_LOOK = 4096;

const storageByHold = new Map<number, Storage>();
/** New loans pay for the next sweep, so a loop that never yields takes neither growing memory nor quadratic time. */
let looksOwed = 0;
let isSweepDue = false;

function sweep(memory: ForeignMemory): void {
  for (const [hold, storage] of storageByHold) {
    if (countOf(memory, hold) > 1) continue;
    storageByHold.delete(hold);
    memory.release(hold);
    storage.release();
  }
  looksOwed = storageByHold.size;
}

function sweepLater(memory: ForeignMemory): void {
  if (isSweepDue) return;
  isSweepDue = true;
  memory.runLater(SWEEP_MILLISECONDS, () => {
    isSweepDue = false;
    sweep(memory);
    if (storageByHold.size > 0) sweepLater(memory);
  });
}

/** Keeps the storage alive and unchanged until all others have released `hold`. */
export function lend(memory: ForeignMemory, storage: Storage, hold: number): void {
  memory.retain(hold);
  storageByHold.set(hold, storage.retain());
  looksOwed -= 1 + storage.byteLength / BYTES_PER_LOOK;
  if (looksOwed <= 0) sweep(memory);
  sweepLater(memory);
}
