// Bounds memory that the garbage collector cannot free for us. Finalizers do not run in a loop that never yields, so
// nothing says which items were dropped. Instead, whenever their total has grown by a quarter, those that were not used
// since the last time are evicted. One that was still needed comes back, at the cost of a copy or of some work.

/** The total may grow by this factor between two sweeps. It must be under 2, or garbage alone would keep it growing. */
const GROWTH_BETWEEN_SWEEPS = 1.25;

export interface Evictable {
  /** The bytes that it counts for. */
  readonly weight: number;
  /** Its user sets this, and each sweep clears it. */
  wasUsed: boolean;
}

export class Sweeper<T extends Evictable> {
  /** Oldest first. */
  readonly items = new Set<T>();
  bytes = 0;
  private nextSweepBytes: number;

  /**
   * @param unsweptBytes Nothing is evicted from a total as small as this.
   * @param evict It calls `delete`, unless the item has to stay.
   */
  constructor(
    private readonly unsweptBytes: number,
    private readonly evict: (item: T) => void,
  ) {
    this.nextSweepBytes = unsweptBytes;
  }

  /** @param wasEvicted It is then no growth, or items that are used in a cycle would evict each other for ever. */
  add(item: T, wasEvicted: boolean): void {
    this.items.add(item);
    this.bytes += item.weight;
    if (wasEvicted) this.nextSweepBytes += item.weight;
  }

  delete(item: T): void {
    if (this.items.delete(item)) this.bytes -= item.weight;
  }

  sweepIfDue(): void {
    if (this.bytes <= this.nextSweepBytes) return;
    for (const item of this.items) {
      if (item.wasUsed) item.wasUsed = false;
      else this.evict(item);
    }
    this.nextSweepBytes = Math.max(this.unsweptBytes, GROWTH_BETWEEN_SWEEPS * this.bytes);
  }
}
