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
  private readonly underWay = new Set<Waiter>();
  private readonly newcomers = new Set<Waiter>();
  /** It is never run to its end. A new iterator for each turn would have to skip all that have been deleted. */
  private readonly nextNewcomers = this.newcomers.values();
  private wasNewcomerLast = false;
  private lastNewcomerTime = 0;

  /** @param isDetour Whether these are not a device's. A whole burst may come back from them at once, so as newcomers. */
  constructor(readonly isDetour = false) {}

  join(waiter: Waiter): void {
    (waiter.isUnderWay ? this.underWay : this.newcomers).add(waiter);
  }

  leave(waiter: Waiter): void {
    (waiter.isUnderWay ? this.underWay : this.newcomers).delete(waiter);
  }

  /** Ends the current turn. */
  pass(): void {
    const next = (this.isNewcomerNext() ? this.nextNewcomers : this.underWay.values()).next().value;
    this.isTaken = next !== undefined;
    if (!next) return;
    this.wasNewcomerLast = !next.isUnderWay;
    if (this.wasNewcomerLast) this.lastNewcomerTime = performance.now();
    this.leave(next);
    next.admit();
  }

  private isNewcomerNext(): boolean {
    const { size } = this.underWay;
    if (this.newcomers.size === 0 || (size > 0 && this.wasNewcomerLast)) return false;
    return size < MOST_ALTERNATING || performance.now() - this.lastNewcomerTime > PATIENCE_MS * size;
  }
}
