// Computes a result a block at a time. What lies between the inputs and the result is then only as large as one block needs,
// and stays in the cache. The blocks share their kernels, which read the block's number from memory.

import { product } from "../../core/arrays.ts";
import type { Shape } from "../../core/shape.ts";
import { ceilDiv, isOpen, leastOf, minus } from "../../core/size.ts";
import { numberConstant, read } from "./build.ts";
import { currentCompilation } from "./compilation.ts";
import { Index, unflattenIndex } from "./indexing.ts";
import { toIndex } from "./map.ts";
import { add } from "./math.ts";
import { type Assembly, newResult, type Pass, type Repetition } from "./primitive.ts";

/** What one block may hold between its kernels. Less would leave many threads too little to share. */
export const BLOCK_BYTES = 2 ** 21;

/** Whether the back end is a processor that generated code runs on. */
export function hasCaches(): boolean {
  const { vectors, tilesItself } = currentCompilation().capabilities;
  return vectors !== undefined && !tilesItself;
}

/** A length for the blocks along an axis, of at most about `most`, with which the last one overlaps little. */
export function evenLength(extent: number, most: number): number {
  const longest = Math.max(Math.floor(most), 1);
  return isOpen(extent) ? Math.min(longest, leastOf(extent)) : Math.ceil(extent / Math.ceil(extent / longest));
}

export interface Blocks {
  readonly repetition: Repetition;
  /** Where the current block begins along each axis. The last block of an axis overlaps the one before. */
  readonly starts: readonly Index[];
}

/** @param lengths None is above its extent. */
export function cutIntoBlocks(extents: Shape, lengths: Shape): Blocks {
  const counts = extents.map((extent, axis) => (lengths[axis] === extent ? 1 : ceilDiv(extent, lengths[axis])));
  const passes: Pass[] = [];
  const cursor: Assembly = { kind: "assemble", ...newResult("int32", 1), passes };
  const position = Index.of(0);
  for (const value of [numberConstant(-1, "int32"), add(read(cursor, position), 1)]) {
    passes.push({ loops: [], ordered: [], stores: [{ position, value }] });
  }
  const count = product(counts);
  const block = unflattenIndex(toIndex(read(cursor, position), count), counts);
  const starts = block.map((number, axis) => number.mul(lengths[axis]).min(minus(extents[axis], lengths[axis])));
  return { repetition: { cursor, count }, starts };
}
