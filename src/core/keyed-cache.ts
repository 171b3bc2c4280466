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
  private count = 0;
  private clock = 0;

  /** @param capacity How many entries it holds before it evicts some. */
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

  set(key: Key, value: T): T {
    // Room is made for many at once, so that the sort is paid rarely.
    if (this.count >= this.capacity) this.evictWhere(() => true, Math.floor(0.75 * this.capacity));
    this.buckets.set(key.hash, [...(this.buckets.get(key.hash) ?? []), { key, value, lastUse: ++this.clock }]);
    this.count++;
    return value;
  }

  /** Evicts the entries whose keys pass the test, but for the `spared` ones that were used last. */
  evictWhere(test: (key: Key) => boolean, spared = 0): void {
    const chosen = [...this.buckets.values()].flat().filter((entry) => test(entry.key));
    for (const entry of chosen.sort((a, b) => b.lastUse - a.lastUse).slice(spared)) this.evict(entry);
  }

  private evict(entry: Entry<T>): void {
    const others = this.buckets.get(entry.key.hash)?.filter((other) => other !== entry) ?? [];
    if (others.length > 0) this.buckets.set(entry.key.hash, others);
    else this.buckets.delete(entry.key.hash);
    this.count--;
    this.onEvict?.(entry.value);
  }
}
