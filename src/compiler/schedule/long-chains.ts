// Finds a product whose left operand is made, row by row, from another product, and is far larger than either's other arrays.
// That is attention over a long sequence. Done a block of rows at a time, its memory is linear in the length.

import { getOrCreate } from "../../core/arrays.ts";
import { exactQuotient, scaled, typicalOf } from "../../core/size.ts";
import { BLOCK_BYTES, cutIntoBlocks, evenLength, hasCaches } from "../ir/blocks.ts";
import { read } from "../ir/build.ts";
import { type Expr, type Read, storedBytes } from "../ir/expr.ts";
import {
  type Counter,
  extentsOf,
  flattenIndex,
  Index,
  newCounter,
  passCount,
  positionOfLoops,
} from "../ir/indexing.ts";
import { type Assembly, bytesOf, type Contraction, type Mapping, newResult, type Primitive } from "../ir/primitive.ts";
import { bind, bindToPass, countersOf, dataOf, Rewriter, subexpressions } from "../ir/walk.ts";

/** Each block fetches the right operands again, which this many rows repay. */
const FEWEST_BLOCK_ROWS = 128;
/** How many times as wide as the result the left operand is. */
const LEAST_WIDENING = 8;
const MOST_MASK_NODES = 48;

/** One block of the rows of each primitive in a chain. */
class RowBlocks {
  readonly made: Primitive[] = [];
  /** Whether a member of the chain is read in some other way than by rows. */
  isBroken = false;
  private nodesLeft = MOST_MASK_NODES;
  private readonly blocks = new Map<Primitive, Primitive>();

  constructor(
    private readonly chain: ReadonlySet<Primitive>,
    private readonly rowCount: number,
    private readonly firstRow: Index,
    private readonly blockRows: number,
    private readonly maskSize: number,
  ) {}

  /** An expression that is computed for this row of the block, with its reads of the chain turned to their blocks. */
  rewrite(expr: Expr, counters: ReadonlyMap<Counter, Index>, row: Counter): Expr {
    const readBlock = ({ source }: Read, position: Index): Expr | undefined => {
      if (!this.chain.has(source)) {
        if (!this.takesIn(source)) return undefined;
        return new Rewriter({ counters: bindToPass(source.loops, position), read: readBlock }).expr(source.body);
      }
      const width = exactQuotient(source.size, this.rowCount);
      if (width && position.div(width).key === this.firstRow.add(Index.of(row)).key) {
        const block = getOrCreate(this.blocks, source, () => this.blockOf(source as Mapping | Contraction, width));
        return read(block, Index.of(row).mul(width).add(position.mod(width)));
      }
      // One as long as the rows may be a number for each column.
      this.isBroken ||= width !== 1;
      return undefined;
    };
    return new Rewriter({ counters, read: readBlock }).expr(expr);
  }

  /** A mask is as large as one head's scores, and would be stored because all heads share it. It is cheaper to compute again. */
  private takesIn(source: Primitive): source is Mapping {
    if (source.kind !== "map" || source.stored || typicalOf(source.size) < this.maskSize) return false;
    const exprs = subexpressions([source.body]);
    const isCheap = (expr: Expr): boolean =>
      expr.kind !== "reduce" && (expr.kind !== "read" || dataOf(expr.position).length === 0);
    if (exprs.length > this.nodesLeft || !exprs.every(isCheap)) return false;
    this.nodesLeft -= exprs.length;
    return true;
  }

  private blockOf(whole: Mapping | Contraction, width: number): Primitive {
    const loops = [newCounter(this.blockRows), newCounter(width)];
    const [row, column] = loops;
    const counters = bindToPass(whole.loops, this.firstRow.add(Index.of(row)).mul(width).add(Index.of(column)));
    const parts =
      whole.kind === "map"
        ? { body: this.rewrite(whole.body, counters, row) }
        : { left: this.rewrite(whole.left, counters, row), right: this.rewrite(whole.right, counters, row) };
    if (parts.left) this.isBroken ||= !isProduct(parts.left, parts.right, row, column);
    const block = {
      ...whole,
      ...parts,
      ...newResult(whole.type, scaled(this.blockRows, width)),
      origin: whole.origin,
      loops,
    } as Primitive;
    this.made.push(block);
    return block;
  }
}

const isProduct = (left: Expr, right: Expr, row: Counter, column: Counter): boolean =>
  left.kind === "read" && right.kind === "read" && !countersOf(left).has(column) && !countersOf(right).has(row);

type Sources = ReadonlyMap<Primitive, readonly Primitive[]>;

