// What a kernel generator gives, and how it judges the size of the work.

import { roundUp } from "../../core/arrays.ts";
import type { Expr } from "../ir/expr.ts";
import { type Counter, passCount } from "../ir/indexing.ts";
import { usualWork } from "../ir/walk.ts";
import type { KernelCode } from "../vector/code.ts";

/** What bounds the blocks that a loop is cut into. */
export interface BlockLimits {
  /** The length is a multiple of this. */
  readonly unit: number;
  readonly most: number;
  /** Where tiles are many, some blocks are joined, up to this length. */
  readonly joinedLength?: number;
}

/** How the launch of a kernel follows from its arguments. It is plain data. */
export interface LaunchRule {
  /** It is multiplied by the number of blocks in each of some arguments. */
  readonly tiles: number;
  readonly blocks: readonly { readonly position: number; readonly length: number }[];
  /** A guess at the time on one core. It is multiplied by the arguments at the positions in `work`, and by any length. */
  readonly nanoseconds: number;
  readonly work: readonly number[];
  /** For a loop that each launch cuts as its work calls for: the argument with its extent, unless that is the length. */
  readonly openCut?: BlockLimits & { readonly position?: number };
}

export interface GeneratedKernel {
  readonly code: KernelCode;
  readonly rule: LaunchRule;
}

export interface LaunchShape {
  readonly tiles: number;
  readonly nanoseconds: number;
  /** Any length, and the length of a block of the open cut. They follow the other arguments. */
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
  if (!rule.openCut) return { tiles, nanoseconds, extraArguments: [] };
  const { position } = rule.openCut;
  const extent = position === undefined ? length : (given[position] as number);
  nanoseconds *= length || 1;
  const blockLength = blockLengthOf(rule.openCut, extent, wantedTiles(nanoseconds, threads), tiles);
  const extraArguments = position === undefined ? [length, blockLength] : [blockLength];
  return { tiles: tiles * Math.ceil(extent / blockLength), nanoseconds, extraArguments };
}

/** Cuts `extent` into blocks of equal length, at most about `most`, in multiples of `unit`. */
export function evenBlock(extent: number, most: number, unit = 1): number {
  return roundUp(extent / Math.ceil(extent / Math.max(most, unit)), unit);
}

const FEWEST_TILES_TO_JOIN = 64;
const MOST_JOINED_TILES = 4;

/** @param otherTiles How many tiles the other loops are cut into. */
export function blockLengthOf(limits: BlockLimits, extent: number, wanted: number, otherTiles: number): number {
  const { unit, most, joinedLength = 0 } = limits;
  const length = Math.ceil(extent / Math.ceil(wanted / otherTiles));
  const joined = wanted >= FEWEST_TILES_TO_JOIN ? Math.min(MOST_JOINED_TILES * length, joinedLength) : 0;
  return evenBlock(extent, Math.min(Math.max(length, joined), most), unit);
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
  for (const [expr, inside] of usualWork(roots, loops)) {
    nanoseconds += passCount(inside) * (expr.kind === "read" ? NANOSECONDS_PER_ACCESS : NANOSECONDS_PER_INSTRUCTION);
  }
  return nanoseconds / lanes;
}
