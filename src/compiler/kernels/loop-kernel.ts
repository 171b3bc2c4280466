// Generates the code of maps, reductions, windows, scatters and scans: nested loops of which the last is vectorised and
// the first are cut into tiles.

import { range, roundUp } from "../../core/arrays.ts";
import { MAX_ELEMENTS } from "../../core/shape.ts";
import type { Read, Reduction } from "../ir/expr.ts";
import { type Counter, passCount } from "../ir/indexing.ts";
import { countersOf, dataOf, evenStride, isContiguousIn, loopsAround, readersOf, readsOf } from "../ir/walk.ts";
import {
  exprsIn,
  type Kernel,
  readsIn,
  readsItsTargets,
  reductionsIn,
  rootsOf,
  targetsOf,
  usualExprsIn,
  type Write,
} from "../schedule/kernel.ts";
import type { ParsedKernel } from "../schedule/parse.ts";
import { VectorBuilder } from "../vector/builder.ts";
import type { Target } from "../vector/target.ts";
import { Emitter } from "./emitter.ts";
import { expandWrites } from "./expand-kernel.ts";
import { estimateNanoseconds, type GeneratedKernel, wantedTiles } from "./generated.ts";
import { type LoopBody, type LoopShape, passLengthOf, Scope, stepScopes, writeLoops } from "./scope.ts";
import { longestShuffledStride } from "./shuffles.ts";
import { blocksOfTile, type LoopCut, launchRuleOf } from "./tiles.ts";

/** Unrolling stops where the body has about this many nodes. */
const UNROLLED_NODES = 160;
const MOST_UNROLL = 4;
const FEWEST_SHARED_NODES = 8;
const MOST_PLACES = 7;
/** With fewer sums in parallel, waiting for each addition costs more than spilling a register does. */
const FEWEST_PLACES = 4;
/** The lanes run along the loop around a last one that is this short, as for complex numbers or a pixel's colours. */
const MOST_INTERLEAVED = 4;
/** A transposition repeats the body for each lane, which takes a while to compile. */
const MOST_TRANSPOSED_NODES = 48;
const FEWEST_TRANSPOSED_PASSES = 4096;

/** How many of a reduction's reads would be gathers with `loop` across the lanes. */
function gathersAlong(loop: Counter, { body }: Reduction): number {
  return readsOf([body]).filter(({ position }) => ![0, 1].includes(evenStride(position, loop) ?? -1)).length;
}

/** The last loop, unless its passes depend on each other or a reduction inside it makes better use of the lanes. */
function vectorisedLoop({ loops, ordered, writes }: Kernel, lanes: number): Counter | undefined {
  const last = loops.at(-1);
  if (!last || ordered.includes(last) || !writes.every(({ position }) => isContiguousIn(position, last)))
    return undefined;
  const prefersOwnLoop = (reduction: Reduction): boolean => {
    const own = reduction.loops[reduction.loops.length - 1];
    if (!countersOf(reduction).has(last) || own.extent < lanes / 2) return false;
    return gathersAlong(own, reduction) < gathersAlong(last, reduction);
  };
  return reductionsIn(writes).some(prefersOwnLoop) ? undefined : last;
}

function needsGather({ position }: Read, loop: Counter, lanes: number): boolean {
  return Math.abs(evenStride(position, loop) ?? Number.POSITIVE_INFINITY) > Math.max(longestShuffledStride(lanes), 1);
}

/** Whether the last loop is too short for the lanes, and the one around it serves better. */
function isInterleaved(kernel: Kernel, lanes: number): boolean {
  const { loops, ordered, writes } = kernel;
  const [outer, short] = loops.slice(-2);
  if (!short || short.openExtent || short.extent > Math.min(MOST_INTERLEAVED, lanes / 2)) return false;
  if (outer.extent < lanes || ordered.length > 0 || readsItsTargets(kernel)) return false;
  if (exprsIn(writes).filter((expr) => countersOf(expr).has(short)).length * short.extent > 4 * UNROLLED_NODES)
    return false;
  const isDense = ({ position }: Write): boolean =>
    isContiguousIn(position, short) && evenStride(position, outer) === short.extent;
  return writes.every(isDense) && !readsIn(writes).some((read) => needsGather(read, outer, lanes));
}

/** The reads that would be gathers, but have their neighbours along the loop around the last. */
function transposedReads(kernel: Kernel, lanes: number): Read[] {
  const { loops, ordered, writes } = kernel;
  const [near, far] = loops.slice(-2);
  if (!far || near.extent < lanes / 2 || ordered.length > 0 || passCount(loops) < FEWEST_TRANSPOSED_PASSES) return [];
  if (exprsIn(writes).length > MOST_TRANSPOSED_NODES || reductionsIn(writes).length > 0 || readsItsTargets(kernel))
    return [];
  return readsIn(writes).filter(
    (read) =>
      needsGather(read, far, lanes) && isContiguousIn(read.position, near) && dataOf(read.position).length === 0,
  );
}

