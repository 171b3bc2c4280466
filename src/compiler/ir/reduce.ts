// Reductions and contractions. A long range is cut into chunks whose results are then combined, so that threads can
// share it and rounding errors stay small. The cut depends on the shapes alone, or on the ranges of open ones, so
// results have equal bits at any thread count.

import { product, range } from "../../core/arrays.ts";
import { checkConcreteShape, elementCount, type Shape } from "../../core/shape.ts";
import { exactQuotient, floorDiv, isOpen, isSurelyAtMost, leastOf, minus, scaled, typicalOf } from "../../core/size.ts";
import { alu } from "./build.ts";
import { currentCompilation } from "./compilation.ts";
import { type Expr, isFloatType, type ReduceOp } from "./expr.ts";
import { Index, newCounter } from "./indexing.ts";
import { elementwise, map, stored } from "./map.ts";
import { add, mul, reduceOver } from "./math.ts";
import { resultFor, Value } from "./value.ts";
import { countersOf, readsOf } from "./walk.ts";

/** A chunk that runs along memory is spread over many lanes. One that runs across it is summed in one. */
const CONTIGUOUS_CHUNK = 8192;
const STRIDED_CHUNK = 256;
const CONTRACTION_CHUNK = 512;
/** A kernel adds up the parts of a long sum one after the other. Past about twice this depth, that too would lose digits. */
const LONGEST_CONTRACTION_CHUNK = 16_384;

type Body<T> = (index: Index[], inner: Index[]) => T;
type Combiner<T> = (shape: Shape, extents: Shape, body: Body<T>) => Value;

/** The axis to cut, and how many of its steps make a chunk of about `size` elements. */
function chooseCut(extents: Shape, size: number): { axis: number; steps: number } {
  const axis = extents.findLastIndex((_, from) => leastOf(product(extents.slice(from))) >= size);
  const wanted = Math.ceil(size / typicalOf(product(extents.slice(axis + 1))));
  const extent = extents[axis];
  if (isOpen(extent)) return { axis, steps: Math.max(Math.min(wanted, Math.floor(leastOf(extent) / 2)), 1) };
  const divisor = range(wanted, 2 * wanted).find((steps) => extent % steps === 0);
  return { axis, steps: divisor ?? wanted };
}

function inChunks<T>(
  op: ReduceOp,
  shape: Shape,
  extents: Shape,
  body: Body<T>,
  size: number,
  combine: Combiner<T>,
): Value {
  if (leastOf(elementCount(extents)) < 2 * size) return combine(shape, extents, body);
  const { axis, steps } = chooseCut(extents, size);

  const combineChunks = (first: number, chunks: number, length: number): Value => {
    const outer = [...extents.slice(0, axis), chunks];
    const partial = combine([...outer, ...shape], [length, ...extents.slice(axis + 1)], (index, [step, ...rest]) => {
      const cut = index[axis].mul(length).add(step).add(first);
      return body(index.slice(axis + 1), [...index.slice(0, axis), cut, ...rest]);
    });
    const kept = stored(partial);
    return reduce(op, shape, outer, (index, chunk) => kept.at([...chunk, ...index]));
  };

  const evenChunks = exactQuotient(extents[axis], steps);
  if (evenChunks !== undefined) return combineChunks(0, evenChunks, steps);
  // What is left of an open extent takes in the last whole chunk, so that it is never empty.
  const chunks = minus(floorDiv(extents[axis], steps), isOpen(extents[axis]) ? 1 : 0);
  const whole = combineChunks(0, chunks, steps);
  const leftOver = combineChunks(scaled(chunks, steps), 1, minus(extents[axis], scaled(chunks, steps)));
  return elementwise([whole, leftOver], (a, b) => (op === "add" ? add(a, b) : alu(op, [a, b], a.type)));
}

function runsAlongMemory(shape: Shape, extents: Shape, body: Body<Expr>): boolean {
  const loops = extents.map(newCounter);
  const innermost = loops.findLast((loop) => !isSurelyAtMost(loop.extent, 1));
  const sample = body(shape.map(newCounter).map(Index.of), loops.map(Index.of));
  return !innermost || readsOf([sample]).some(({ position }) => position.strideOf(innermost) === 1);
}

