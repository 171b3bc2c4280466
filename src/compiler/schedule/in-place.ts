// A scatter or a slice update begins by copying what it updates. Where that is a variable's old value, which the result
// replaces, the copy is left out, and the update costs only what it writes.

import { type Counter, passCount, positionOfLoops } from "../ir/indexing.ts";
import type { Primitive, Store } from "../ir/primitive.ts";
import { type Kernel, targetsOf, usedBy } from "./kernel.ts";
import type { OverwriteAnalysis } from "./memory-plan.ts";

/** An input, and then each result that is an update of the one before. The last replaces the input. */
export type UpdateChain = readonly Primitive[];

/** What the loops copy to the target, if they copy all of it and do nothing else. */
function copiedBy(loops: readonly Counter[], stores: readonly Store[], target: Primitive): Primitive | undefined {
  const [{ position, value }] = stores;
  if (stores.length > 1 || value.kind !== "read" || passCount(loops) !== target.size) return undefined;
  const { key } = positionOfLoops(loops);
  const isAlike = value.source.type === target.type && value.source.size === target.size;
  return isAlike && position.key === key && value.position.key === key ? value.source : undefined;
}

/** @param replaces The input that each output replaces. */
export function updateChains(replaces: ReadonlyMap<Primitive, Primitive>): UpdateChain[] {
  return [...replaces].flatMap(([output, input]) => {
    const chain = [output];
    for (let link: Primitive | undefined = output; link?.kind === "assemble" && link.type !== "object"; ) {
      link = copiedBy(link.passes[0].loops, link.passes[0].stores, link);
      if (link) chain.push(link);
    }
    return chain.length > 1 && chain.at(-1) === input ? [chain.reverse()] : [];
  });
}

/** For each link but the last, the one that overwrites it. */
export function overwritersIn(chains: readonly UpdateChain[]): Map<Primitive, Primitive> {
  return new Map(chains.flatMap((chain) => chain.slice(1).map((link, at) => [chain[at], link] as const)));
}

/** The kernels that begin the links, if all of them can be left out. None before `earliest` may change the input. */
export function needlessCopies(
  chain: UpdateChain,
  analysis: OverwriteAnalysis,
  earliest: number,
): Kernel[] | undefined {
  const copies = chain.slice(1).flatMap((link, at) => {
    const kernel = analysis.overwriter(link, chain[at], earliest);
    return kernel && copiedBy(kernel.loops, kernel.writes, link) === chain[at] ? [kernel] : [];
  });
  return copies.length === chain.length - 1 ? copies : undefined;
}

/** Moves to the front the kernels that the results need. */
export function neededFirst(kernels: readonly Kernel[], results: ReadonlySet<Primitive>): Kernel[] {
  const needed = new Set(results);
  const early = new Set<Kernel>();
  for (const kernel of kernels.toReversed()) {
    if (!targetsOf(kernel).some((target) => needed.has(target))) continue;
    early.add(kernel);
    // Its other targets count too, since the passes of each have to stay in order.
    for (const primitive of usedBy(kernel)) needed.add(primitive);
  }
  return [...kernels.filter((kernel) => early.has(kernel)), ...kernels.filter((kernel) => !early.has(kernel))];
}
