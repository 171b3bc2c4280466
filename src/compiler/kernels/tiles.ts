// Cuts a kernel's outer loops into tiles, which threads take in any order.

import { product } from "../../core/arrays.ts";
import type { Counter } from "../ir/indexing.ts";
import type { Scalar, VectorBuilder } from "../vector/builder.ts";
import type { LaunchRule } from "./generated.ts";
import { blockOf, extentIn, type LoopRange } from "./scope.ts";

/** Fewer blocks than this stretch with an open extent, since one block more would share badly among threads. */
const FEWEST_RIGID_BLOCKS = 16;

/** How one loop is cut into blocks. */
export interface LoopCut {
  readonly loop: Counter;
  /** Of a block, at a typical extent. */
  readonly length: number;
  /** Given if blocks may take other lengths, in multiples of this. */
  readonly unit?: number;
}

const blockCountOf = ({ loop, length }: LoopCut): number => Math.ceil(loop.extent / length);

const stretches = (cut: LoopCut): boolean =>
  cut.loop.openExtent !== undefined && cut.unit !== undefined && blockCountOf(cut) < FEWEST_RIGID_BLOCKS;

/** The argument that decides how many blocks there are, if any does. */
const countingArgument = (cut: LoopCut): number | undefined =>
  stretches(cut) ? undefined : cut.loop.openExtent?.position;

export function longestBlockOf(cut: LoopCut): number {
  const { loop, length, unit = 1 } = cut;
  return stretches(cut) ? Math.ceil((loop.highest + 1) / (blockCountOf(cut) * unit)) * unit : length;
}

export const ceilQuotient = (v: VectorBuilder, dividend: Scalar, divisor: number): Scalar =>
  v.scalar("div", v.scalar("add", dividend, divisor - 1), divisor);

function blockIn(v: VectorBuilder, cut: LoopCut, number: Scalar): LoopRange {
  const { loop, length, unit = 1 } = cut;
  const extent = extentIn(v, loop);
  if (!stretches(cut)) return blockOf(v, number, length, extent);
  const units = ceilQuotient(v, extent as Scalar, blockCountOf(cut) * unit);
  return blockOf(v, number, v.scalar("mul", units, unit), extent);
}

/** This tile's block of each loop. The last changes fastest. A block that stretches may be empty. */
export function blocksOfTile(v: VectorBuilder, cuts: readonly LoopCut[]): LoopRange[] {
  let rest = v.tile();
  const blocks: LoopRange[] = [];
  for (const cut of cuts.slice(1).reverse()) {
    const position = countingArgument(cut);
    const count = position === undefined ? blockCountOf(cut) : ceilQuotient(v, v.argument(position), cut.length);
    const quotient = v.scalar("div", rest, count);
    blocks.unshift(blockIn(v, cut, v.scalar("sub", rest, v.scalar("mul", quotient, count))));
    rest = quotient;
  }
  return cuts.length > 0 ? [blockIn(v, cuts[0], rest), ...blocks] : [];
}

/** @param loops Those whose extents the time is in proportion to. */
export function launchRuleOf(cuts: readonly LoopCut[], nanoseconds: number, loops: readonly Counter[]): LaunchRule {
  const open = loops.flatMap(({ openExtent, extent }) => (openExtent ? [{ ...openExtent, extent }] : []));
  return {
    tiles: product(cuts.filter((cut) => countingArgument(cut) === undefined).map(blockCountOf)),
    blocks: cuts.flatMap((cut) => {
      const position = countingArgument(cut);
      return position === undefined ? [] : [{ position, length: cut.length }];
    }),
    nanoseconds: nanoseconds / product(open.map(({ extent }) => extent)),
    work: open.map(({ position }) => position),
  };
}
