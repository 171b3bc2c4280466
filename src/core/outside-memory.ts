// The garbage collector runs when its own heap grows, and a tensor whose elements are elsewhere is a few bytes to it. So
// gigabytes on a worker or a device could wait for a collection that nothing brings on.

/** V8 starts a full collection once buffers have grown by about this much. Pages that nobody touches cost no memory. */
const BALLAST_BYTES = 2 ** 26;

/** What is registered outlives the quick collections, as the tensors that it stands for do. */
const ballasts = new FinalizationRegistry<void>(() => {});

let unweighedBytes = 0;

/** Lets the collector feel memory that it cannot see. What is given back counts as negative. */
export function noteOutsideMemory(byteLength: number): void {
  unweighedBytes = Math.max(0, unweighedBytes + byteLength);
  if (unweighedBytes < BALLAST_BYTES) return;
  unweighedBytes = 0;
  ballasts.register(new ArrayBuffer(BALLAST_BYTES));
}
