// Generates matrix products and convolutions.
//
// A tile of the launch is a block of rows by a block of panels, whose right operand stays in the level-2 cache. For a
// few rows at a time it sums each panel in registers. A short epilogue is applied there and then. For a long one, whose
// code would be too large to repeat for each register, the sums go to a strip of scratch memory that a loop then reads.
// A long sum is taken in parts, whose total is kept in the strip. They depend on shapes and caches, not on threads.

import { product, range, roundUp } from "../../core/arrays.ts";
import { MAX_ELEMENTS } from "../../core/shape.ts";
import { read } from "../ir/build.ts";
import { is64Bit, type Read, storedBytes } from "../ir/expr.ts";
import { type Counter, extentsOf, flattenIndex, Index, passCount } from "../ir/indexing.ts";
import { newResult, type Primitive } from "../ir/primitive.ts";
import { evenStride, readersOf } from "../ir/walk.ts";
import { type Kernel, type Product, rootsOf } from "../schedule/kernel.ts";
import type { ParsedKernel } from "../schedule/parse.ts";
import { panelsAtOnce } from "../schedule/product-plan.ts";
import { type Accumulator, type Scalar, type ScaledScalar, type Vector, VectorBuilder } from "../vector/builder.ts";
import type { Target } from "../vector/target.ts";
import { needsChunks, type SumChunk, writeChunks } from "./chunks.ts";
import { Emitter, elementOf } from "./emitter.ts";
import { expandWrites } from "./expand-kernel.ts";
import {
  blockLengthOf,
  estimateNanoseconds,
  evenBlock,
  type GeneratedKernel,
  NANOSECONDS_PER_INSTRUCTION,
  wantedTiles,
} from "./generated.ts";
import { CACHE_LINE_BYTES, ProductPrefetcher } from "./product-prefetch.ts";
import {
  blockOf,
  extentIn,
  type LoopRange,
  type LoopShape,
  mostPassesOf,
  Scope,
  stepScopes,
  writeLoop,
  writeLoops,
} from "./scope.ts";
import { blocksOfTile, ceilQuotient, type LoopCut, launchRuleOf, longestBlockOf } from "./tiles.ts";

const DEPTH_UNROLL = 4;
/** An inner loop this short is unrolled whole, since leaving it costs as much as several of its steps. */
const LONGEST_UNROLLED_DEPTH = 14;
/** The most instructions, over all the registers of a tile, for an epilogue to be applied in registers. */
const MOST_DIRECT_EPILOGUE = 170;
const MOST_STRIP_BYTES = 12 * 1024;
const MOST_PARTIAL_SUM_BYTES = 96 * 1024;
const ENOUGH_JOINED_ROWS = 144;

interface Blocking {
  /** Steps of the outermost loop of the sum. */
  readonly depth: number;
  readonly rows: LoopCut;
  readonly panels: number;
  /** Whether neighbouring tiles, which one thread is likely to take, have the same rows. */
  readonly sharesOutRows: boolean;
}

/** How many steps of the outermost loop of the sum are done for a block of rows before the next are begun. */
function chooseDepthBlock(loops: readonly Counter[], { sum, left, tileRows }: Product, target: Target): number {
  const [, rows, panels, width] = extentsOf(loops);
  const bytes = storedBytes(sum.type);
  const inner = extentsOf(sum.loops.slice(1));
  let mostTerms = rows > tileRows ? target.level2CacheBytes / 2 / (width * bytes) : Number.POSITIVE_INFINITY;
  // Read across memory, the left operand takes a cache line for each term. Those lines must last through all panels,
  // and they fall into only some of the cache's sets.
  const leftStride = evenStride(left.position, sum.loops[inner.length]) ?? Number.POSITIVE_INFINITY;
  const isLeftStrided = Math.abs(leftStride) * bytes >= CACHE_LINE_BYTES;
  if (isLeftStrided && panels > 1) mostTerms = Math.min(mostTerms, target.level1CacheBytes / 4 / CACHE_LINE_BYTES);
  const mostSteps = Math.floor(mostTerms / product(inner));
  const longest = mostPassesOf(sum.loops.slice(0, 1));
  if (longest <= mostSteps) return longest;
  // An open depth is cut as its longest would be.
  return evenBlock(longest, mostSteps, inner.length > 0 ? 1 : DEPTH_UNROLL);
}

