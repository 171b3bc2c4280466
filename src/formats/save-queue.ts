// Keeps saves in the order of their calls, so that a slow one never lands on top of a later one.

/** By queue, the last work that this thread has added to it, until that has ended. */
const lastInQueue = new Map<string | symbol, Promise<unknown>>();

/** @param queue The path that is written, or a symbol for saves that must not overlap whatever their paths. */
export async function afterEarlierSaves<T>(queue: string | symbol, start: () => Promise<T>): Promise<T> {
  const work = lastInQueue.get(queue)?.then(start, start) ?? start();
  lastInQueue.set(queue, work);
  try {
    return await work;
  } finally {
    if (lastInQueue.get(queue) === work) lastInQueue.delete(queue);
  }
}
