// An immutable sparse array: a tree of 32 branches a node, in which a change copies only the path to its place. The
// tree is at most a few nodes deep, so reading and writing take constant time, however the versions are shared.

const BITS = 5;
const BRANCHES = 1 << BITS;

/** Children or, at the lowest level, items. */
type Node = readonly unknown[] | undefined;

interface Changes {
  readonly indices: readonly number[];
  readonly items: readonly unknown[];
}

const branchOf = (index: number, shift: number): number => (index >>> shift) & (BRANCHES - 1);

/** Puts in the items from `from` up to `to`, whose indices all lie under this node. Neighbours share a copy of a path. */
function withItems(node: Node, shift: number, { indices, items }: Changes, from: number, to: number): Node {
  const copy = node?.slice() ?? [];
  for (let start = from, end = from; start < to; start = end) {
    const branch = branchOf(indices[start], shift);
    while (end < to && branchOf(indices[end], shift) === branch) end++;
    copy[branch] =
      shift === 0 ? items[end - 1] : withItems(copy[branch] as Node, shift - BITS, { indices, items }, start, end);
  }
  return copy;
}

/** Keeps the items up to and including `last`. */
function truncated(node: Node, shift: number, last: number): Node {
  const branch = branchOf(last, shift);
  const copy = node?.slice(0, branch + 1);
  if (copy?.[branch] && shift > 0) copy[branch] = truncated(copy[branch] as Node, shift - BITS, last);
  return copy;
}

function united(a: Node, b: Node, shift: number, start: number, onBoth?: (index: number) => void): Node {
  if (!a || !b || (a === b && !onBoth)) return a ?? b;
  return Array.from({ length: Math.max(a.length, b.length) }, (_, branch) => {
    const index = start + (branch << shift);
    if (shift > 0) return united(a[branch] as Node, b[branch] as Node, shift - BITS, index, onBoth);
    if (a[branch] && b[branch]) onBoth?.(index);
    return a[branch] ?? b[branch];
  });
}

export class SparseArray<T extends object> {
  constructor(
    private readonly root: Node = undefined,
    /** The bits of an index that lie below the root's. */
    private readonly shift = 0,
  ) {}

  get(index: number): T | undefined {
    if (!this.spans(index)) return undefined;
    let node = this.root;
    for (let shift = this.shift; shift > 0; shift -= BITS) node = node?.[branchOf(index, shift)] as Node;
    return node?.[branchOf(index, 0)] as T | undefined;
  }

  /** Where an index is repeated, the last item stays. An index with no item is cleared. */
  with(indices: readonly number[], items: readonly T[]): SparseArray<T> {
    if (!indices.every((index) => this.spans(index))) return this.deepened().with(indices, items);
    return new SparseArray(withItems(this.root, this.shift, { indices, items }, 0, indices.length), this.shift);
  }

  /** Without the items from `length` on. */
  take(length: number): SparseArray<T> {
    if (length === 0) return new SparseArray();
    return this.spans(length) ? new SparseArray(truncated(this.root, this.shift, length - 1), this.shift) : this;
  }

  /** The items of both. Where both have one, this one's stays. It visits only the nodes that both have. */
  union(other: SparseArray<T>, onBoth?: (index: number) => void): SparseArray<T> {
    if (!this.root || !other.root) return this.root ? this : other;
    if (this.shift < other.shift) return this.deepened().union(other, onBoth);
    if (this.shift > other.shift) return this.union(other.deepened(), onBoth);
    return new SparseArray(united(this.root, other.root, this.shift, 0, onBoth), this.shift);
  }

  private spans(index: number): boolean {
    return index >>> this.shift < BRANCHES;
  }

  private deepened(): SparseArray<T> {
    return new SparseArray(this.root && [this.root], this.shift + BITS);
  }
}