/**
 * The kernels before and after a product share their rows out among the threads. If it does the same, what they pass on stays in
 * one core's cache, but every thread reads all of the right operand.
 */
function isBetterByRows(loops: readonly Counter[], { sum, left }: Product): boolean {
  const [batches, rows, panels, width] = extentsOf(loops);
  const [depth, columns] = [passCount(sum.loops), panels * width];
  const areRowsOutermost =
    batches === 1 || left.position.strideOf(loops[1]) > (evenStride(left.position, loops[0]) ?? 0);
  return areRowsOutermost && depth * columns < rows * (depth + columns);
}

function chooseBlocking(
  loops: readonly Counter[],
  operands: Product,
  target: Target,
  [tiles, threads]: readonly number[],
  tilePanels: number,
): Blocking {
  const { sum, tileRows } = operands;
  const [batches, rows, panels, width] = extentsOf(loops);
  const panelRowBytes = width * storedBytes(sum.type);
  // A single tile of rows reads each panel once, so nothing has to stay in the cache.
  const cacheBytes = rows > tileRows ? target.level2CacheBytes / 2 : Number.POSITIVE_INFINITY;
  const outerDepth = mostPassesOf(sum.loops.slice(0, 1));
  const stepBytes = passCount(sum.loops.slice(1)) * panelRowBytes;
  const depth = chooseDepthBlock(loops, operands, target);

  const mostPanels = Math.min(
    cacheBytes / (Math.min(depth, sum.loops[0].extent) * stepBytes),
    MOST_STRIP_BYTES / (tileRows * panelRowBytes),
  );
  let blockPanels = evenBlock(mostPassesOf([loops[2]]), Math.floor(mostPanels), tilePanels);
  const tilesPerBatch = Math.ceil(tiles / batches);
  const sharesOutRows = tiles > 1 && rows >= 4 * tileRows && isBetterByRows(loops, operands);
  // Each block of rows reads the right operand again, and each block of panels the left. So cut the longer side.
  if (panels * width > rows && !sharesOutRows)
    blockPanels = Math.min(blockPanels, evenBlock(panels, Math.floor(panels / tilesPerBatch), tilePanels));
  // With the depth in blocks, each tile fetches the right operand afresh, and keeps partial sums.
  const inBlocks = {
    most: Math.floor(MOST_PARTIAL_SUM_BYTES / (blockPanels * panelRowBytes)),
    joinedLength: ENOUGH_JOINED_ROWS,
  };
  const limits = { unit: tileRows, most: MAX_ELEMENTS, ...(depth < outerDepth && inBlocks) };
  const length = blockLengthOf(limits, rows, tiles, batches * Math.ceil(panels / blockPanels));
  const shares = sharesOutRows ? roundUp(Math.ceil(rows / length), threads) : 1;
  const even = sharesOutRows ? Math.min(length, roundUp(rows / shares, tileRows)) : length;
  return { depth, rows: { loop: loops[1], length: even, limits }, panels: blockPanels, sharesOutRows };
}

export class ProductWriter {
  private readonly loops: readonly Counter[];
  private readonly argumentCount: number;
  private readonly v: VectorBuilder;
  private readonly emitter: Emitter;
  private readonly blocking: Blocking;
  /** How many panels are summed at once. */
  private readonly tilePanels: number;
  /** Stands for the finished sums in the epilogue. */
  private readonly stripRead: Read;
  private readonly stripRowBytes: number;
  private readonly epilogue: Kernel["writes"];
  /** Whether the depth is one block. */
  private readonly isWhole: boolean;
  /** Whether the sums of a block of the depth are long enough to be taken in chunks. */
  private readonly isChunked: boolean;
  /** Whether the epilogue follows each tile. */
  private readonly isDirect: boolean;
  private readonly prefetcher: ProductPrefetcher;
  private readonly nanoseconds: number;

