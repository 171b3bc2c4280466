// Gives each intermediate result a place in one arena, and finds outputs that may overwrite an input.

import { getOrCreate, roundUp } from "../../core/arrays.ts";
import { ALIGNMENT } from "../../core/blocks.ts";
import { storedBytes } from "../ir/expr.ts";
import { passCount } from "../ir/indexing.ts";
import { ownerOf, type Primitive } from "../ir/primitive.ts";
import { type Kernel, readsIn, sourcesOf, targetsOf, usedBy } from "./kernel.ts";

export const bytesOf = (primitive: Primitive): number => primitive.size * storedBytes(primitive.type);

export interface ArenaPlan {
  readonly bytes: number;
  readonly offsets: ReadonlyMap<Primitive, number>;
}

/** The free ranges of an arena in rising order. The last has no end. */
class FreeRanges {
  private readonly ranges = [{ start: 0, end: Number.POSITIVE_INFINITY }];

  take(bytes: number): number {
    const fitting = this.ranges.filter(({ start, end }) => end - start >= bytes);
    const tightest = fitting.reduce((best, range) => (range.end - range.start < best.end - best.start ? range : best));
    tightest.start += bytes;
    if (tightest.start === tightest.end) this.ranges.splice(this.ranges.indexOf(tightest), 1);
    return tightest.start - bytes;
  }

  give(start: number, bytes: number): void {
    const at = this.ranges.findIndex((range) => range.start > start);
    const [before, after] = [this.ranges[at - 1], this.ranges[at]];
    const joinsBefore = before?.end === start;
    const joinsAfter = after.start === start + bytes;
    const merged = { start: joinsBefore ? before.start : start, end: joinsAfter ? after.end : start + bytes };
    this.ranges.splice(at - Number(joinsBefore), Number(joinsBefore) + Number(joinsAfter), merged);
  }
}

/** Results that `isTemporary` picks share the arena, each from its first write to its last use. */
export function planArena(kernels: readonly Kernel[], isTemporary: (primitive: Primitive) => boolean): ArenaPlan {
  const used = kernels.map((kernel) => usedBy(kernel).filter(isTemporary));
  const lastUse = new Map(used.flatMap((primitives, at) => primitives.map((primitive) => [primitive, at] as const)));
  const paddedBytes = (primitive: Primitive): number => roundUp(bytesOf(primitive), ALIGNMENT);
  const free = new FreeRanges();
  const offsets = new Map<Primitive, number>();
  let bytes = 0;
  used.forEach((primitives, at) => {
    const placed = primitives.map((primitive) =>
      getOrCreate(offsets, primitive, () => free.take(paddedBytes(primitive))),
    );
    primitives.forEach((primitive, which) => {
      bytes = Math.max(bytes, placed[which] + paddedBytes(primitive));
      if (lastUse.get(primitive) === at) free.give(placed[which], paddedBytes(primitive));
    });
  });
  return { bytes, offsets };
}

/** Answers, for kernels that run in order, whether an output can take the memory of an input. */
export class OverwriteAnalysis {
  private readonly lastReader = new Map<Primitive, number>();
  private readonly firstWriter = new Map<Primitive, number>();

  constructor(private readonly kernels: readonly Kernel[]) {
    kernels.forEach((kernel, at) => {
      for (const source of sourcesOf(kernel)) this.lastReader.set(source, at);
      for (const target of targetsOf(kernel)) getOrCreate(this.firstWriter, target, () => at);
    });
  }

  /**
   * The kernel that first writes the output, if it may do so over the input.
   * @param earliest No kernel before this one may change the input.
   */
  overwriter(output: Primitive, input: Primitive, earliest: number): Kernel | undefined {
    const at = this.firstWriter.get(output);
    if (at === undefined || at < earliest || (this.lastReader.get(input) ?? at) > at) return undefined;
    if (output.type !== input.type || output.size !== input.size || output.type === "object") return undefined;
    const kernel = this.kernels[at];
    const write = kernel.writes.find(({ target }) => target === output);
    const reads = readsIn(kernel.writes).filter(({ source }) => ownerOf(source) === input);
    const inStep = reads.every(({ source, position }) => source === input && position.key === write?.position.key);
    // The last tile of a product may compute some rows a second time.
    const repeatsRows = kernel.product !== undefined && kernel.loops[1].extent % kernel.product.tileRows !== 0;
    return inStep && !repeatsRows && passCount(kernel.loops) === output.size ? kernel : undefined;
  }
}