/** What only the last product needs, back to an earlier one as large as its left operand. It is empty if there is none. */
function chainOf(
  last: Contraction,
  rows: number,
  sources: Sources,
  readers: Sources,
  outputs: ReadonlySet<Primitive>,
): Set<Primitive> {
  const { size } = last.left.source;
  const chain = new Set<Primitive>();
  const isInside = (reader: Primitive): boolean => reader === last || chain.has(reader);
  const candidates = [last.left.source];
  for (const candidate of candidates) {
    const isComputed = candidate.kind === "map" || (candidate.kind === "contract" && candidate.size === size);
    if (!isComputed || chain.has(candidate) || outputs.has(candidate)) continue;
    if ((candidate.size !== size && candidate.size !== rows) || !readers.get(candidate)?.every(isInside)) continue;
    chain.add(candidate);
    if (candidate.kind === "map") candidates.push(...(sources.get(candidate) ?? []));
  }
  return [...chain].some(({ kind }) => kind === "contract") ? chain : new Set();
}

/** The loop over the rows that meet one right operand, if the left one is long enough along it and along the depth. */
function longRowLoop({ loops, depth, left, right, type }: Contraction): Counter | undefined {
  const [terms, columns] = [passCount(depth), loops[loops.length - 1]];
  if (
    typicalOf(bytesOf(left.source)) < 4 * BLOCK_BYTES ||
    typicalOf(terms) < LEAST_WIDENING * typicalOf(columns.extent)
  )
    return undefined;
  const rows = loops.find((loop) => left.position.strideOf(loop) === terms && !countersOf(right).has(loop));
  return rows && typicalOf(rows.extent) * typicalOf(terms) * storedBytes(type) >= BLOCK_BYTES / 2 ? rows : undefined;
}

/** Turns the product into an assembly of blocks. Its readers keep their references, so it is changed where it stands. */
function cutChain(last: Contraction, rowLoop: Counter, rows: number, chain: ReadonlySet<Primitive>): boolean {
  const [outer, columns, terms] = [last.loops.slice(0, -1), last.loops[last.loops.length - 1], passCount(last.depth)];
  const fitting = BLOCK_BYTES / (typicalOf(terms) * storedBytes(last.type));
  const blockRows = evenLength(rowLoop.extent, Math.max(fitting, FEWEST_BLOCK_ROWS));
  const { repetition, starts } = cutIntoBlocks(
    extentsOf(outer),
    outer.map((loop) => (loop === rowLoop ? blockRows : 1)),
  );
  const placeOf = ([row, column]: readonly Counter[]): Index[] => [
    ...starts.map((start, at) => (outer[at] === rowLoop ? start.add(Index.of(row)) : start)),
    Index.of(column),
  ];
  const newLoops = (): Counter[] => [newCounter(blockRows), newCounter(columns.extent)];

  const firstRow = new Rewriter({ counters: bind(outer, starts) }).index(last.left.position).div(terms);
  const blocks = new RowBlocks(chain, rows, firstRow, blockRows, typicalOf(rowLoop.extent) * typicalOf(terms));
  const loops = newLoops();
  const [left, right] = [last.left, last.right].map((operand) =>
    blocks.rewrite(operand, bind(last.loops, placeOf(loops)), loops[0]),
  );
  if (blocks.isBroken || !isProduct(left, right, loops[0], loops[1])) return false;
  const block = {
    ...last,
    ...newResult(last.type, passCount(loops)),
    origin: last.origin,
    loops,
    left,
    right,
  } as Contraction;

  const copying = newLoops();
  const store = {
    position: flattenIndex(placeOf(copying), extentsOf(last.loops)),
    value: read(block, positionOfLoops(copying)),
  };
  const assembly: Partial<Assembly> = {
    kind: "assemble",
    passes: [{ loops: copying, ordered: [], stores: [store] }],
    repetition,
  };
  // Fusion goes by the order of ids.
  const added = [repetition.cursor, ...blocks.made, block];
  for (const [at, primitive] of added.entries())
    Object.assign(primitive, { id: last.id - 1 + (at + 1) / (added.length + 1) });
  Object.assign(last, assembly);
  return true;
}

/** Tells whether it changed any primitive. */
export function cutLongChains(sources: Sources, outputs: ReadonlySet<Primitive>): boolean {
  const readers = new Map<Primitive, Primitive[]>();
  let hasCut = false;
  for (const last of hasCaches() ? sources.keys() : []) {
    const rowLoop = last.kind === "contract" && longRowLoop(last);
    const rows = rowLoop && exactQuotient(last.left.source.size, passCount(last.depth));
    if (!rows) continue;
    for (const [reader, itsSources] of readers.size === 0 ? sources : []) {
      for (const source of itsSources) getOrCreate(readers, source, () => []).push(reader);
    }
    const chain = chainOf(last, rows, sources, readers, outputs);
    if (chain.size > 0 && cutChain(last, rowLoop, rows, chain)) hasCut = true;
  }
  return hasCut;
}