  constructor(
    { kernel: { loops, writes }, buffers, argumentCount }: ParsedKernel,
    private readonly operands: Product,
    target: Target,
    threads: number,
  ) {
    this.loops = loops;
    this.argumentCount = argumentCount;
    const { sum } = operands;
    const [, row, panel, column] = loops;
    const terms = passCount([...loops.slice(0, 3), ...sum.loops]);
    const vectors = Math.ceil((column.extent * storedBytes(sum.type)) / target.vectorBytes);
    // With few rows, the time goes to reading the right operand.
    const summing = terms * vectors * NANOSECONDS_PER_INSTRUCTION * (1 + 4 / row.extent);
    this.tilePanels = panelsAtOnce(operands.tileRows, vectors, panel.extent, target);
    this.blocking = chooseBlocking(loops, operands, target, [wantedTiles(summing, threads), threads], this.tilePanels);

    const stripWidth = this.blocking.panels * column.extent;
    this.stripRowBytes = stripWidth * storedBytes(sum.type);
    const stripShape = [row.extent, this.blocking.panels, column.extent];
    const position = flattenIndex([row, panel, column].map(Index.of), stripShape);
    const strip: Primitive = { kind: "input", ...newResult(sum.type, position.highest + 1) };
    this.stripRead = read(strip, position) as Read;
    const expanded = expandWrites(writes, target, new Map([[sum, this.stripRead]]));
    this.epilogue = expanded.writes;
    this.v = new VectorBuilder(expanded.lanes);
    const epilogue = readersOf([strip], rootsOf(this.epilogue));
    this.emitter = new Emitter(this.v, target, buffers, epilogue);
    const isWhole = this.blocking.depth > sum.loops[0].highest;
    this.isWhole = isWhole;
    const finish = { writes: this.epilogue, sums: this.stripRead };
    this.prefetcher = new ProductPrefetcher(this.emitter, loops, operands, finish, isWhole);
    this.isChunked = needsChunks(this.blocking.depth * mostPassesOf(sum.loops.slice(1)));
    this.isDirect = isWhole && epilogue.size * operands.tileRows * this.tilePanels * vectors <= MOST_DIRECT_EPILOGUE;
    this.nanoseconds = summing + estimateNanoseconds(rootsOf(this.epilogue), loops, expanded.lanes);
  }

  private get usesStrip(): boolean {
    return this.isChunked || !this.isDirect;
  }

  write(): GeneratedKernel {
    const { v, blocking, tilePanels, nanoseconds } = this;
    const { sum, tileRows } = this.operands;
    const [batch, row, panel] = this.loops;
    const ofRight = [
      { loop: batch, length: 1 },
      { loop: panel, length: blocking.panels },
    ];
    const cuts = blocking.sharesOutRows ? [blocking.rows, ...ofRight] : [...ofRight, blocking.rows];
    const blocks = blocksOfTile(v, cuts, this.argumentCount);
    const [batches, allPanels, rows] = [...ofRight, blocking.rows].map((cut) => blocks[cuts.indexOf(cut)]);
    const inBatch = stepScopes(v, [new Scope(0)], batch, { scalar: batches.start });
    const [rowCount, panelCount, depth] = [row, panel, sum.loops[0]].map((loop) => extentIn(v, loop));
    const lastTop = typeof rowCount === "number" ? rowCount - tileRows : v.scalar("sub", rowCount, tileRows);

    const overRows = (panels: LoopRange, depthBlock?: Scalar): void =>
      v.loop(rows.start, rows.end, tileRows, (firstRow) => {
        // The last rows are summed together with some that are already done.
        const top =
          typeof lastTop === "number" && lastTop % tileRows === 0 ? firstRow : v.scalar("min", firstRow, lastTop);
        if (top === firstRow) this.emitter.multiples.set(top, tileRows);
        if (this.usesStrip) this.placeStrip(depthBlock && v.scalar("sub", firstRow, rows.start), top, panels.start);
        const ahead = this.prefetcher.rightDistance(firstRow, DEPTH_UNROLL);
        const inRows = stepScopes(v, inBatch, row, { scalar: top }, tileRows);
        writeLoop(v, inRows, panel, { block: panels, unroll: tilePanels }, (scopes) =>
          this.writeSums(scopes, depthBlock, ahead),
        );
        if (this.isDirect) return;

        const rowsEnd = v.scalar("min", v.scalar("add", firstRow, tileRows), rowCount);
        // In all but the last block of the depth, the range is empty.
        const hasMore = depthBlock && v.scalar("less", blockOf(v, depthBlock, blocking.depth, depth).end, depth);
        const end = hasMore ? v.scalar("mul", rowsEnd, v.scalar("add", hasMore, 1)) : rowsEnd;
        this.writeEpilogue(inBatch, { start: firstRow, end }, panels);
      });
    if (!this.isWhole) {
      const blocks =
        typeof depth === "number" ? Math.ceil(depth / blocking.depth) : ceilQuotient(v, depth, blocking.depth);
      v.loop(0, blocks, 1, (depthBlock) => overRows(allPanels, depthBlock));
    } else if (this.prefetcher.streamsRight || row.extent === tileRows) {
      const groups = {
        start: v.scalar("div", allPanels.start, tilePanels),
        end: ceilQuotient(v, allPanels.end, tilePanels),
      };
      this.toAndFro(groups, (group) => overRows(blockOf(v, group, tilePanels, panelCount)));
    } else overRows(allPanels);
    return { code: v.finish(), rule: launchRuleOf(cuts, nanoseconds, [...this.loops, ...sum.loops]) };
  }

