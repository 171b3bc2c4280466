// Lays arrays that live equally long side by side.

import { roundUp } from "./arrays.ts";

/** Each array starts on a cache line. */
export const ALIGNMENT = 64;
/** A larger one would not be recycled. */
const MOST_BLOCK_BYTES = 128 * 2 ** 20;

export interface BlockPlan {
  bytes: number;
  /** By the position of each of its arrays in the list. */
  readonly offsets: Map<number, number>;
}

/** The arrays keep their order. One that is too large to share a block has one of its own. */
export function planBlocks(byteLengths: readonly number[]): BlockPlan[] {
  const blocks: BlockPlan[] = [];
  for (const [at, byteLength] of byteLengths.entries()) {
    let block = blocks.at(-1);
    if (!block || block.bytes + byteLength > MOST_BLOCK_BYTES) {
      block = { bytes: 0, offsets: new Map() };
      blocks.push(block);
    }
    const offset = roundUp(block.bytes, ALIGNMENT);
    block.offsets.set(at, offset);
    block.bytes = offset + byteLength;
  }
  return blocks;
}
