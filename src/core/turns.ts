// Asynchronous calls take turns with a device, whose threads run one list of kernels at a time anyway. A call allocates
// only once it has its turn, so those that wait hold no memory, find the weights packed, and can leave the line unharmed.

/** Calls with loops give way now and then. So many may alternate, each holding its state, before new ones are held back. */
const MOST_ALTERNATING = 3;
/** They may never end, so one more is let in after this long for each of them. */
const PATIENCE_MS = 100;

interface Waiter {
  /** Whether it has had a turn before. */
  readonly isUnderWay: boolean;
  admit(): void;
}

export class Turns {
  isTaken = false;
  private readonly line = new Set<Waiter>();
  private waitingUnderWay = 0;
  private lastNewcomerTime = 0;

  join(waiter: Waiter): void {
    this.line.add(waiter);
    if (waiter.isUnderWay) this.waitingUnderWay++;
  }

  leave(waiter: Waiter): void {
    if (this.line.delete(waiter) && waiter.isUnderWay) this.waitingUnderWay--;
  }

  /** Ends the current turn. */
  pass(): void {
    const next = this.nextInLine();
    this.isTaken = next !== undefined;
    if (!next) return;
    if (!next.isUnderWay) this.lastNewcomerTime = performance.now();
    this.leave(next);
    next.admit();
  }

  private nextInLine(): Waiter | undefined {
    const hasRoom =
      this.waitingUnderWay < MOST_ALTERNATING ||
      performance.now() - this.lastNewcomerTime > PATIENCE_MS * this.waitingUnderWay;
    for (const waiter of this.line) if (hasRoom || waiter.isUnderWay) return waiter;
    return undefined;
  }
}