  /**
   * A matrix that is multiplied by one vector after another may be a little larger than the cache. Each call therefore
   * goes through the panels in the other direction than the last, and starts with those that are still there.
   */
  private toAndFro({ start, end }: LoopRange, writePanels: (group: Scalar) => void): void {
    const { v } = this;
    const direction = v.volatile(v.pointer(v.scratch(4)));
    const one = v.constant([1]);
    // Prefetching looks ahead, so a streamed operand is always read forwards.
    const isReversed = this.prefetcher.streamsRight
      ? undefined
      : v.apply("i32.and", v.apply("i32.xor", v.broadcast("b32", direction), one), one);
    if (isReversed) v.store("b32", direction, isReversed, 1);
    const toMirror = (step: Scalar): Scalar =>
      v.sum(
        [
          [start, 1],
          [end, 1],
          [step, -2],
        ],
        -1,
      );
    v.loop(start, end, 1, (step) => {
      writePanels(isReversed ? v.scalar("add", step, v.scalar("mul", toMirror(step), v.firstLane(isReversed))) : step);
    });
  }

  /**
   * Lays the strip over scratch memory, from row `top` and the first panel on.
   * @param rowInBlock Given if partial sums are kept for a whole block of rows.
   */
  private placeStrip(rowInBlock: Scalar | undefined, top: Scalar, firstPanel: Scalar): void {
    const { v, stripRowBytes, blocking } = this;
    const scratch = v.scratch((rowInBlock ? longestBlockOf(blocking.rows) : this.operands.tileRows) * stripRowBytes);
    const terms: ScaledScalar[] = [
      [scratch, 1],
      [top, -stripRowBytes],
      [firstPanel, -stripRowBytes / blocking.panels],
    ];
    if (rowInBlock) terms.push([rowInBlock, stripRowBytes]);
    this.emitter.locate(this.stripRead.source, v.sum(terms));
  }

