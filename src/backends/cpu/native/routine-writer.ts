// The few instructions that the pool's routines and the checksum are written in. Each architecture encodes them.

import type { CodeBuffer, Comparison, Label } from "./code-buffer.ts";

/**
 * "first" and "second" hold the arguments of a call. A call of the C library or the system overwrites all but "kept"
 * and "stack", and a kernel all but "stack". Between `enterFrame` and `leaveFrame`, "stack" points at the frame.
 * It may only be the base of a word, or have a multiple of 16 added to it.
 */
export type Name = "first" | "second" | "a" | "b" | "c" | "kept" | "stack";

/** A register, or an integer. Only `move` takes one of more than 32 bits. */
export type NameOrInteger = Name | number;

/** A 64-bit word in memory. With "range", the offset counts from the start of the code, which is on a page's edge. */
export interface Word {
  readonly base: Name | "range";
  readonly offset: number;
}

export abstract class RoutineWriter {
  protected abstract readonly code: CodeBuffer;

  get length(): number {
    return this.code.length;
  }

  finish(): Uint8Array {
    return this.code.finish();
  }

  /** Puts a label, or a new one, at the next instruction. */
  place(label?: Label): Label {
    return this.code.place(label);
  }

  jump(label: Label): void {
    this.code.jump(label);
  }

  jumpIf(register: Name, comparison: Comparison, other: NameOrInteger, label: Label): void {
    this.compare(register, other);
    this.code.jump(label, comparison);
  }

  protected abstract compare(register: Name, other: NameOrInteger): void;
  abstract move(to: Name, from: NameOrInteger): void;
  abstract add(to: Name, term: NameOrInteger): void;
  abstract subtract(to: Name, term: Name): void;
  /** `to = base + 8 * index`. */
  abstract indexWords(to: Name, base: Name, index: Name): void;
  abstract addressOf(to: Name, word: Word): void;
  abstract addToCrc32c(state: Name, word: Name): void;

  // Other threads may see these in any order.
  abstract load(to: Name, word: Word): void;
  /** Reads a double that holds an integer. */
  abstract loadDouble(to: Name, word: Word): void;
  abstract store(word: Word, from: NameOrInteger): void;

  /** A load that no later access overtakes. It does not overtake an earlier `exchange` or `fetchAndAdd`. */
  abstract acquire(to: Name, word: Word): void;
  /** A store that overtakes no earlier access. */
  abstract release(word: Word, from: NameOrInteger): void;
  // These are atomic, both acquire and release, and leave the word's old value in the register.
  abstract exchange(word: Word, register: Name): void;
  abstract fetchAndAdd(word: Word, register: Name): void;
  /** Forgets the instructions that this core has fetched, since another thread may have put new code there. */
  abstract refetchCode(): void;

  abstract call(routine: Label | Name): void;
  /** Leaves for another function, which returns to this routine's caller. */
  abstract tailCall(routine: Name): void;
  abstract return(): void;
  /** Saves "kept" and the return address, so that a routine without a frame can make calls. */
  abstract save(): void;
  abstract restore(): void;
  /**
   * Saves every register that the host expects back, and moves to the thread's own stack and to a float mode that
   * flushes subnormal numbers. The host's mode must come back, or JavaScript would flush too.
   */
  abstract enterFrame(frame: Name): void;
  abstract leaveFrame(): void;

  abstract readClock(to: Name): void;
  /** About how far the clock moves in this time, which divides a second. */
  abstract ticksIn(to: Name, nanoseconds: number): void;
  /** Idles for a moment in a loop that polls. */
  abstract pause(): void;
  /** Linux's call, on the low half of a word. */
  abstract futex(word: Word, operation: number, value: NameOrInteger): void;
}
