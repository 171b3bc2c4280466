// A kernel is what a back end compiles: nested loops that compute expressions and store them.

import { concatMap, getOrCreate } from "../../core/arrays.ts";
import { type Expr, type Read, type Reduction, rareSideOf } from "../ir/expr.ts";
import type { Counter } from "../ir/indexing.ts";
import { ownerOf, type Primitive, type Repetition, type Store } from "../ir/primitive.ts";
import { dataOf, type Rewriter, subexpressions, usualExprs } from "../ir/walk.ts";

export interface Write extends Store {
  readonly target: Primitive;
}

/**
 * Marks a kernel whose loops are [batch, row, panel, column] and whose writes are the epilogue of a matrix product.
 * A back end may ignore it, since `sum` is an ordinary expression. For an accelerator, the operands may lie in any order.
 */
export interface Product {
  /** Adds up `left * right`. */
  readonly sum: Reduction;
  /** Depends on neither panel nor column, and is affine in the loops of `sum`. */
  readonly left: Read;
  /** Does not depend on the row, is affine in the loops of `sum`, and has neighbouring columns side by side. */
  readonly right: Read;
  /** How many rows of a panel are summed at once, in registers. */
  readonly tileRows: number;
}

export interface Kernel {
  readonly loops: readonly Counter[];
  /** Loops whose passes must run one after the other. */
  readonly ordered: readonly Counter[];
  /** All values of a pass are computed before any is stored. */
  readonly writes: readonly Write[];
  readonly product?: Product;
  /** Neighbouring kernels that have the same one run in turn for each block. */
  readonly repetition?: Repetition;
  /** The nodes or ops that were fused into it. */
  readonly origins: readonly string[];
}

export function rootsOf(stores: readonly Store[]): Expr[] {
  return concatMap(stores, (store) => [store.value].concat(dataOf(store.position)));
}

const knownExprs = new WeakMap<readonly Store[], readonly Expr[]>();
const knownSources = new WeakMap<Kernel, readonly Primitive[]>();

/** Each after its children. Nearly every pass asks, so the list is remembered. */
export function exprsIn(stores: readonly Store[]): readonly Expr[] {
  return getOrCreate(knownExprs, stores, () => subexpressions(rootsOf(stores)));
}

const knownUsualExprs = new WeakMap<readonly Store[], readonly Expr[]>();

/** Without what is only computed for rare data. */
export function usualExprsIn(stores: readonly Store[]): readonly Expr[] {
  return getOrCreate(knownUsualExprs, stores, () =>
    exprsIn(stores).some(rareSideOf) ? usualExprs(rootsOf(stores)) : exprsIn(stores),
  );
}

export const readsIn = (stores: readonly Store[]): Read[] => exprsIn(stores).filter((expr) => expr.kind === "read");

export const reductionsIn = (stores: readonly Store[]): Reduction[] =>
  exprsIn(stores).filter((expr) => expr.kind === "reduce");

export function sourcesOf(kernel: Kernel): readonly Primitive[] {
  return getOrCreate(knownSources, kernel, () => [
    ...new Set(readsIn(kernel.writes).map((read) => ownerOf(read.source))),
  ]);
}

export function targetsOf(kernel: Kernel): Primitive[] {
  return [...new Set(kernel.writes.map((write) => write.target))];
}

/** If so, no pass may be done twice. */
export function readsItsTargets({ writes }: Kernel): boolean {
  return readsIn(writes).some(({ source }) => writes.some(({ target }) => target === source));
}

export const usedBy = (kernel: Kernel): Primitive[] => [...new Set([...targetsOf(kernel), ...sourcesOf(kernel)])];

export function rewriteWrites(writes: readonly Write[], rewriter: Rewriter): Write[] {
  return writes.map(({ target, position, value }) => ({
    target,
    position: rewriter.index(position),
    value: rewriter.expr(value),
  }));
}