  /** Sums one tile. There is a scope for each of its panels in each of its rows. */
  private writeSums(rowScopes: readonly Scope[], depthBlock: Scalar | undefined, ahead: Scalar | undefined): void {
    const { v } = this;
    const { sum } = this.operands;
    const column = this.loops[3];
    const cells = stepScopes(v, rowScopes, column, {}, column.extent, true);
    const [outermost] = sum.loops;
    const innermost = sum.loops[sum.loops.length - 1];
    const shapeOf = (loop: Counter): LoopShape => {
      const block =
        depthBlock && loop === outermost ? blockOf(v, depthBlock, this.blocking.depth, extentIn(v, loop)) : undefined;
      if (loop !== innermost) return { block };
      const divisor = [DEPTH_UNROLL, 3, 2].find((unroll) => loop.extent % unroll === 0) ?? 1;
      if (block || loop.openExtent) return { block, unroll: DEPTH_UNROLL };
      return { unroll: sum.loops.length > 1 && loop.extent <= LONGEST_UNROLLED_DEPTH ? loop.extent : divisor };
    };
    this.prefetcher.beforeTile(cells);
    if (this.isChunked) writeChunks(v, cells, sum.loops, shapeOf, 1, (chunk) => this.writeChunk(cells, chunk, ahead));
    else {
      const write: SumChunk["write"] = (body) => writeLoops(v, cells, sum.loops, shapeOf, body);
      this.writeChunk(cells, { write, counters: depthBlock ? [depthBlock] : [] }, ahead);
    }
    if (this.isDirect) this.emitter.store(this.epilogue, cells);
  }

  /** Sums a part of the depth in registers, one for each cell, and adds it to the parts before it. */
  private writeChunk(cells: readonly Scope[], { write, counters }: SumChunk, ahead: Scalar | undefined): void {
    const { v, emitter, stripRead } = this;
    const sums = cells.map(() => v.accumulator(v.constant([0])));
    write((scopes) => {
      const steps = scopes.length / cells.length;
      this.prefetcher.inPass(scopes[0], steps, cells[0].depth, ahead);
      for (const step of range(0, steps)) {
        const inStep = cells.map((_, cell) => scopes[cell * steps + step]);
        this.writeStep(sums, inStep, cells[0].depth);
      }
    });

    const element = elementOf(stripRead.type);
    const progress = counters.map((counter): ScaledScalar => [counter, 1]);
    const followsOthers = progress.length > 0 && v.splat(v.scalar("less", v.integer(0), v.sum(progress)));
    cells.forEach((cell, at) => {
      const part = v.settle(sums[at]);
      if (!this.usesStrip) {
        cell.values.set(stripRead, part);
        return;
      }
      const total = v.volatile(emitter.vectorPointer(stripRead.source, stripRead.position, cell));
      const before = followsOthers && v.apply("i32.and", followsOthers, v.load(element, total, cell.lanes?.count));
      const after = before ? v.apply(is64Bit(stripRead.type) ? "f64.add" : "f32.add", before, part) : part;
      v.store(element, total, after, cell.lanes?.count);
    });
  }

  /** Adds one term to each sum. Sums and scopes are listed row by row. */
  private writeStep(sums: readonly Accumulator[], scopes: readonly Scope[], tileDepth: number): void {
    const { v, emitter } = this;
    const { sum, left, right, tileRows: rows } = this.operands;
    const element = elementOf(sum.type);
    const fma = is64Bit(sum.type) ? "f64.fma" : "f32.fma";
    const vectors = sums.length / rows;
    const loadRight = (vector: number): Vector => {
      const pointer = emitter.vectorPointer(right.source, right.position, scopes[vector], tileDepth);
      return v.load(element, v.volatile(pointer), scopes[vector].lanes?.count);
    };
    const shared = rows > 1 ? range(0, vectors).map(loadRight) : [];
    for (const row of range(0, rows)) {
      const pointer = emitter.pointer(left.source, left.position, scopes[row * vectors], tileDepth);
      const factor = v.broadcast(element, v.volatile(pointer));
      for (const vector of range(0, vectors)) {
        const accumulator = sums[row * vectors + vector];
        v.update(accumulator, fma, factor, shared[vector] ?? loadRight(vector), accumulator);
      }
    }
  }

  private writeEpilogue(outer: readonly Scope[], rows: LoopRange, panels: LoopRange): void {
    const [, row, panel, column] = this.loops;
    const shapes = new Map<Counter, LoopShape>([
      [row, { block: rows }],
      [panel, { block: panels }],
      [column, { vectorised: true, unroll: 4 }],
    ]);
    const shapeOf = (loop: Counter): LoopShape => shapes.get(loop) ?? {};
    writeLoops(this.v, outer, [row, panel, column], shapeOf, (scopes) => this.emitter.store(this.epilogue, scopes));
  }
}
