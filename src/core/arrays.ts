// Small array helpers that the standard library of Node 20 lacks.

import { append, claimItems, SHORT_ARRAY, STRING_BYTES } from "./js-heap.ts";
import { plus, scaled } from "./size.ts";

/** A long one is refused when it, or what its items hold, would fill the heap. */
export function times<T>(count: number, make: (index: number) => T): T[] {
  if (count >= SHORT_ARRAY) return manyTimes(count, make);
  const items: T[] = [];
  for (let index = 0; index < count; index++) items.push(make(index));
  return items;
}

function manyTimes<T>(count: number, make: (index: number) => T): T[] {
  claimItems(count);
  const items: T[] = [];
  for (let index = 0; index < count; index++) append(items, make(index), STRING_BYTES);
  return items;
}

/** As `items.map(make)`, for as many items as a tensor has elements. See `times`. */
export function mapItems<T, U>(items: ArrayLike<T>, make: (item: T, index: number) => U): U[] {
  return times(items.length, (index) => make(items[index], index));
}

/** As `items.flatMap(expand)`, likewise. */
export function flatMapItems<T, U>(items: ArrayLike<T>, expand: (item: T, index: number) => ArrayLike<U>): U[] {
  const all: U[] = [];
  for (let at = 0; at < items.length; at++) {
    const part = expand(items[at], at);
    for (let within = 0; within < part.length; within++) append(all, part[within]);
  }
  return all;
}

/** As `rows.flat()`, likewise. */
export const flatItems = <T>(rows: ArrayLike<ArrayLike<T>>): T[] => flatMapItems(rows, (row) => row);

/** The integers from `start` up to, but not including, `end`. */
export function range(start: number, end: number): number[] {
  return times(end - start, (index) => start + index);
}

export function product(factors: readonly number[]): number {
  let result = 1;
  for (let at = 0; at < factors.length; at++) result = scaled(result, factors[at]);
  return result;
}

export function total(terms: readonly number[]): number {
  let result = 0;
  for (const term of terms) result = plus(result, term);
  return result;
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

/** As `items.flatMap(expand)`, which takes ten times as long on Node 20. */
export function concatMap<T, U>(items: readonly T[], expand: (item: T) => readonly U[]): U[] {
  const all: U[] = [];
  for (let at = 0; at < items.length; at++) {
    const part = expand(items[at]);
    for (let within = 0; within < part.length; within++) all.push(part[within]);
  }
  return all;
}

/** Cuts the items into runs of neighbours. */
export function runsOf<T>(items: readonly T[], continues: (run: readonly T[], next: T) => boolean): T[][] {
  const runs: T[][] = [];
  for (const item of items) {
    const run = runs.at(-1);
    if (run && continues(run, item)) run.push(item);
    else runs.push([item]);
  }
  return runs;
}

export function sameItems<T>(a: readonly T[], b: readonly T[]): boolean {
  return a.length === b.length && a.every((item, index) => item === b[index]);
}

interface Table<K, V> {
  get(key: K): V | undefined;
  set(key: K, value: V): unknown;
}

export function getOrCreate<K, V>(table: Table<K, V>, key: K, create: (key: K) => V): V {
  const known = table.get(key);
  if (known !== undefined) return known;
  const created = create(key);
  table.set(key, created);
  return created;
}

/** The roots and all that they need. */
export function reachableFrom<T>(roots: Iterable<T>, needsOf: (item: T) => Iterable<T>): Set<T> {
  const reached = new Set(roots);
  for (const item of reached) for (const need of needsOf(item)) reached.add(need);
  return reached;
}

/** Undoes a filter: the items in turn at the marked places, and null at the others. */
export function spreadOver<T>(marks: readonly unknown[], items: readonly (T | null)[]): (T | null)[] {
  let next = 0;
  return marks.map((mark) => (mark ? (items[next++] ?? null) : null));
}
