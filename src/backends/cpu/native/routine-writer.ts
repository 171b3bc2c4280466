// The few instructions that the pool's routines and the checksum are written in. Each architecture encodes them.

import type { Label } from "./label.ts";

/**
 * "first" and "second" hold the arguments of a call. A call of the C library or the system overwrites all but "kept"
 * and "stack", and a kernel all but "stack". Between `enterFrame` and `leaveFrame`, "stack" points at the frame.
 * It may only be the base of a word, or have a multiple of 16 added to it.
 */
export type Name = "first" | "second" | "a" | "b" | "c" | "kept" | "stack";

/** A register, or an integer. Only `move` takes one of more than 32 bits. */
export type Source = Name | number;

/** A 64-bit word in memory. With "range", the offset counts from the start of the code, which is on a page's edge. */
export interface Word {
  readonly base: Name | "range";
  readonly offset: number;
}

/** Of signed integers. */
export type Comparison = "==" | "!=" | "<" | "<=" | ">";

export interface RoutineWriter {
  readonly length: number;
  finish(): Uint8Array;

  move(to: Name, from: Source): void;
  add(to: Name, term: Source): void;
  subtract(to: Name, term: Name): void;
  /** `to = base + 8 * index`. */
  indexWords(to: Name, base: Name, index: Name): void;
  addressOf(to: Name, word: Word): void;
  addToCrc32c(state: Name, word: Name): void;

  // Other threads may see these in any order.
  load(to: Name, word: Word): void;
  /** Reads a double that holds an integer. */
  loadDouble(to: Name, word: Word): void;
  store(word: Word, from: Source): void;

  /** A load that no later access overtakes. It does not overtake an earlier `exchange` or `fetchAndAdd`. */
  acquire(to: Name, word: Word): void;
  /** A store that overtakes no earlier access. */
  release(word: Word, from: Source): void;
  // These are atomic, both acquire and release, and leave the word's old value in the register.
  exchange(word: Word, register: Name): void;
  fetchAndAdd(word: Word, register: Name): void;
  /** Forgets the instructions that this core has fetched, since another thread may have put new code there. */
  refetchCode(): void;

  /** Puts a label, or a new one, at the next instruction. */
  place(label?: Label): Label;
  jump(label: Label): void;
  jumpIf(register: Name, comparison: Comparison, other: Source, label: Label): void;
  call(routine: Label | Name): void;
  /** Leaves for another function, which returns to this routine's caller. */
  tailCall(routine: Name): void;
  return(): void;
  /** Saves "kept" and the return address, so that a routine without a frame can make calls. */
  save(): void;
  restore(): void;
  /**
   * Saves every register that the host expects back, and moves to the thread's own stack and to a float mode that
   * flushes subnormal numbers. The host's mode must come back, or JavaScript would flush too.
   */
  enterFrame(frame: Name): void;
  leaveFrame(): void;

  readClock(to: Name): void;
  /** About how far the clock moves in this time, which divides a second. */
  ticksIn(to: Name, nanoseconds: number): void;
  /** Idles for a moment in a loop that polls. */
  pause(): void;
  /** Linux's call, on the low half of a word. */
  futex(word: Word, operation: number, value: Source): void;
}
