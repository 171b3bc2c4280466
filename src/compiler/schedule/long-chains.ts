// Finds a product whose left operand is made, row by row, from another product, and is far larger than either's other arrays.
// That is attention over a long sequence. Done a block of rows at a time, its memory is linear in the length.

import { getOrCreate, times } from "../../core/arrays.ts";
import { exactQuotient, floorDiv, isBelow, minus, plus, scaled, typicalOf } from "../../core/size.ts";
import { BLOCK_BYTES, cutIntoBlocks, evenLength, hasCaches } from "../ir/blocks.ts";
import { read, reduction } from "../ir/build.ts";
import { type Expr, storedBytes } from "../ir/expr.ts";
import {
  type Counter,
  extentsOf,
  flattenIndex,
  Index,
  newCounter,
  passCount,
  positionOfLoops,
} from "../ir/indexing.ts";
import { fma, mul } from "../ir/math.ts";
import {
  type Assembly,
  bytesOf,
  type Contraction,
  type Mapping,
  newResult,
  type Pass,
  type Primitive,
} from "../ir/primitive.ts";
import { bind, bindToPass, countersOf, Rewriter } from "../ir/walk.ts";
import { type Chain, type Counters, isProduct, RowBlocks } from "./row-blocks.ts";

/** Each block fetches the right operands again, which this many rows repay. */
const FEWEST_BLOCK_ROWS = 128;
/** How many times as wide as the result the left operand is. */
const LEAST_WIDENING = 8;
/** Under a causal mask, the rows are cut into bands that each have kernels for the columns that they see. */
const MOST_BANDS = 8;
const FEWEST_BAND_ROWS = 512;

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

/** A softmax ends by scaling each row. That is less work after the product, where the rows are short. */
function withoutRowFactor({ left, depth }: Contraction): [terms: Expr, factor?: Expr] {
  const { source, position } = left;
  if (source.kind !== "map") return [left];
  const element = new Rewriter({ counters: bindToPass(source.loops, position) }).expr(source.body);
  if (element.kind !== "alu" || element.op !== "mul") return [left];
  const [terms, factor] = element.operands;
  return terms.kind === "read" && !depth.some((loop) => countersOf(factor).has(loop)) ? [terms, factor] : [left];
}

/** Some of the rows that meet each right operand. */
interface Band {
  readonly start: number;
  readonly length: number;
  /** How many of the first columns of the left operand they may differ in. */
  readonly shownColumns: number;
}

interface ComputedBand {
  /** Each after those that it reads. */
  readonly made: readonly Primitive[];
  /** It copies the band into the product's result. */
  readonly pass: Pass;
}

