// Traversal and rewriting of expressions, including those inside data-dependent indices.

import { getOrCreate } from "../../core/arrays.ts";
import { alu, fromIndex, indexFromData, read, reduction } from "./build.ts";
import type { Expr, Read, Reduction } from "./expr.ts";
import { type Atom, type Counter, Index, partsOf, type Term } from "./indexing.ts";
import type { Primitive } from "./primitive.ts";

export function indexOf(expr: Expr): Index | undefined {
  if (expr.kind === "read") return expr.position;
  return expr.kind === "index" ? expr.index : undefined;
}

/** The atoms of an index at every depth of nesting, short of those inside data. */
export function atomsOf(index: Index): Atom[] {
  if (index.isAffine) return index.terms.map((term) => term.atom);
  const found = new Set(index.terms.map((term) => term.atom));
  for (const atom of found) {
    for (const { terms } of partsOf(atom)) for (const term of terms) found.add(term.atom);
  }
  return [...found];
}

/** The expressions that an index takes from tensor data. */
export function dataOf(index: Index): Expr[] {
  return index.isAffine ? [] : atomsOf(index).flatMap((atom) => (atom.kind === "data" ? [atom.expr] : []));
}

export function childrenOf(expr: Expr): readonly Expr[] {
  switch (expr.kind) {
    case "constant":
      return [];
    case "index":
      return dataOf(expr.index);
    case "read":
      return dataOf(expr.position);
    case "alu":
      return expr.operands;
    case "reduce":
      return [expr.body];
    case "complex":
      return [expr.real, expr.imag];
  }
}

/** Every expression under the roots, once, each after its children. */
export function subexpressions(roots: readonly Expr[]): Expr[] {
  const seen = new Set<Expr>();
  const ordered: Expr[] = [];
  const visit = (expr: Expr): void => {
    if (seen.has(expr)) return;
    seen.add(expr);
    for (const child of childrenOf(expr)) visit(child);
    ordered.push(expr);
  };
  for (const root of roots) visit(root);
  return ordered;
}

export function readsOf(roots: readonly Expr[]): Read[] {
  return subexpressions(roots).filter((expr) => expr.kind === "read");
}

export function reductionsOf(roots: readonly Expr[]): Reduction[] {
  return subexpressions(roots).filter((expr) => expr.kind === "reduce");
}

/** The expressions under the roots that depend on one of the given results. */
export function readersOf(sources: readonly Primitive[], roots: readonly Expr[]): Set<Expr> {
  const readers = new Set<Expr>();
  for (const expr of subexpressions(roots)) {
    const readsDirectly = expr.kind === "read" && sources.includes(expr.source);
    if (readsDirectly || childrenOf(expr).some((child) => readers.has(child))) readers.add(expr);
  }
  return readers;
}

const NO_COUNTERS: ReadonlySet<Counter> = new Set();
const freeCounters = new WeakMap<Expr | Index, ReadonlySet<Counter>>();

function union(sets: readonly ReadonlySet<Counter>[]): ReadonlySet<Counter> {
  let all = NO_COUNTERS;
  for (const set of sets) {
    if (all.size === 0) all = set;
    else if (![...set].every((counter) => all.has(counter))) all = new Set([...all, ...set]);
  }
  return all;
}

/** The loop counters that a value depends on. */
export function countersOf(value: Expr | Index): ReadonlySet<Counter> {
  return getOrCreate(freeCounters, value, () => {
    if (value instanceof Index) {
      const own = new Set(atomsOf(value).filter((atom) => atom.kind === "counter"));
      return union([own, ...dataOf(value).map(countersOf)]);
    }
    if (value.kind === "reduce")
      return new Set([...countersOf(value.body)].filter((one) => !value.loops.includes(one)));
    const index = indexOf(value);
    return index ? countersOf(index) : union(childrenOf(value).map(countersOf));
  });
}

/** How far an index moves with each step of a loop, or undefined if the steps are uneven. */
export function evenStride(index: Index, loop: Counter): number | undefined {
  const isNested = index.terms.some(({ atom }) => atom.kind !== "counter" && countersOf(Index.of(atom)).has(loop));
  return isNested ? undefined : index.strideOf(loop);
}