/** How many outer loops may be cut: a cut inside a reduction's loops would compute it again in each tile. */
function cuttableLoops({ loops, ordered, writes }: Kernel): number {
  const firstOrdered = ordered.length > 0 ? loops.findIndex((loop) => ordered.includes(loop)) : loops.length;
  return Math.min(firstOrdered, ...reductionsIn(writes).map((reduction) => loopsAround(reduction, loops).length));
}

function unrollOf(kernel: Kernel, vectorised: Counter): number {
  const moving = exprsIn(kernel.writes).filter((expr) => countersOf(expr).has(vectorised));
  const fitting = Math.min(MOST_UNROLL, UNROLLED_NODES / (moving.length + kernel.writes.length));
  return 2 ** Math.max(0, Math.floor(Math.log2(fitting)));
}

/**
 * Where a window reads the same weights at each place, several places share the reads and their sums run in parallel.
 * They must leave registers for a row of weights and a row of the window.
 */
function placesInOnePass({ loops, ordered, writes }: Kernel, target: Target): number {
  const [place, channel] = loops.slice(-2);
  if (!channel || ordered.includes(place)) return 1;
  const isWeight = (read: Read): boolean => countersOf(read).has(channel) && !countersOf(read).has(place);
  const window = usualExprsIn(writes)
    .filter((expr) => expr.kind === "reduce")
    .find((one) => countersOf(one).has(place) && readsOf([one.body]).some(isWeight));
  if (!window) return 1;
  const taps = Math.min(window.loops[window.loops.length - 1].extent, 5);
  const most = Math.min(Math.max(target.vectorRegisters - 2 * taps - 1, FEWEST_PLACES), MOST_PLACES, place.extent);
  if (place.openExtent) return Math.min(most, FEWEST_PLACES);
  const divisor = range(Math.ceil(most / 2), most + 1).findLast((places) => place.extent % places === 0);
  return divisor ?? most;
}

/** Each step of a scan waits for the one before, so several scans go side by side. */
function chainShapes({ loops, ordered, writes }: Kernel): Map<Counter, LoopShape> {
  const [outer, last] = loops.slice(-2);
  const areSeveral = ordered.includes(last) && !ordered.includes(outer);
  return new Map(
    areSeveral && MOST_UNROLL * exprsIn(writes).length <= UNROLLED_NODES ? [[outer, { unroll: MOST_UNROLL }]] : [],
  );
}

/**
 * Short outer loops on which most of the body does not depend, such as those over a pooling window in its gradient. Their steps
 * go side by side, and so compute that part once.
 */
function sharingLoops(kernel: Kernel, vectorised: Counter): Counter[] {
  const { loops, ordered, writes } = kernel;
  if (loops.length < 3 || ordered.length > 0 || reductionsIn(writes).length > 0 || readsItsTargets(kernel)) return [];
  const moving = exprsIn(writes).filter((expr) => countersOf(expr).has(vectorised));
  const isShared = (loop: Counter): boolean => {
    const shared = moving.filter((expr) => !countersOf(expr).has(loop)).length;
    return shared >= FEWEST_SHARED_NODES && 2 * shared >= moving.length;
  };
  const short = loops.slice(1, -1).filter((loop) => !loop.openExtent && loop.extent <= MOST_UNROLL && isShared(loop));
  return passCount(short) <= MOST_UNROLL && moving.length <= UNROLLED_NODES / 2 ? short : [];
}

function loopShapes(kernel: Kernel, vectorised: Counter | undefined, target: Target): Map<Counter, LoopShape> {
  if (!vectorised) return chainShapes(kernel);
  const places = placesInOnePass(kernel, target);
  const mayRepeat = !readsItsTargets(kernel);
  const sharing = sharingLoops(kernel, vectorised);
  const shapes = new Map<Counter, LoopShape>([
    ...sharing.map((loop) => [loop, { unroll: loop.extent }] as const),
    [
      vectorised,
      { unroll: places > 1 || sharing.length > 0 ? 1 : unrollOf(kernel, vectorised), vectorised: true, mayRepeat },
    ],
  ]);
  return places > 1 ? shapes.set(kernel.loops[kernel.loops.length - 2], { unroll: places }) : shapes;
}

/** How the loops are unrolled and vectorised, and what writes their body. */
interface LoopPlan {
  readonly vectorised: Counter | undefined;
  readonly shapes: Map<Counter, LoopShape>;
  readonly body: LoopBody;
}

