// Cuts a kernel's outer loops into tiles, which threads take in any order.

import { product, roundUp } from "../../core/arrays.ts";
import type { Counter } from "../ir/indexing.ts";
import type { Scalar, VectorBuilder } from "../vector/builder.ts";
import type { BlockLimits, LaunchRule } from "./generated.ts";
import { blockOf, extentIn, type LoopRange } from "./scope.ts";

/** How one loop is cut into blocks. */
export interface LoopCut {
  readonly loop: Counter;
  readonly length: number;
  /** Only for one of the cuts. If the extent is open, each launch then chooses the length, and passes it after the sizes. */
  readonly limits?: BlockLimits;
}

const blockCountOf = ({ loop, length }: LoopCut): number => Math.ceil(loop.extent / length);

const isOpenCut = ({ loop, limits }: LoopCut): boolean => loop.openExtent !== undefined && limits !== undefined;

export const longestBlockOf = ({ loop, length, limits }: LoopCut): number =>
  loop.openExtent && limits ? roundUp(Math.min(Math.max(limits.most, 1), loop.highest + 1), limits.unit) : length;

export const ceilQuotient = (v: VectorBuilder, dividend: Scalar, divisor: Scalar | number): Scalar =>
  v.scalar(
    "div",
    v.scalar("add", dividend, typeof divisor === "number" ? divisor - 1 : v.scalar("sub", divisor, 1)),
    divisor,
  );

/** This tile's block of each loop. The last changes fastest. */
export function blocksOfTile(v: VectorBuilder, cuts: readonly LoopCut[], argumentCount: number): LoopRange[] {
  let rest = v.tile();
  const blocks = cuts.toReversed().map((cut) => {
    const extent = extentIn(v, cut.loop);
    const length = isOpenCut(cut) ? v.argument(argumentCount) : cut.length;
    if (cut === cuts[0]) return blockOf(v, rest, length, extent);
    const count = typeof extent === "number" ? blockCountOf(cut) : ceilQuotient(v, extent, length);
    const tile = rest;
    rest = v.scalar("div", tile, count);
    return blockOf(v, v.scalar("sub", tile, v.scalar("mul", rest, count)), length, extent);
  });
  return blocks.reverse();
}

/** @param loops Those whose extents the time is in proportion to. */
export function launchRuleOf(cuts: readonly LoopCut[], nanoseconds: number, loops: readonly Counter[]): LaunchRule {
  const open = loops.flatMap(({ openExtent, extent }) => (openExtent ? [{ ...openExtent, extent }] : []));
  const { loop, limits } = cuts.find(isOpenCut) ?? {};
  return {
    tiles: product(cuts.filter((cut) => !cut.loop.openExtent).map(blockCountOf)),
    blocks: cuts.flatMap((cut) => {
      const { openExtent } = cut.loop;
      return openExtent && !cut.limits ? [{ position: openExtent.position, length: cut.length }] : [];
    }),
    openCut: limits && { ...limits, position: loop?.openExtent?.position },
    nanoseconds: nanoseconds / product(open.map(({ extent }) => extent)),
    work: open.map(({ position }) => position),
  };
}
