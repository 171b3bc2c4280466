// Working ahead of the consumer. Results, and a failure too, reach it in the order of the elements, whenever they come.

import type { AnyIterable } from "./stages.ts";

/** A promise of this never rejects, so one that nobody is waiting for yet is no unhandled rejection. */
type Settled<T> = { readonly value: T } | { readonly error: unknown } | undefined;

/** Lets one side wait for the other. */
class Bell {
  ring: () => void = () => {};

  rung(): Promise<void> {
    return new Promise((resolve) => {
      this.ring = resolve;
    });
  }
}

/**
 * Starts `work` on up to `count` elements whose results have not been given yet. When the consumer leaves, it waits for
 * what is under way and closes `elements`, so nothing runs after the loop.
 */
export async function* ahead<T, U>(
  elements: AnyIterable<T>,
  count: number,
  work: (element: T, index: number) => U,
): AsyncIterable<Awaited<U>> {
  /** The last is undefined, or a failure. */
  const results: Promise<Settled<Awaited<U>>>[] = [];
  const [hasResult, hasRoom] = [new Bell(), new Bell()];
  let isStopped = false;

  async function settle(element: T, index: number): Promise<Settled<Awaited<U>>> {
    try {
      return { value: await work(element, index) };
    } catch (error) {
      return { error };
    }
  }

  async function produce(): Promise<void> {
    let index = 0;
    for await (const element of elements) {
      if (isStopped) return;
      results.push(settle(element, index++));
      hasResult.ring();
      if (results.length >= count) await hasRoom.rung();
      if (isStopped) return;
    }
  }

  const finish = (last: Settled<never>): void => {
    results.push(Promise.resolve(last));
    hasResult.ring();
  };
  const producing = produce().then(
    () => finish(undefined),
    (error) => finish({ error }),
  );
  try {
    for (;;) {
      if (results.length === 0) await hasResult.rung();
      const next = await results[0];
      if (!next) return;
      if ("error" in next) throw next.error;
      results.shift();
      hasRoom.ring();
      yield next.value;
    }
  } finally {
    isStopped = true;
    hasRoom.ring();
    await producing;
    await Promise.all(results);
  }
}
