// Reshapes a kernel's loops to fit its indices. A loop is split where an index divides its counter, and neighbours
// are joined where every index steps through them evenly. A transposition is also cut into blocks.

import { concatMap } from "../../core/arrays.ts";
import { ceilDiv, exactQuotient, isBelow, isOpen, leastOf, minus, scaled, typicalOf } from "../../core/size.ts";
import { storedBytes } from "../ir/expr.ts";
import { type Counter, Index, magnitudeOf, newCounter, partsOf, positionOfLoops } from "../ir/indexing.ts";
import { atomsOf, indexOf, Rewriter } from "../ir/walk.ts";
import { checkBounds } from "./bounds.ts";
import { exprsIn, type Kernel, readsIn, readsItsTargets, reductionsIn, rewriteWrites } from "./kernel.ts";

const MOST_SPLITS = 8;
const FAR_BYTES = 512;
const BLOCK_LENGTH = 16;

/** Every sum of terms in the kernel, nested ones included. */
function indicesOf(kernel: Kernel): Index[] {
  const positions = kernel.writes.map((write) => write.position);
  const outermost = positions.concat(
    exprsIn(kernel.writes)
      .map(indexOf)
      .filter((index) => index !== undefined),
  );
  const nested = outermost.filter((index) => !index.isAffine);
  return outermost.concat(concatMap(concatMap(nested, atomsOf), partsOf));
}

/** Each old loop gives way to its new ones, and its counter to an index over them. */
type Replacements = Map<Counter, { readonly loops: readonly Counter[]; readonly index: Index }>;

function replaceLoops(kernel: Kernel, replacements: Replacements): Kernel {
  const loops = (old: readonly Counter[]): Counter[] =>
    concatMap(old, (loop) => replacements.get(loop)?.loops ?? [loop]);
  const counters = new Map([...replacements].map(([loop, { index }]) => [loop, index]));
  const writes = rewriteWrites(kernel.writes, new Rewriter({ counters, loops }));
  return { ...kernel, loops: loops(kernel.loops), ordered: loops(kernel.ordered), writes };
}

function findSplit(kernel: Kernel): Replacements | undefined {
  for (const { atom } of concatMap(indicesOf(kernel), (index) => (index.isAffine ? [] : index.terms))) {
    if (!("dividend" in atom)) continue;
    for (const { atom: loop, factor } of atom.dividend.terms) {
      const period = exactQuotient(atom.divisor, magnitudeOf(factor));
      const periods = loop.kind === "counter" && period && exactQuotient(loop.extent, period);
      if (!periods || periods === 1) continue;
      const loops = [newCounter(periods), newCounter(period)];
      return new Map([[loop, { loops, index: positionOfLoops(loops) }]]);
    }
  }
  return undefined;
}

function findJoins(kernel: Kernel): Replacements {
  const indices = indicesOf(kernel);
  const continues = (outer: Counter, inner: Counter): boolean =>
    kernel.ordered.includes(outer) === kernel.ordered.includes(inner) &&
    indices.every((index) => index.strideOf(outer) === scaled(index.strideOf(inner), inner.extent));

  const replacements: Replacements = new Map();
  for (const nest of [kernel.loops, ...reductionsIn(kernel.writes).map((reduction) => reduction.loops)]) {
    let extent = 1;
    nest.forEach((loop, at) => {
      extent = scaled(extent, loop.extent);
      if (
        at + 1 < nest.length &&
        continues(loop, nest[at + 1]) &&
        isBelow(scaled(extent, nest[at + 1].extent), 2 ** 31)
      ) {
        replacements.set(loop, { loops: [], index: Index.of(0) });
        return;
      }
      // The innermost of a run takes over the whole count.
      const joint = extent !== loop.extent ? newCounter(extent) : undefined;
      if (joint) replacements.set(loop, { loops: [joint], index: Index.of(joint) });
      extent = 1;
    });
  }
  return replacements;
}

/**
 * Where an inner loop of a read jumps far and an outer one moves to the next bytes, a short run of the inner loop is
 * done for the whole outer one, while its cache lines are still there.
 */
function blockTransposition(kernel: Kernel): Kernel {
  if (kernel.ordered.length > 0 || reductionsIn(kernel.writes).length > 0) return kernel;
  for (const { source, position } of readsIn(kernel.writes)) {
    const stepBytes = (loop: Counter): number =>
      Math.abs(typicalOf(position.strideOf(loop))) * storedBytes(source.type);
    const far = kernel.loops.findLast(
      (loop) => stepBytes(loop) >= FAR_BYTES && leastOf(loop.extent) > 2 * BLOCK_LENGTH,
    );
    if (!far) continue;
    const near = kernel.loops.findIndex((loop) => stepBytes(loop) > 0 && stepBytes(loop) < FAR_BYTES);
    if (near < 0 || near > kernel.loops.indexOf(far)) continue;
    // The last block of an open loop overlaps the one before. A fixed one may be overwriting what it reads.
    if (isOpen(far.extent) ? readsItsTargets(kernel) : far.extent % BLOCK_LENGTH !== 0) continue;
    const [outer, inner] = [newCounter(ceilDiv(far.extent, BLOCK_LENGTH)), newCounter(BLOCK_LENGTH)];
    const index = Index.of(outer).mul(BLOCK_LENGTH).min(minus(far.extent, BLOCK_LENGTH)).add(Index.of(inner));
    const split = replaceLoops(kernel, new Map([[far, { loops: [inner], index }]]));
    return { ...split, loops: split.loops.toSpliced(near, 0, outer) };
  }
  return kernel;
}

/** A loop along which a read has its neighbours goes next to the last, so that registers can transpose the two. */
function withNearLoopInside(kernel: Kernel): Kernel {
  const { loops, ordered, writes } = kernel;
  if (loops.length < 3 || ordered.length > 0 || reductionsIn(writes).length > 0) return kernel;
  const last = loops[loops.length - 1];
  const far = readsIn(writes).find(({ position }) => Math.abs(typicalOf(position.strideOf(last))) >= BLOCK_LENGTH);
  const near = loops.find((loop) => far?.position.strideOf(loop) === 1 && leastOf(loop.extent) >= BLOCK_LENGTH);
  return near ? { ...kernel, loops: [...loops.filter((loop) => loop !== near && loop !== last), near, last] } : kernel;
}

export function simplifyLoops(original: Kernel): Kernel {
  const isReal = (loop: Counter): boolean => loop.extent !== 1;
  let kernel: Kernel = { ...original, loops: original.loops.filter(isReal), ordered: original.ordered.filter(isReal) };
  for (let splits = 0; splits < MOST_SPLITS; splits++) {
    const split = findSplit(kernel);
    if (!split) break;
    kernel = replaceLoops(kernel, split);
  }
  const joins = findJoins(kernel);
  kernel = withNearLoopInside(blockTransposition(joins.size > 0 ? replaceLoops(kernel, joins) : kernel));
  if (kernel.writes !== original.writes) checkBounds(kernel);
  return kernel;
}
