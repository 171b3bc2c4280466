// Shares a kernel's loops among threads. Each pass of the outer loops goes to a team, whose threads split the
// reductions that depend only on those loops, and then the passes of the inner loops. A team of one, with no inner
// loops, is the plain case of a thread for each element.

import type { Reduction } from "../../../compiler/ir/expr.ts";
import { type Counter, passCount } from "../../../compiler/ir/indexing.ts";
import { evenStride, loopsAround, readsOf } from "../../../compiler/ir/walk.ts";
import { type Kernel, reductionsIn } from "../../../compiler/schedule/kernel.ts";
import { total } from "../../../core/arrays.ts";
import { THREADS_TO_FILL, WORKGROUP_SIZE } from "./emitter.ts";

export interface Teams {
  readonly outer: readonly Counter[];
  readonly inner: readonly Counter[];
  /** Threads in a team: a power of two. */
  readonly size: number;
  /** How many teams share the inner loops of one pass. Each does the reductions for itself. */
  readonly copies: number;
  /** Whether neighbouring threads are of one team, rather than of neighbouring teams. They should read neighbours. */
  readonly areAdjacent: boolean;
}

/** Memory is read in sectors of this many floats, so a thread that reads alone wastes the rest. */
const SECTOR = 8;
/** What combining a team's results costs, besides a step for each halving, in steps of a loop. */
const TEAM_COST = 32;
/** More teams are put on inner loops that would take a thread longer than this. */
const MOST_INNER_STEPS = 256;
const LONGEST_WINDOW = 1024;
const SIZES = [1, 8, 32, WORKGROUP_SIZE];

interface Work {
  /** How many of the kernel's loops run around it. */
  readonly depth: number;
  readonly steps: number;
  /** Whether its next term, rather than its next result, lies next in memory. */
  readonly runsAlongMemory: boolean;
  /** Whether it is a short window that overlaps its neighbour's. */
  readonly slides: boolean;
}

function workOf(reduction: Reduction, loops: readonly Counter[]): Work {
  const [largest] = readsOf([reduction.body]).sort((a, b) => b.source.size - a.source.size);
  const strideAlong = (loop: Counter | undefined): number =>
    Math.abs((largest && loop && evenStride(largest.position, loop)) ?? 0);
  const around = loopsAround(reduction, loops);
  const shift = strideAlong(around.at(-1));
  const [steps, runsAlongMemory] = [passCount(reduction.loops), strideAlong(reduction.loops.at(-1)) === 1];
  const slides = runsAlongMemory && shift > 0 && shift < Math.min(steps, SECTOR) && steps <= LONGEST_WINDOW;
  return { depth: around.length, steps, runsAlongMemory, slides };
}

function arrange(loops: readonly Counter[], depth: number, size: number, works: readonly Work[]): [Teams, number] {
  const [outer, inner] = [loops.slice(0, depth), loops.slice(depth)];
  const [teams, innerPasses] = [passCount(outer), passCount(inner)];
  const shared = works.filter((work) => work.depth <= depth);
  const [longest] = shared.toSorted((a, b) => b.steps - a.steps);
  const areAdjacent = innerPasses > 1 || (longest?.runsAlongMemory ?? true);
  const copies = Math.ceil(innerPasses / size / MOST_INNER_STEPS);

  const waste = (run: number, neighbours: number): number => Math.max(1, Math.min(run, SECTOR) / neighbours);
  const parts = shared.map(({ steps, runsAlongMemory }) => ({
    steps: Math.ceil(steps / size),
    waste: runsAlongMemory
      ? waste(steps, areAdjacent ? size : 1)
      : waste(teams, areAdjacent && size > 1 ? 1 : WORKGROUP_SIZE / size),
  }));
  const ownSteps = 1 + total(works.filter((work) => work.depth > depth).map((work) => work.steps));
  parts.push({ steps: Math.ceil(innerPasses / size / copies) * ownSteps, waste: waste(innerPasses, size) });
  const combining = size > 1 ? shared.length * (TEAM_COST + Math.log2(size)) : 0;
  // With few threads, what counts is how long each takes. With many, it is how much memory they all move.
  const latency = combining + total(parts.map(({ steps }) => steps));
  const traffic = combining / SECTOR + total(parts.map(({ steps, waste: wasted }) => steps * wasted));
  return [{ outer, inner, size, copies, areAdjacent }, latency + (traffic * teams * copies * size) / THREADS_TO_FILL];
}

export function chooseTeams({ loops, writes }: Kernel): Teams {
  const works = reductionsIn(writes).map((reduction) => workOf(reduction, loops));
  const depths = new Set([loops.length, ...works.map((work) => work.depth)]);
  // Lone threads read sliding windows side by side. They also add the taps in TensorFlow's order, which shows in the
  // result of a filter that cancels most of its input.
  const sizes = works.every((work) => work.slides) ? [1] : SIZES;
  const candidates = [...depths].flatMap((depth) => sizes.map((size) => arrange(loops, depth, size, works)));
  return candidates.reduce((best, candidate) => (candidate[1] < best[1] ? candidate : best))[0];
}
