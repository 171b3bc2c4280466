// A scatter or a slice update begins by copying what it updates. Where that is a variable's old value, which the result
// replaces, the copy is left out, and the update costs only what it writes.

import { getOrCreate } from "../../core/arrays.ts";
import { type Counter, passCount, positionOfLoops } from "../ir/indexing.ts";
import type { Primitive, Store } from "../ir/primitive.ts";
import { type Kernel, targetsOf, usedBy } from "./kernel.ts";
import { OverwriteAnalysis } from "./memory-plan.ts";
import { type KernelWrite, type UndoLog, undoLogsOf } from "./undo-logs.ts";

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

/** What a result starts as a copy of. */
function baseOf(result: Primitive): Primitive | undefined {
  if (result.kind !== "assemble" || result.type === "object") return undefined;
  const [{ loops, stores }] = result.passes;
  return copiedBy(loops, stores, result);
}

/** @param replaces The input that each output replaces. */
export function updateChains(replaces: ReadonlyMap<Primitive, Primitive>): UpdateChain[] {
  return [...replaces].flatMap(([output, input]) => {
    const chain = [output];
    for (let base = baseOf(output); base; base = baseOf(base)) chain.push(base);
    return chain.length > 1 && chain.at(-1) === input ? [chain.reverse()] : [];
  });
}

/** For each link but the last, the one that overwrites it. */
export function overwritersIn(chains: readonly UpdateChain[]): Map<Primitive, Primitive> {
  return new Map(chains.flatMap((chain) => chain.slice(1).map((link, at) => [chain[at], link] as const)));
}

/** The kernels that begin the links, if all of them can be left out. None before `earliest` may change the input. */
function needlessCopies(chain: UpdateChain, analysis: OverwriteAnalysis, earliest: number): Kernel[] | undefined {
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

function writesByTarget(kernels: readonly Kernel[]): Map<Primitive, KernelWrite[]> {
  const writes = new Map<Primitive, KernelWrite[]>();
  for (const kernel of kernels) {
    for (const write of kernel.writes) getOrCreate(writes, write.target, () => []).push({ kernel, write });
  }
  return writes;
}

/** A chain that lies in one storage. */
interface InPlaceUpdate {
  readonly chain: UpdateChain;
  /** From the input to that storage, for a run in which the two cannot be one. */
  readonly copy: Kernel;
  readonly logs: readonly UndoLog[] | undefined;
}

interface Overwrites {
  /** The input that each output may overwrite. */
  readonly inputs: Map<Primitive, Primitive>;
  /** By their outputs. */
  readonly updates: Map<Primitive, InPlaceUpdate>;
  /** What runs in place of a kernel: nothing for a needless copy, and for an update its logs and then itself. */
  readonly substitutes: Map<Kernel, Kernel[]>;
}

/** The replacements that may be made in place. No kernel before `earliest` may make one. */
export function safeOverwrites(
  kernels: readonly Kernel[],
  replaces: ReadonlyMap<Primitive, Primitive>,
  chains: readonly UpdateChain[],
  results: ReadonlySet<Primitive>,
  earliest: number,
): Overwrites {
  const found: Overwrites = { inputs: new Map(), updates: new Map(), substitutes: new Map() };
  if (replaces.size === 0) return found;
  const { inputs, updates, substitutes } = found;
  const analysis = new OverwriteAnalysis(kernels);
  for (const [output, input] of replaces) {
    if (!results.has(input) && analysis.overwriter(output, input, earliest)) inputs.set(output, input);
  }
  const writes = writesByTarget(chains.length > 0 ? kernels : []);
  for (const chain of chains) {
    const copies = needlessCopies(chain, analysis, earliest);
    if (!copies || chain.slice(0, -1).some((link) => results.has(link))) continue;
    const output = chain[chain.length - 1];
    // The first write of each link is its copy.
    const logs = undoLogsOf(
      chain[0],
      chain.flatMap((link) => writes.get(link)?.slice(1) ?? []),
    );
    inputs.set(output, chain[0]);
    updates.set(output, { chain, copy: copies[0], logs });
    for (const copy of copies) substitutes.set(copy, []);
    for (const { kernel, update } of logs ?? []) getOrCreate(substitutes, update, () => [update]).unshift(kernel);
  }
  return found;
}
