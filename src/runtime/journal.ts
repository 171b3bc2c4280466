// What a variable held when a call began, to be put back if the call fails. Holding the value in the plain way would make
// each update in place copy all of it. A journal lets the update go ahead, and keeps the elements that it overwrote.

import { getOrCreate } from "../core/arrays.ts";
import { viewOf } from "../core/elements.ts";
import type { Storage } from "../core/storage.ts";
import type { VariableResource } from "./resource.ts";

/** What an entry counts for besides its elements. */
const ENTRY_BYTES = 512;

/** The elements that one kernel overwrote, and their positions as int32. */
export interface Overwritten {
  readonly positions: Storage;
  readonly elements: Storage;
}

const openJournals = new WeakMap<Storage, Set<Journal>>();

/** Each has one count on the storage, which need not stop an update that tells it what was overwritten. */
export const journalsOf = (storage: Storage): readonly Journal[] => [...(openJournals.get(storage) ?? [])];

export class Journal {
  private readonly before: VariableResource;
  private readonly entries: Overwritten[] = [];
  private bytes = 0;

  constructor(private readonly variable: VariableResource) {
    this.before = variable.snapshot();
    if (variable.contents) getOrCreate(openJournals, variable.storage, () => new Set()).add(this);
  }

  /** Takes counts of its own. Once it is as large as the variable, it holds that in the plain way. */
  add({ positions, elements }: Overwritten): void {
    this.entries.push({ positions: positions.retain(), elements: elements.retain() });
    this.bytes += positions.byteLength + elements.byteLength + ENTRY_BYTES;
    if (this.bytes >= this.before.storage.byteLength) this.close();
  }

  /** The undoing is done on a copy, since a tensor that was read meanwhile may have got out. */
  restore(): void {
    const { variable, before } = this;
    if (this.entries.length === 0 || !before.contents) {
      variable.copyFrom(before);
      return;
    }
    const { memory } = before;
    const restored = memory.allocate(before.storage.byteLength);
    const bytes = restored.bytes();
    bytes.set(before.storage.bytes());
    for (const { positions, elements } of this.entries.toReversed()) {
      const places = viewOf(positions, "int32") as Int32Array;
      const width = elements.byteLength / places.length;
      for (const [at, place] of places.entries()) bytes.set(elements.bytes(at * width, width), place * width);
    }
    variable.assign(restored, before.contents.shape, memory);
  }

  dispose(): void {
    this.close();
    this.before.destroy();
    for (const { positions, elements } of this.entries) {
      positions.release();
      elements.release();
    }
  }

  private close(): void {
    if (this.before.contents) openJournals.get(this.before.storage)?.delete(this);
  }
}