function planLoops(kernel: Kernel, emitter: Emitter): LoopPlan {
  const { loops, writes } = kernel;
  const { lanes } = emitter.v;
  const [outer, last] = loops.slice(-2);
  const inLanes = { vectorised: true, mayRepeat: true };
  if (isInterleaved(kernel, lanes)) {
    const shapes = new Map<Counter, LoopShape>([
      [outer, inLanes],
      [last, { unroll: last.extent }],
    ]);
    return { vectorised: outer, shapes, body: (scopes) => emitter.storeInterleaved(writes, scopes) };
  }
  const vectorised = vectorisedLoop(kernel, lanes);
  const transposed = vectorised ? transposedReads(kernel, lanes) : [];
  const body: LoopBody = (scopes) => {
    if (scopes.length > 2) for (const read of transposed) emitter.loadTransposed(read, outer, scopes);
    emitter.store(writes, scopes);
  };
  if (transposed.length === 0) return { vectorised, shapes: loopShapes(kernel, vectorised, emitter.target), body };
  return {
    vectorised,
    shapes: new Map<Counter, LoopShape>([
      [outer, { unroll: lanes }],
      [last, inLanes],
    ]),
    body,
  };
}

/** The nest whose body runs most often. */
function busiestLoops({ loops, writes }: Kernel): readonly Counter[] {
  const nests = reductionsIn(writes).map((reduction) => [...loopsAround(reduction, loops), ...reduction.loops]);
  return nests.reduce((busiest, nest) => (passCount(nest) > passCount(busiest) ? nest : busiest), loops);
}

/** An elementwise kernel of any length: its last arguments are the length and the length of a tile. */
function generateOpenLoop(kernel: Kernel, loop: Counter, emitter: Emitter, firstExtra: number): GeneratedKernel {
  const { v } = emitter;
  // What is left after the last pass is done one element at a time, so passes stay short.
  const passLength = Math.min(unrollOf(kernel, loop), 2) * v.lanes;
  const [length, tileLength] = [v.argument(firstExtra), v.argument(firstExtra + 1)];
  const start = v.scalar("mul", v.tile(), tileLength);
  const end = v.scalar("min", v.scalar("add", start, tileLength), length);
  const wholeEnd = v.scalar("mul", v.scalar("div", end, passLength), passLength);
  const root = [new Scope(0)];
  v.loop(start, wholeEnd, passLength, (scalar) =>
    emitter.store(kernel.writes, stepScopes(v, root, loop, { scalar }, passLength, true)),
  );
  v.loop(wholeEnd, end, 1, (scalar) => emitter.store(kernel.writes, stepScopes(v, root, loop, { scalar })));

  const perElement = estimateNanoseconds(rootsOf(kernel.writes), [loop], v.lanes) / loop.extent;
  return { code: v.finish(), rule: { ...launchRuleOf([], perElement, []), openCut: { unit: 64, most: MAX_ELEMENTS } } };
}

export function generateLoops(
  { kernel: original, buffers, openLoop, argumentCount }: ParsedKernel,
  target: Target,
  threads: number,
): GeneratedKernel {
  const { writes, lanes } = expandWrites(original.writes, target);
  const kernel = { ...original, writes };
  const v = new VectorBuilder(lanes);
  const emitter = new Emitter(v, target, buffers, readersOf(targetsOf(kernel), rootsOf(writes)));
  if (openLoop) return generateOpenLoop(kernel, openLoop, emitter, argumentCount);

  const { loops } = kernel;
  const { vectorised, shapes, body } = planLoops(kernel, emitter);
  const shapeOf = (loop: Counter): LoopShape => shapes.get(loop) ?? {};
  const hasLanes = vectorised !== undefined || reductionsIn(writes).length > 0;
  const lanesInUse = hasLanes ? Math.min(lanes, vectorised?.extent ?? lanes) : 1;
  const nanoseconds = estimateNanoseconds(rootsOf(writes), loops, lanesInUse);

  // A tile is one value of each loop before the cut, and a block of the loop that is cut.
  const wanted = wantedTiles(nanoseconds, threads);
  const cuttable = wanted > 1 || loops.some(({ openExtent }) => openExtent) ? cuttableLoops(kernel) : 0;
  const isStepped = (loop: Counter): boolean => shapeOf(loop).vectorised || (shapeOf(loop).unroll ?? 1) >= lanes;
  let cut = 0;
  while (cut + 1 < cuttable && !isStepped(loops[cut]) && passCount(loops.slice(0, cut + 1)) < wanted) cut++;
  const cuts: LoopCut[] = loops.slice(0, cut).map((loop) => ({ loop, length: 1 }));
  if (cuttable > 0) {
    const [loop, unit] = [loops[cut], passLengthOf(v, shapeOf(loops[cut]))];
    const blocks = Math.ceil(wanted / passCount(loops.slice(0, cut)));
    cuts.push({ loop, length: roundUp(loop.extent / blocks, unit), limits: { unit, most: MAX_ELEMENTS } });
  }
  let scopes = [new Scope(0)];
  blocksOfTile(v, cuts, argumentCount).forEach((block, at) => {
    if (at < cut) scopes = stepScopes(v, scopes, loops[at], { scalar: block.start });
    else shapes.set(loops[at], { ...shapeOf(loops[at]), block });
  });
  writeLoops(v, scopes, loops.slice(cut), shapeOf, body);
  return { code: v.finish(), rule: launchRuleOf(cuts, nanoseconds, busiestLoops(kernel)) };
}
