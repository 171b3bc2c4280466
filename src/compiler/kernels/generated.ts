// What a kernel generator gives, and how it judges the size of the work.

import { roundUp } from "../../core/arrays.ts";
import type { Expr } from "../ir/expr.ts";
import { type Counter, passCount } from "../ir/indexing.ts";
import { enclosingLoops } from "../ir/walk.ts";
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

// A launch shape lives as long as its kernel. These make it out here, where it holds on to none of the generator's state.

export function fixedLaunch(tiles: number, nanoseconds: number): GeneratedKernel["launchShape"] {
  return () => ({ tiles, nanoseconds, extraArguments: [] });
}

/** The extra arguments are the length, and the length of a tile. */
export function openLaunch(nanosecondsPerElement: number, threads: number): GeneratedKernel["launchShape"] {
  return (elements) => {
    const nanoseconds = elements * nanosecondsPerElement;
    const perTile = roundUp(elements / wantedTiles(nanoseconds, threads), 64);
    return { tiles: Math.ceil(elements / perTile), nanoseconds, extraArguments: [elements, perTile] };
  };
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
