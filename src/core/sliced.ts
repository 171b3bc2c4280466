// Long work in JavaScript, such as compiling, is written as a generator that yields wherever it may be interrupted. A
// synchronous caller runs it to its end, and a `Pacer` gives the event loop turns in between.

import { type Ambient, withAmbient } from "./ambient.ts";

export type Sliced<T> = Generator<void, T, void>;

export function finish<T>(work: Sliced<T>): T {
  for (;;) {
    const { done, value } = work.next();
    if (done) return value;
  }
}

/** As `withAmbient`. What runs between the slices does not see the changes. */
export function* slicedWith<T>(changes: Ambient, work: Sliced<T>): Sliced<T> {
  for (;;) {
    const { done, value } = withAmbient(changes, () => work.next());
    if (done) return value;
    yield;
  }
}

/** As `map`, with a slice for each item. */
export function* mapSliced<T, U>(items: Iterable<T>, convert: (item: T) => U): Sliced<U[]> {
  const results: U[] = [];
  for (const item of items) {
    results.push(convert(item));
    yield;
  }
  return results;
}
