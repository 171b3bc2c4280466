// The stages that choose, reorder and group elements. Each is a generator, so leaving its loop closes all before it.

import { append } from "../core/js-heap.ts";
import type { Philox } from "../ops/random/philox.ts";

export type AnyIterable<T> = Iterable<T> | AsyncIterable<T>;

export async function* mapped<T, U>(
  elements: AnyIterable<T>,
  transform: (element: T, index: number) => U,
): AsyncIterable<Awaited<U>> {
  let index = 0;
  for await (const element of elements) yield transform(element, index++);
}

export async function* filtered<T>(
  elements: AnyIterable<T>,
  keeps: (element: T, index: number) => boolean | Promise<boolean>,
): AsyncIterable<T> {
  let index = 0;
  for await (const element of elements) {
    const verdict = keeps(element, index++);
    if (verdict === true || (verdict !== false && (await verdict))) yield element;
  }
}

/** It asks for no element after the last that it gives. */
export async function* taken<T>(open: () => AnyIterable<T>, count: number): AsyncIterable<T> {
  let left = count;
  if (left === 0) return;
  for await (const element of open()) {
    yield element;
    if (--left === 0) return;
  }
}

/** Gives a random element of a buffer, and puts the next in its place. */
export async function* shuffled<T>(elements: AnyIterable<T>, bufferSize: number, random: Philox): AsyncIterable<T> {
  const buffer: T[] = [];
  const takeAny = (): T => {
    const place = Math.floor(random.nextDouble() * buffer.length);
    const chosen = buffer[place];
    buffer[place] = buffer[buffer.length - 1];
    buffer.pop();
    return chosen;
  };
  for await (const element of elements) {
    append(buffer, element);
    if (buffer.length >= bufferSize) yield takeAny();
  }
  while (buffer.length > 0) yield takeAny();
}

export async function* grouped<T>(elements: AnyIterable<T>, size: number, dropRemainder: boolean): AsyncIterable<T[]> {
  let group: T[] = [];
  for await (const element of elements) {
    append(group, element);
    if (group.length < size) continue;
    yield group;
    group = [];
  }
  if (group.length > 0 && !dropRemainder) yield group;
}

/** Gives a function that replays the first pass that was read to its end. */
export function remembering<T>(): (open: () => AnyIterable<T>) => AsyncIterable<T> {
  let whole: T[] | undefined;
  return async function* (open) {
    if (whole) return yield* whole;
    const seen: T[] = [];
    for await (const element of open()) {
      append(seen, element);
      yield element;
    }
    whole = seen;
  };
}
