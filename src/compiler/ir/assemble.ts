// Results that are written in several passes: from pieces, or by updates that read what was written before.

import { sameItems, total } from "../../core/arrays.ts";
import { type DType, holdsObjects, isComplex, realPartOf } from "../../core/dtype.ts";
import { internal } from "../../core/errors.ts";
import { elementCount, type Shape, showShape } from "../../core/shape.ts";
import { areEqual, isAtMost, isBelow, plus } from "../../core/size.ts";
import { read } from "./build.ts";
import type { Expr } from "./expr.ts";
import { flattenIndex, Index, type IndexLike, newCounter, positionOfLoops } from "./indexing.ts";
import { broadcastTo, castTo, fill, map } from "./map.ts";
import { encode, imagPart, less, realPart, select } from "./math.ts";
import type { Pass, Repetition, Store } from "./primitive.ts";
import { resultFor, storedShape, Value } from "./value.ts";

export interface Piece {
  readonly value: Value;
  /** Where its first element goes. */
  readonly start: readonly number[];
  /** How far apart its elements go along each axis; 1 by default. */
  readonly steps?: readonly number[];
}

function copyPass({ value, start, steps }: Piece, shape: Shape): Pass {
  const whole = storedShape(value.dtype, shape);
  const loops = storedShape(value.dtype, value.shape).map(newCounter);
  const target = loops.map((loop, axis) =>
    Index.of(loop)
      .mul(steps?.[axis] ?? 1)
      .add(start[axis] ?? 0),
  );
  const fits = ({ lowest, highest }: Index, axis: number): boolean =>
    isAtMost(0, lowest) && isBelow(highest, whole[axis]);
  if (value.rank !== shape.length || !target.every(fits)) {
    throw internal(`a piece of shape ${showShape(value.shape)} at [${start}] does not fit in ${showShape(shape)}.`);
  }
  const store = { position: flattenIndex(target, whole), value: read(value.primitive, positionOfLoops(loops)) };
  return { loops, ordered: [], stores: [store] };
}

/** Puts pieces together. They must cover the shape; where they overlap, the later one wins. */
export function assemble(shape: Shape, dtype: DType, allPieces: readonly Piece[]): Value {
  const pieces = allPieces
    .filter(({ value }) => value.size !== 0)
    .map((piece) => ({ ...piece, value: castTo(piece.value, dtype) }));
  if (pieces.length === 0) return fill(shape, 0, dtype);
  const [first] = pieces;
  if (pieces.length === 1 && first.value.size === elementCount(shape) && !first.steps) return first.value;
  const passes = pieces.map((piece) => copyPass(piece, shape));
  return new Value(dtype, shape, { kind: "assemble", ...resultFor(dtype, shape), passes });
}

const MOST_INTERLEAVED = 4;

/** Pieces that are one element wide would each be stored element by element, while a map of them all fills whole vectors. */
function interleaved(values: readonly Value[], axis: number): Value | undefined {
  const [{ dtype, shape, size }] = values;
  const isThin = (value: Value): boolean => value.dtype === dtype && value.shape.slice(axis).every((one) => one === 1);
  if (values.length > MOST_INTERLEAVED || size === 1 || holdsObjects(dtype) || !values.every(isThin)) return undefined;
  const elementAt = (index: Index[]): Expr =>
    values
      .map((value) => value.at(index.with(axis, Index.of(0))))
      .reduce((earlier, element, at) => select(less(index[axis], at), earlier, element));
  return map(shape.with(axis, values.length), elementAt, dtype);
}

export function concat(values: readonly Value[], axis: number): Value {
  const mapped = interleaved(values, axis);
  if (mapped) return mapped;
  let end = 0;
  const pieces = values.map((value) => {
    const start = value.shape.map((_, at) => (at === axis ? end : 0));
    end = plus(end, value.shape[axis]);
    return { value, start };
  });
  return assemble(values[0].shape.with(axis, end), values[0].dtype, pieces);
}

/** Surrounds `x` with a scalar, zero by default. `paddings` has the counts before and after each axis. */
export function pad(x: Value, paddings: readonly (readonly number[])[], filler = fill([], 0, x.dtype)): Value {
  const shape = x.shape.map((size, axis) => total([size, ...paddings[axis]]));
  if (x.size !== 0 && sameItems(shape, x.shape)) return x;
  const corner = paddings.map(([before]) => before);
  // The border of an axis spans only the interior of the axes before it, so that nothing is written twice.
  const borders = paddings.flatMap(([before, after], axis) => {
    const border = (from: number, length: number): Piece[] => {
      if (areEqual(length, 0)) return [];
      const value = broadcastTo(filler, [...x.shape.slice(0, axis), length, ...shape.slice(axis + 1)]);
      return [{ value, start: [...corner.slice(0, axis), from] }];
    };
    return border(0, before).concat(border(plus(before, x.shape[axis]), after));
  });
  return assemble(shape, x.dtype, [...borders, { value: x, start: corner }]);
}

export interface Update {
  /** The coordinates to write. Each is clamped to its axis; to skip a pass, write back what `current` has there. */
  readonly at: readonly IndexLike[];
  readonly value: Expr;
}

function storesOf({ at, value }: Update, { dtype, shape }: Pick<Value, "dtype" | "shape">): Store[] {
  const position = flattenIndex(
    shape.map((size, axis) => Index.of(at[axis]).within(size)),
    shape,
  );
  const parts = isComplex(dtype) ? [realPart(value), imagPart(value)] : [value];
  return parts.map((part, offset) => ({
    position: position.mul(parts.length).add(offset),
    value: encode(part, realPartOf(dtype)),
  }));
}

/**
 * Computes several elements in each pass, which can then share their work. The passes must write every element.
 * @param repetition Given if they write one block, and so have to be repeated.
 */
export function mapSeveral(
  shape: Shape,
  dtype: DType,
  extents: Shape,
  elements: (index: Index[]) => readonly Update[],
  repetition?: Repetition,
): Value {
  const loops = extents.map(newCounter);
  const stores = elements(loops.map(Index.of)).flatMap((one) => storesOf(one, { dtype, shape }));
  const passes = [{ loops, ordered: [], stores }];
  return new Value(dtype, shape, { kind: "assemble", ...resultFor(dtype, shape), passes, repetition });
}

/**
 * Starts from `base` and makes one write for each coordinate of `extents`: a scatter or a scan.
 *
 * @param orderedAxes The axes of `extents` that run in order. Along the others, passes run at once in lanes and
 *   threads, so passes that differ on one of those must neither write nor read an element that the other writes.
 * @param write `current` is the result so far, and is valid only inside this callback.
 */
export function update(
  base: Value,
  extents: Shape,
  orderedAxes: readonly number[],
  write: (index: Index[], current: Value) => Update,
): Value {
  if (base.size === 0 || elementCount(extents) === 0) return base;
  const { dtype, shape } = base;
  const passes = [copyPass({ value: base, start: [] }, shape)];
  const current = new Value(dtype, shape, { kind: "assemble", ...resultFor(dtype, shape), passes });

  const loops = extents.map(newCounter);
  const stores = storesOf(write(loops.map(Index.of), current), current);
  passes.push({ loops, ordered: orderedAxes.map((axis) => loops[axis]), stores });
  // The callback may have made primitives, and the result must come after them.
  Object.assign(current.primitive, resultFor(dtype, shape));
  return current;
}
