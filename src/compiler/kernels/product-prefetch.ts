// Asks early for memory that a product is about to need. A tile walks several short runs at once, which the processor's
// own prefetcher takes too long to notice. Each kind was chosen on the benchmark's models, and none changes a result.

import { range } from "../../core/arrays.ts";
import { type Read, storedBytes } from "../ir/expr.ts";
import { type Counter, Index } from "../ir/indexing.ts";
import { countersOf, dataOf, evenStride } from "../ir/walk.ts";
import { type Product, readsIn, type Write } from "../schedule/kernel.ts";
import type { Scalar } from "../vector/builder.ts";
import type { Emitter } from "./emitter.ts";
import type { Scope } from "./scope.ts";

export const CACHE_LINE_BYTES = 64;
/** With more rows than this, the right operand is used often enough to hide its first reading. */
const MOST_STREAMED_ROWS = 256;
/** Open rows fetch as this few would. Fetching a line twice costs less than missing it. */
const FEW_OPEN_ROWS = 20;
const LEFT_TILES_AHEAD = 2;

type ElementRead = Pick<Read, "source" | "position">;

export class ProductPrefetcher {
  /** Whether the right operand is used so few times that waiting for it to come from memory would show. */
  readonly streamsRight: boolean;
  /** Whether the left operand is large, and the rows of a tile are one run of memory. */
  private readonly streamsLeft: boolean;
  /** What the epilogue reads and writes of large results. */
  private readonly epiloguePlaces: readonly ElementRead[];

  /** @param isWhole Whether a tile sums the whole depth at once. */
  constructor(
    private readonly emitter: Emitter,
    private readonly loops: readonly Counter[],
    private readonly operands: Product,
    epilogue: { readonly writes: readonly Write[]; readonly sums: Read },
    isWhole: boolean,
  ) {
    const [, row, panel, column] = loops;
    const { sum, left, right, tileRows } = operands;
    const isWorthIt = ({ source }: ElementRead): boolean =>
      isWhole && row.extent > tileRows && source.size * storedBytes(source.type) >= emitter.target.level2CacheBytes;

    const isPacked = right.position.strideOf(panel) > column.extent && panel.extent > 1;
    this.streamsRight = isWorthIt(right) && isPacked && row.extent <= MOST_STREAMED_ROWS;

    const [depth] = sum.loops;
    const isOneRun = left.position.strideOf(depth) === 1 && left.position.strideOf(row) === depth.extent;
    this.streamsLeft = isWorthIt(left) && sum.loops.length === 1 && isOneRun;

    const followsTile = ({ position }: ElementRead): boolean =>
      countersOf(position).has(row) &&
      evenStride(position, column) === 1 &&
      [...countersOf(position)].every((counter) => loops.includes(counter)) &&
      dataOf(position).length === 0;
    this.epiloguePlaces = [
      ...epilogue.writes.map(({ target, position }) => ({ source: target, position })),
      ...readsIn(epilogue.writes).filter(({ source }) => source !== epilogue.sums.source),
    ].filter((place) => isWorthIt(place) && followsTile(place));
  }

  /** The tiles of a panel take turns to fetch the next panel. This is the part of each in a pass of `steps` steps. */
  private rightTurns(steps: number): { readonly turns: number; readonly lines: number } {
    const { sum, tileRows } = this.operands;
    const [, row, , column] = this.loops;
    const linesPerPass = Math.ceil((steps * column.extent * storedBytes(sum.type)) / CACHE_LINE_BYTES);
    const rows = row.openExtent ? Math.max(row.openExtent.lowest, FEW_OPEN_ROWS) : row.extent;
    const lines = Math.ceil(linesPerPass / Math.ceil(rows / tileRows));
    return { turns: Math.ceil(linesPerPass / lines), lines };
  }

  /** How far ahead the tile from `firstRow` on fetches the right operand. */
  rightDistance(firstRow: Scalar, steps: number): Scalar | undefined {
    if (!this.streamsRight) return undefined;
    const { v } = this.emitter;
    const { sum, right, tileRows } = this.operands;
    const { turns, lines } = this.rightTurns(steps);
    const [tile, rounds] = [tileRows, tileRows * turns].map((divisor) => v.scalar("div", firstRow, divisor));
    return v.sum(
      [
        [tile, lines * CACHE_LINE_BYTES],
        [rounds, -turns * lines * CACHE_LINE_BYTES],
      ],
      right.position.strideOf(this.loops[2]) * storedBytes(sum.type),
    );
  }

  /** Before a tile is summed. There is a cell for each of its registers. */
  beforeTile(cells: readonly Scope[]): void {
    const { emitter } = this;
    for (const { source, position } of this.epiloguePlaces) {
      const startingLines = cells.filter(({ offset }) => (offset * storedBytes(source.type)) % CACHE_LINE_BYTES === 0);
      for (const cell of startingLines) emitter.v.prefetch(emitter.pointer(source, position, cell));
    }
  }

  /** In a pass of `steps` steps of the depth. `scope` is that of its first step, in the tile's first cell. */
  inPass(scope: Scope, steps: number, tileDepth: number, rightDistance: Scalar | undefined): void {
    const { emitter } = this;
    const { sum, left, right, tileRows } = this.operands;
    const lineLength = CACHE_LINE_BYTES / storedBytes(sum.type);
    for (const line of range(0, rightDistance ? this.rightTurns(steps).lines : 0)) {
      const position = right.position.add(line * lineLength);
      emitter.v.prefetch(emitter.pointer(right.source, position, scope, tileDepth), rightDistance);
    }
    if (!this.streamsLeft) return;

    // Going `tileRows` times as fast as the sum, this covers all rows of the later tile.
    const [depth] = sum.loops;
    const later = left.position.add(Index.of(depth).mul(tileRows - 1)).add(LEFT_TILES_AHEAD * tileRows * depth.extent);
    for (const line of range(0, Math.ceil((steps * tileRows) / lineLength))) {
      emitter.v.prefetch(emitter.pointer(left.source, later.add(line * lineLength), scope, tileDepth));
    }
  }
}