/** For each coordinate of `shape`, combines `term` over the coordinates of `extents`. Complex terms can only be added. */
export function reduce(op: ReduceOp, shape: Shape, extents: Shape, term: Body<Expr>): Value {
  checkConcreteShape(extents);
  const isLong = leastOf(elementCount(extents)) >= 2 * STRIDED_CHUNK;
  const size = isLong && runsAlongMemory(shape, extents, term) ? CONTIGUOUS_CHUNK : STRIDED_CHUNK;
  return inChunks(op, shape, extents, term, size, (outer, inner, body) =>
    map(outer, (index) => reduceOver(op, inner, (at) => body(index, at))),
  );
}

/** Removes the given axes of `x`, which are distinct and in [0, rank), or with `keepDims` leaves them with size 1. */
export function reduceAxes(op: ReduceOp, x: Value, axes: readonly number[], keepDims = false): Value {
  const removed = axes.toSorted((a, b) => a - b);
  const kept = x.shape.map((size, axis) => (removed.includes(axis) ? 1 : size));
  const extents = removed.map((axis) => x.shape[axis]);
  const result = reduce(op, kept, extents, (index, inner) =>
    x.at(index.map((coordinate, axis) => inner[removed.indexOf(axis)] ?? coordinate)),
  );
  return keepDims ? result : result.reshape(x.shape.filter((_, axis) => !removed.includes(axis)));
}

type Factors = readonly [Expr, Expr];

function contractWhole(shape: Shape, extents: Shape, factors: Body<Factors>): Value {
  const [allLoops, allDepth] = [shape.map(newCounter), extents.map(newCounter)];
  const [a, b] = factors(allLoops.map(Index.of), allDepth.map(Index.of));
  const [loops, depth] = [allLoops, allDepth].map((counters) => counters.filter((loop) => loop.extent !== 1));
  const columns = loops.at(-1);
  const isEmpty = elementCount(shape) === 0 || isSurelyAtMost(elementCount(extents), 1);

  if (columns && !isEmpty && a.kind === "read" && b.kind === "read" && isFloatType(a.type)) {
    const [left, right] = countersOf(a).has(columns) ? [b, a] : [a, b];
    // A matrix times a vector reads the matrix once, so dot products along its rows beat packing it.
    const isReused = loops.some((loop) => loop !== columns && !countersOf(right).has(loop));
    const areDots = !isReused && right.position.strideOf(depth[depth.length - 1]) === 1;
    if (!countersOf(left).has(columns) && !areDots) {
      const dtype = a.type as "float32" | "float64";
      return new Value(dtype, shape, { kind: "contract", ...resultFor(dtype, shape), loops, depth, left, right });
    }
  }
  return reduce("add", shape, extents, (index, inner) => mul(...factors(index, inner)));
}

/**
 * For each coordinate of `shape`, sums the product of two factors over the coordinates of `extents`.
 *
 * This is the matrix-product kernel when the factors are plain reads of float32 or float64 values, and only one
 * depends on the last axis of `shape`. So cast halves and pad images beforehand. Anything else is a plain reduction.
 */
export function contract(shape: Shape, extents: Shape, factors: Body<Factors>): Value {
  // Short of the longest chunk, it is cut only while the partial results stay few; a larger one has tiles enough.
  const { mostPartialResults } = currentCompilation().capabilities;
  const mostChunks = Math.floor(mostPartialResults / Math.max(typicalOf(elementCount(shape)), 1));
  const depth = typicalOf(elementCount(checkConcreteShape(extents)));
  const needsTiles = mostChunks >= 8 && depth >= 4 * CONTRACTION_CHUNK;
  const forTiles = needsTiles ? Math.max(CONTRACTION_CHUNK, Math.ceil(depth / mostChunks)) : Number.POSITIVE_INFINITY;
  return inChunks("add", shape, extents, factors, Math.min(forTiles, LONGEST_CONTRACTION_CHUNK), contractWhole);
}
