// The bounds that a caller may put on a run: a deadline and a memory budget. They hold for as long as a synchronous
// callback runs, and a task that outlives it takes them along. A run without any pays one comparison for each allocation.

import { ambient } from "./ambient.ts";
import { MillraceError, resourceExhausted } from "./errors.ts";
import { claimItems } from "./js-heap.ts";
import type { Charge, Storage } from "./storage.ts";
import { eitherSignal } from "./task.ts";

/** About what JavaScript needs to keep one string or list element, beside its contents. */
export const OBJECT_BYTES = 256;
/** What a tensor of strings or handles needs for each element, beside the element itself. */
export const REFERENCE_BYTES = 8;

/** They are an array on JavaScript's heap, and one that grows too long ends the process. */
const MAX_OBJECTS = 2 ** 25;

/** Call it before making the elements of a tensor of strings or handles. */
export function requireRoomForObjects(count: number): void {
  if (count > MAX_OBJECTS) {
    throw resourceExhausted(`cannot allocate a tensor of ${count} strings or handles: the limit is ${MAX_OBJECTS}.`);
  }
  currentBudget()?.requireRoom(count * REFERENCE_BYTES);
  claimItems(count);
}

/** Counts the bytes that a run has allocated and not yet released. */
export class MemoryBudget {
  private used = 0;

  /** @param outer The budget of an enclosing run, which is charged too. */
  constructor(
    private readonly limit: number,
    private readonly outer: MemoryBudget | undefined,
  ) {}

  requireRoom(bytes: number): void {
    this.outer?.requireRoom(bytes);
    if (this.used + bytes <= this.limit) return;
    throw resourceExhausted(
      `${bytes} more bytes would pass the memoryBudget of ${this.limit}, of which ${this.used} are in use.`,
    );
  }

  /** Call it before allocating. */
  take(bytes: number): Charge {
    this.requireRoom(bytes);
    this.add(bytes);
    return { refund: () => this.add(-bytes) };
  }

  /** Takes the bytes until the storage is released. */
  allocate(bytes: number, allocate: () => Storage): Storage {
    this.requireRoom(bytes);
    const storage = allocate();
    storage.charge = this.take(bytes);
    return storage;
  }

  private add(bytes: number): void {
    this.used += bytes;
    this.outer?.add(bytes);
  }
}

export class RunLimits {
  /** As `performance.now()` counts. */
  private readonly deadline: number;
  readonly budget: MemoryBudget | undefined;
  private timer: AbortSignal | undefined = undefined;

  /** Those of `outer` go on to hold. */
  constructor(outer: RunLimits | undefined, timeoutMs = Number.POSITIVE_INFINITY, memoryBudget?: number) {
    this.deadline = Math.min(performance.now() + timeoutMs, outer?.deadline ?? Number.POSITIVE_INFINITY);
    this.budget = memoryBudget === undefined ? outer?.budget : new MemoryBudget(memoryBudget, outer?.budget);
  }

  requireTime(): void {
    if (performance.now() >= this.deadline) throw new MillraceError("DEADLINE_EXCEEDED", "timed out.");
  }

  /** For a run that may wait, and so cannot look at the clock: a signal that the deadline aborts too. */
  withDeadline(signal: AbortSignal | undefined): AbortSignal | undefined {
    if (this.deadline === Number.POSITIVE_INFINITY) return signal;
    this.timer ??= AbortSignal.timeout(Math.max(0, Math.ceil(this.deadline - performance.now())));
    return eitherSignal(signal, this.timer);
  }
}

/** @internal */
declare module "./ambient.ts" {
  interface Ambient {
    readonly limits?: RunLimits;
  }
}

export const currentBudget = (): MemoryBudget | undefined => ambient().limits?.budget;
