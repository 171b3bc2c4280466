// What a kernel generator gives, and how it judges the size of the work.

import { product } from "../../core/arrays.ts";
import type { Expr } from "../ir/expr.ts";
import { type Counter, extentsOf } from "../ir/indexing.ts";
import { childrenOf, loopsAround, subexpressions } from "../ir/walk.ts";
import type { KernelCode } from "../vector/code.ts";

export interface LaunchShape {
  readonly tiles: number;
  /** A guess at the time on one core. */
  readonly nanoseconds: number;
  /** They follow the buffers. */
  readonly extraArguments: readonly number[];
}

export interface GeneratedKernel {
  readonly code: KernelCode;
  /** @param length The extent of the open loop, if the kernel has one. */
  launchShape(length: number): LaunchShape;
}

export const NANOSECONDS_PER_INSTRUCTION = 0.17;
const NANOSECONDS_PER_ACCESS = 0.5;
const SHORTEST_TILE_NANOSECONDS = 4000;
/** A target that runs on the event loop can pause only between tiles. */
const LONGEST_TILE_NANOSECONDS = 1_000_000;
/** Enough that a thread which starts late or runs slowly still evens out. */
const TILES_PER_THREAD = 8;

export function wantedTiles(nanoseconds: number, threads: number): number {
  const shared = threads === 1 ? 1 : Math.min(nanoseconds / SHORTEST_TILE_NANOSECONDS, TILES_PER_THREAD * threads);
  return Math.max(Math.floor(shared), Math.ceil(nanoseconds / LONGEST_TILE_NANOSECONDS), 1);
}

/** A guess at the time to compute and store the roots in every pass of the loops. */
export function estimateNanoseconds(roots: readonly Expr[], loops: readonly Counter[], lanes: number): number {
  const enclosing = new Map<Expr, readonly Counter[]>(roots.map((root) => [root, loops]));
  let nanoseconds = roots.length * product(extentsOf(loops)) * NANOSECONDS_PER_ACCESS;
  for (const expr of subexpressions(roots).reverse()) {
    const around = loopsAround(expr, enclosing.get(expr) ?? loops);
    const inside = expr.kind === "reduce" ? [...around, ...expr.loops] : around;
    for (const child of childrenOf(expr)) {
      if (inside.length >= (enclosing.get(child)?.length ?? 0)) enclosing.set(child, inside);
    }
    nanoseconds +=
      product(extentsOf(inside)) * (expr.kind === "read" ? NANOSECONDS_PER_ACCESS : NANOSECONDS_PER_INSTRUCTION);
  }
  return nanoseconds / lanes;
}