function computeBand(last: Contraction, rowLoop: Counter, chain: Chain, band: Band): ComputedBand | undefined {
  const rowAxis = last.loops.indexOf(rowLoop);
  const extents = extentsOf(last.loops).with(rowAxis, band.length);
  const fitting = BLOCK_BYTES / (typicalOf(band.shownColumns) * storedBytes(last.type));
  const blockRows = evenLength(band.length, Math.max(fitting, FEWEST_BLOCK_ROWS));
  const outer = extents.slice(0, -1);
  const { repetition, starts } = cutIntoBlocks(
    outer,
    outer.map((_, axis) => (axis === rowAxis ? blockRows : 1)),
  );
  const inBand = (row: Index, column: Index): Index[] => [...starts.with(rowAxis, starts[rowAxis].add(row)), column];
  const inWhole = (place: readonly Index[]): Index[] => place.with(rowAxis, place[rowAxis].add(band.start));
  const countersAt = ([row, column]: readonly Index[], term: Index): Counters =>
    new Map([...bind(last.loops, inWhole(inBand(row, column))), ...bindToPass(last.depth, term)]);
  const newLoops = (): Counter[] => [newCounter(blockRows), newCounter(extents[extents.length - 1])];
  const resultOf = (size: number) => ({ ...newResult(last.type, size), origin: last.origin });

  const zero = Index.of(0);
  const firstRow = new Rewriter({ counters: countersAt([zero, zero], zero) })
    .index(last.left.position)
    .div(chain.columns);
  const blocks = new RowBlocks(chain, firstRow, blockRows, band.shownColumns);
  const [terms, factor] = withoutRowFactor(last);
  const [loops, depth] = [newLoops(), [newCounter(band.shownColumns)]];
  const inProduct = countersAt(loops.map(Index.of), Index.of(depth[0]));
  const [left, right] = [terms, last.right].map((operand) => blocks.rewrite(operand, inProduct, loops[0]));
  if (!isProduct(left, right, loops[0], loops[1])) return undefined;

  const [row, column] = newLoops();
  const place = [row, column].map(Index.of);
  const hiddenTerm = blocks.hidesColumns && blocks.inHiddenColumns(terms, (term) => countersAt(place, term), row);
  const rowFactor = factor && blocks.rewrite(factor, countersAt(place, zero), row);
  if (blocks.isBroken) return undefined;
  const sumHidden = (): Mapping => {
    const [own, term] = [newCounter(column.extent), newCounter(minus(chain.columns, band.shownColumns))];
    const counters = countersAt([zero, Index.of(own)], Index.of(term).add(band.shownColumns));
    const body = reduction("add", [term], new Rewriter({ counters }).expr(last.right));
    return blocks.add({ kind: "map", ...resultOf(own.extent), loops: [own], body, stored: true });
  };
  // The product is last, so that all the rest can be its epilogue.
  const hiddenSums = hiddenTerm && read(sumHidden(), Index.of(column));
  const product = blocks.add({ ...last, ...resultOf(passCount(loops)), loops, depth, left, right } as Contraction);
  const shown = read(product, positionOfLoops([row, column]));
  const sum = hiddenTerm && hiddenSums ? fma(hiddenTerm, hiddenSums, shown) : shown;
  const store = {
    position: flattenIndex(inBand(place[0], place[1]), extents),
    value: rowFactor ? mul(sum, rowFactor) : sum,
  };

  const copying = extents.map(newCounter);
  const passes = [{ loops: [row, column], ordered: [], stores: [store] }];
  const result = blocks.add({ kind: "assemble", ...resultOf(passCount(copying)), passes, repetition });
  const copy = {
    position: flattenIndex(inWhole(copying.map(Index.of)), extentsOf(last.loops)),
    value: read(result, positionOfLoops(copying)),
  };
  return { made: [repetition.cursor, ...blocks.made], pass: { loops: copying, ordered: [], stores: [copy] } };
}

/** As under a causal mask, whose diagonal starts in the first column or ends in the last. */
function causalBands(rows: number, columns: number): Band[] {
  const count = Math.min(Math.floor(typicalOf(rows) / FEWEST_BAND_ROWS), MOST_BANDS);
  const surplus = count > 1 && isBelow(rows, columns) ? minus(columns, rows) : 0;
  return times(count > 1 ? count : 0, (at) => {
    const [start, end] = [at, at + 1].map((edge) => (edge === count ? rows : scaled(floorDiv(rows, count), edge)));
    const seen = plus(end, surplus);
    return { start, length: minus(end, start), shownColumns: isBelow(seen, columns) ? seen : columns };
  });
}

function computeAll(
  bands: readonly Band[],
  compute: (band: Band) => ComputedBand | undefined,
): ComputedBand[] | undefined {
  const computed: ComputedBand[] = [];
  for (const band of bands) {
    const one = compute(band);
    if (!one) return undefined;
    computed.push(one);
  }
  return computed.length > 0 ? computed : undefined;
}

/** Turns the product into an assembly of blocks. Its readers keep their references, so it is changed where it stands. */
function cutChain(last: Contraction, rowLoop: Counter, chain: Chain): boolean {
  const compute = (band: Band): ComputedBand | undefined => computeBand(last, rowLoop, chain, band);
  const whole = { start: 0, length: rowLoop.extent, shownColumns: chain.columns };
  const bands = computeAll(causalBands(rowLoop.extent, chain.columns), compute) ?? computeAll([whole], compute);
  if (!bands) return false;
  // Fusion goes by the order of ids.
  const added = bands.flatMap(({ made }) => made);
  for (const [at, primitive] of added.entries())
    Object.assign(primitive, { id: last.id - 1 + (at + 1) / (added.length + 1) });
  const assembly: Partial<Assembly> = { kind: "assemble", passes: bands.map(({ pass }) => pass) };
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
    const [members, columns] = [chainOf(last, rows, sources, readers, outputs), passCount(last.depth)];
    const chain = { members, rows, columns, maskSize: typicalOf(rowLoop.extent) * typicalOf(columns) };
    if (members.size > 0 && cutChain(last, rowLoop, chain)) hasCut = true;
  }
  return hasCut;
}
