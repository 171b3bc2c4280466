// Where compiled programs are kept between processes.

import type { Segment } from "../compiler/program/plan.ts";

/** The place for one piece of plain data. */
export interface StoreEntry {
  /** Undefined if it is absent, damaged or stale. */
  read(): unknown;
  write(contents: unknown): void;
}

export interface ProgramStore {
  /**
   * Undefined if the segment has something that cannot be told from others of its kind.
   * @param circumstances All else that the contents follow from, as JSON can write it.
   */
  entryFor(segment: Segment, circumstances: unknown): StoreEntry | undefined;
}
