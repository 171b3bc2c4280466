// Small array helpers that the standard library of Node 20 lacks.

export function times<T>(count: number, make: (index: number) => T): T[] {
  const items: T[] = [];
  for (let index = 0; index < count; index++) items.push(make(index));
  return items;
}

/** The integers from `start` up to, but not including, `end`. */
export function range(start: number, end: number): number[] {
  return times(end - start, (index) => start + index);
}

export function product(factors: readonly number[]): number {
  let result = 1;
  for (const factor of factors) result *= factor;
  return result;
}

export function total(terms: readonly number[]): number {
  let result = 0;
  for (const term of terms) result += term;
  return result;
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

export function sameItems<T>(a: readonly T[], b: readonly T[]): boolean {
  return a.length === b.length && a.every((item, index) => item === b[index]);
}

interface Table<K, V> {
  get(key: K): V | undefined;
  set(key: K, value: V): unknown;
}

export function getOrCreate<K, V>(table: Table<K, V>, key: K, create: () => V): V {
  const known = table.get(key);
  if (known !== undefined) return known;
  const created = create();
  table.set(key, created);
  return created;
}
