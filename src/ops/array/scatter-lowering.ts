// Combining slices into the places that indices pick. Ops on tensors and on variables share these rules and lowerings.
// The slices are taken in order, so repeated indices give the same bits on every run.

import { update } from "../../compiler/ir/assemble.ts";
import type { Expr } from "../../compiler/ir/expr.ts";
import { flattenIndex, type Index } from "../../compiler/ir/indexing.ts";
import { broadcastTo, toIndex } from "../../compiler/ir/map.ts";
import { select } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { invalidArgument } from "../../core/errors.ts";
import { elementCount, type Shape, shapesAgree, showShape } from "../../core/shape.ts";
import { floorDiv } from "../../core/size.ts";
import { coordinatesAt, gatherNdShape, requireCoordinates, requireIndices } from "./gather-lowering.ts";

export type Combine = (current: Expr, given: Expr) => Expr;

interface Target {
  readonly row: Index;
  /** If false, the slice is dropped. */
  readonly isValid?: Expr;
}

/** Treats `updates` as `count` rows, and `base` as rows of the same width. */
export function scatterRows(
  base: Value,
  count: number,
  targetOf: (at: Index) => Target,
  updates: Value,
  combine: Combine,
): Value {
  if (base.size === 0 || updates.size === 0) return base;
  const width = floorDiv(updates.size, count);
  const rows = updates.reshape([count, width]);
  const result = update(base.reshape([floorDiv(base.size, width), width]), rows.shape, [0], ([at, column], current) => {
    const { row, isValid } = targetOf(at);
    const before = current.at([row, column]);
    const after = combine(before, rows.at([at, column]));
    return { at: [row, column], value: isValid ? select(isValid, after, before) : after };
  });
  return result.reshape(base.shape);
}

/** The indices pick along the first axis. `updates` has a slice for each, or is a scalar. */
export function scatter(base: Value, indices: Value, updates: Value, combine: Combine, lowerer: Lowerer): Value {
  const [size, ...slice] = base.shape;
  requireIndices(indices, size, lowerer);
  const flat = indices.reshape([indices.size]);
  const slices = broadcastTo(updates, [...indices.shape, ...slice]);
  return scatterRows(base, flat.size, (at) => ({ row: toIndex(flat.at([at]), size) }), slices, combine);
}

/** A vector of indices holds one coordinate each. */
function coordinatesShape(indices: Shape): Shape {
  return indices.length === 1 ? [indices[0], 1] : indices;
}

export function checkScatterNd(base: Shape, indices: Shape, updates: Shape): void {
  if (base.length === 0) throw invalidArgument("cannot scatter into a scalar.");
  const wanted = gatherNdShape(base, coordinatesShape(indices));
  if (!shapesAgree(updates, wanted)) {
    throw invalidArgument(
      `updates must have shape ${showShape(wanted)} for indices ${showShape(indices)} into ${showShape(base)}, ` +
        `but has shape ${showShape(updates)}.`,
    );
  }
}

/** The last axis of `indices` holds coordinates. With `ignoreBad`, those that are out of range are passed over. */
export function scatterNd(
  base: Value,
  indices: Value,
  updates: Value,
  combine: Combine,
  lowerer: Lowerer,
  ignoreBad = false,
): Value {
  const shape = coordinatesShape(indices.shape);
  const [count, depth] = [elementCount(shape.slice(0, -1)), shape[shape.length - 1]];
  if (!ignoreBad) requireCoordinates(indices.reshape(shape), base.shape, lowerer);
  const targetOf = (at: Index): Target => {
    const { coordinates, isValid } = coordinatesAt(indices.reshape([count, depth]), [at], base.shape);
    return { row: flattenIndex(coordinates, base.shape.slice(0, depth)), isValid: ignoreBad ? isValid : undefined };
  };
  return scatterRows(base, count, targetOf, updates, combine);
}