export const isContiguousIn = (index: Index, loop: Counter): boolean => evenStride(index, loop) === 1;

/** The enclosing loops that must be running for a value to be computed: all up to the last one it depends on. */
export function loopsAround(value: Expr | Index, enclosing: readonly Counter[]): readonly Counter[] {
  const used = countersOf(value);
  return enclosing.slice(0, enclosing.findLastIndex((loop) => used.has(loop)) + 1);
}

/** For each expression under the roots, the loops that run while it is computed: a reduction's own among them. */
export function enclosingLoops(roots: readonly Expr[], loops: readonly Counter[]): Map<Expr, readonly Counter[]> {
  const enclosing = new Map<Expr, readonly Counter[]>();
  for (const expr of subexpressions(roots).reverse()) {
    const around = loopsAround(expr, enclosing.get(expr) ?? loops);
    const inside = expr.kind === "reduce" ? [...around, ...expr.loops] : around;
    enclosing.set(expr, inside);
    for (const child of childrenOf(expr)) {
      if (inside.length >= (enclosing.get(child)?.length ?? 0)) enclosing.set(child, inside);
    }
  }
  return enclosing;
}

export interface RewriteRules {
  readonly counters?: ReadonlyMap<Counter, Index>;
  /** The loops that take the place of a reduction's own. */
  readonly loops?: (loops: readonly Counter[]) => readonly Counter[];
  /** Expressions to replace as they stand. */
  readonly given?: ReadonlyMap<Expr, Expr>;
  /** Replaces a read, given its rewritten position. */
  readonly read?: (original: Read, position: Index) => Expr | undefined;
  /** Replaces an expression whose children are already rewritten. */
  readonly expr?: (rebuilt: Expr) => Expr;
}

/** Rebuilds expressions through their constructors, so that what a change makes simpler is simplified. */
export class Rewriter {
  private readonly exprs: Map<Expr, Expr>;
  private readonly atoms = new Map<string, Index>();

  constructor(private readonly rules: RewriteRules) {
    this.exprs = new Map(rules.given);
  }

  expr(expr: Expr): Expr {
    return getOrCreate(this.exprs, expr, () => {
      const rebuilt = this.rebuild(expr);
      return this.rules.expr?.(rebuilt) ?? rebuilt;
    });
  }

  index(index: Index): Index {
    const terms: Term[] = [];
    let offset = index.offset;
    for (const { atom, factor } of index.terms) {
      const part = getOrCreate(this.atoms, atom.key, () => this.atom(atom)).mul(factor);
      terms.push(...part.terms);
      offset += part.offset;
    }
    return Index.sum(terms, offset);
  }

  private atom(atom: Atom): Index {
    switch (atom.kind) {
      case "counter":
        return this.rules.counters?.get(atom) ?? Index.of(atom);
      case "div":
      case "mod":
        return this.index(atom.dividend)[atom.kind](atom.divisor);
      case "min":
      case "max":
        return this.index(atom.a)[atom.kind](this.index(atom.b));
      case "data":
        return indexFromData(this.expr(atom.expr), atom.lowest, atom.highest);
    }
  }

  private rebuild(expr: Expr): Expr {
    switch (expr.kind) {
      case "index":
        return fromIndex(this.index(expr.index));
      case "read": {
        const position = this.index(expr.position);
        return this.rules.read?.(expr, position) ?? read(expr.source, position);
      }
      case "alu": {
        const first = this.expr(expr.operands[0]);
        if (expr.op === "select" && first.kind === "constant") return this.expr(expr.operands[first.value ? 1 : 2]);
        const operands = expr.operands.map((operand) => this.expr(operand));
        return operands.every((operand, at) => operand === expr.operands[at])
          ? expr
          : alu(expr.op, operands, expr.type);
      }
      case "reduce":
        return reduction(expr.op, this.rules.loops?.(expr.loops) ?? expr.loops, this.expr(expr.body));
      default:
        return expr;
    }
  }
}

/** Maps each loop to the index at the same place. */
export function bind(loops: readonly Counter[], indices: readonly Index[]): Map<Counter, Index> {
  return new Map(loops.map((loop, at) => [loop, indices[at]]));
}
