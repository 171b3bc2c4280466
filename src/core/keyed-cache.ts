// A bounded cache for the hot path of a call. A key is a list of values with a running hash, which is several times
// cheaper to build than a string.

export class Key {
  readonly parts: unknown[] = [];
  hash = 0;

  addNumber(value: number): void {
    this.parts.push(value);
    this.hash = (Math.imul(this.hash, 31) + ((value * 1021) | 0)) & 0x3fffffff;
  }

  addNumbers(values: ArrayLike<number>): void {
    this.addNumber(values.length);
    for (let position = 0; position < values.length; position++) this.addNumber(values[position]);
  }

  /** A copy with more parts. */
  with(...parts: unknown[]): Key {
    const key = new Key();
    for (const part of [...this.parts, ...parts]) key.add(part);
    return key;
  }

  /** Objects compare by identity. */
  add(value: unknown): void {
    if (typeof value === "number") {
      this.addNumber(value);
      return;
    }
    this.parts.push(value);
    const isText = typeof value === "string";
    const digest = isText ? value.length + 7 * value.charCodeAt(0) + 131 * value.charCodeAt(value.length - 1) : 1;
    this.hash = (Math.imul(this.hash, 31) + (digest | 0)) & 0x3fffffff;
  }
}

interface Entry<T> {
  readonly key: Key;
  readonly value: T;
  readonly weight: number;
  lastUse: number;
}

function sameParts(a: readonly unknown[], b: readonly unknown[]): boolean {
  if (a.length !== b.length) return false;
  for (let position = 0; position < a.length; position++) {
    const part = a[position];
    // Object.is is a call, and is needed only for NaN and for the sign of zero.
    if ((part !== b[position] || part === 0) && !Object.is(part, b[position])) return false;
  }
  return true;
}

export class KeyedCache<T> {
  private readonly buckets = new Map<number, Entry<T>[]>();
  private weight = 0;
  private clock = 0;

  /** @param capacity What its entries may weigh before it evicts some. */
  constructor(
    public capacity: number,
    private readonly onEvict?: (value: T) => void,
  ) {}

  get(key: Key): T | undefined {
    const bucket = this.buckets.get(key.hash);
    if (!bucket) return undefined;
    for (const entry of bucket) {
      if (!sameParts(entry.key.parts, key.parts)) continue;
      entry.lastUse = ++this.clock;
      return entry.value;
    }
    return undefined;
  }

  set(key: Key, value: T, weight = 1): T {
    // Room is made for many at once, so that the sort is paid rarely.
    if (this.weight + weight > this.capacity) this.shrinkTo(Math.min(0.75 * this.capacity, this.capacity - weight));
    const entry = { key, value, weight, lastUse: ++this.clock };
    this.buckets.set(key.hash, [...(this.buckets.get(key.hash) ?? []), entry]);
    this.weight += weight;
    return value;
  }

  delete({ hash, parts }: Key): void {
    const entry = this.buckets.get(hash)?.find(({ key }) => sameParts(key.parts, parts));
    if (entry) this.evict(entry);
  }

  values(): T[] {
    return this.entries().map(({ value }) => value);
  }

  evictWhere(test: (key: Key) => boolean): void {
    for (const entry of this.entries()) if (test(entry.key)) this.evict(entry);
  }

  private entries(): Entry<T>[] {
    return [...this.buckets.values()].flat();
  }

  private shrinkTo(weight: number): void {
    for (const entry of this.entries().sort((a, b) => a.lastUse - b.lastUse)) {
      if (this.weight > weight) this.evict(entry);
    }
  }

  private evict(entry: Entry<T>): void {
    const others = this.buckets.get(entry.key.hash)?.filter((other) => other !== entry) ?? [];
    if (others.length > 0) this.buckets.set(entry.key.hash, others);
    else this.buckets.delete(entry.key.hash);
    this.weight -= entry.weight;
    this.onEvict?.(entry.value);
  }
}
