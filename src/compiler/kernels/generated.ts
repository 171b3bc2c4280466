// What a kernel generator gives, and how it judges the size of the work.

import { roundUp } from "../../core/arrays.ts";
import type { Expr } from "../ir/expr.ts";
import { type Counter, passCount } from "../ir/indexing.ts";
import { enclosingLoops } from "../ir/walk.ts";
import type { KernelCode } from "../vector/code.ts";

/** How the launch of a kernel follows from its arguments. It is plain data. */
export interface LaunchRule {
  /** It is multiplied by the number of blocks in each of some arguments. */
  readonly tiles: number;
  readonly blocks: readonly { readonly position: number; readonly length: number }[];
  /** A guess at the time on one core. It is multiplied by the arguments at the positions in `work`, and by any length. */
  readonly nanoseconds: number;
  readonly work: readonly number[];
}

export interface GeneratedKernel {
  readonly code: KernelCode;
  readonly rule: LaunchRule;
}

export interface LaunchShape {
  readonly tiles: number;
  readonly nanoseconds: number;
  /** For an open loop: its length, and the length of a tile. They follow the other arguments. */
  readonly extraArguments: readonly number[];
}

/** @param length The extent of the open loop, or 0 if the kernel has none. */
export function launchShapeOf(
  rule: LaunchRule,
  given: readonly unknown[],
  length: number,
  threads: number,
): LaunchShape {
  let { tiles, nanoseconds } = rule;
  for (const block of rule.blocks) tiles *= Math.ceil((given[block.position] as number) / block.length);
  for (const position of rule.work) nanoseconds *= given[position] as number;
  if (length === 0) return { tiles, nanoseconds, extraArguments: [] };
  nanoseconds *= length;
  const perTile = roundUp(length / wantedTiles(nanoseconds, threads), 64);
  return { tiles: Math.ceil(length / perTile), nanoseconds, extraArguments: [length, perTile] };
}

export const NANOSECONDS_PER_INSTRUCTION = 0.17;
const NANOSECONDS_PER_ACCESS = 0.5;
const SHORTEST_TILE_NANOSECONDS = 4000;
/** A thread gets several tiles only if they are this long. With one each, threads tend to keep their data in cache. */
const SPARE_TILE_NANOSECONDS = 12_000;
/** A target that runs on the event loop can pause only between tiles. */
const LONGEST_TILE_NANOSECONDS = 1_000_000;
/** Enough that a thread which starts late or runs slowly still evens out. */
const TILES_PER_THREAD = 32;

export function wantedTiles(nanoseconds: number, threads: number): number {
  const perThread = Math.min(Math.floor(nanoseconds / threads / SPARE_TILE_NANOSECONDS), TILES_PER_THREAD);
  const shared =
    threads === 1 ? 1 : Math.min(nanoseconds / SHORTEST_TILE_NANOSECONDS, threads * Math.max(perThread, 1));
  return Math.max(Math.floor(shared), Math.ceil(nanoseconds / LONGEST_TILE_NANOSECONDS), 1);
}

/** A guess at the time to compute and store the roots in every pass of the loops. */
export function estimateNanoseconds(roots: readonly Expr[], loops: readonly Counter[], lanes: number): number {
  let nanoseconds = roots.length * passCount(loops) * NANOSECONDS_PER_ACCESS;
  for (const [expr, inside] of enclosingLoops(roots, loops)) {
    nanoseconds += passCount(inside) * (expr.kind === "read" ? NANOSECONDS_PER_ACCESS : NANOSECONDS_PER_INSTRUCTION);
  }
  return nanoseconds / lanes;
}
