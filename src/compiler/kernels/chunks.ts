// A float sum's rounding error grows with the number of terms that pass through one accumulator. So a long one is taken
// in chunks, each summed from zero and then added to a total.

import { roundUp } from "../../core/arrays.ts";
import { type Counter, passCount } from "../ir/indexing.ts";
import type { Scalar, VectorBuilder } from "../vector/builder.ts";
import { extentIn, type LoopRange, type LoopShape, passLengthOf, type Scope, stepScopes, writeLoops } from "./scope.ts";

/** Even equal terms, whose errors do not cancel, then stay within 1e-5. Each chunk costs one more addition. */
const CHUNK_TERMS = 512;

/** Whether a sum is taken in chunks, if each accumulator would get this many terms. */
export const needsChunks = (terms: number): boolean => terms > 2 * CHUNK_TERMS;

export interface SumChunk {
  /** Writes the chunk's own loops, as `writeLoops` does. */
  readonly write: (body: (scopes: readonly Scope[]) => void) => void;
  /** They are all zero in the first chunk alone. */
  readonly counters: readonly Scalar[];
}

/**
 * Writes the outer part of nested loops, and has `body` write the rest for each chunk.
 * @param shapeOf Only the loops within a chunk are unrolled. Only the outermost may be limited to a block.
 * @param accumulators How many accumulators or lanes share the terms of a chunk.
 */
export function writeChunks(
  v: VectorBuilder,
  outer: readonly Scope[],
  loops: readonly Counter[],
  shapeOf: (loop: Counter) => LoopShape,
  accumulators: number,
  body: (chunk: SumChunk) => void,
): void {
  const terms = CHUNK_TERMS * accumulators;
  const termsFrom = (at: number): number => passCount(loops.slice(at));
  const cutAt = loops.findLastIndex((_, at) => at === 0 || termsFrom(at) > terms);
  const cut = loops[cutAt];
  const evenSteps = cut.extent / Math.ceil(termsFrom(cutAt) / terms);
  const steps = roundUp(evenSteps, passLengthOf(v, shapeOf(cut)));

  const writeFrom = (at: number, scopes: readonly Scope[], counters: readonly Scalar[]): void => {
    const loop = loops[at];
    const { start, end } = shapeOf(loop).block ?? { start: 0, end: extentIn(v, loop) };
    if (at < cutAt) {
      v.loop(start, end, 1, (scalar) =>
        writeFrom(at + 1, stepScopes(v, scopes, loop, { scalar }), [...counters, scalar]),
      );
      return;
    }
    v.loop(start, end, steps, (first) => {
      const block: LoopRange = { start: first, end: v.scalar("min", v.scalar("add", first, steps), end) };
      const shapeInChunk = (one: Counter): LoopShape => (one === cut ? { ...shapeOf(one), block } : shapeOf(one));
      body({
        write: (inner) => writeLoops(v, scopes, loops.slice(cutAt), shapeInChunk, inner),
        counters: [...counters, first],
      });
    });
  };
  writeFrom(0, outer, []);
}
