// Reading the slices that indices pick. Ops on tensors and on variables share these rules and lowerings.

import type { Expr } from "../../compiler/ir/expr.ts";
import type { Index } from "../../compiler/ir/indexing.ts";
import { map, rearrange, toIndex } from "../../compiler/ir/map.ts";
import { allOf, and, constant, equal, isWithin, not, or, select } from "../../compiler/ir/math.ts";
import type { Value } from "../../compiler/ir/value.ts";
import type { Lowerer } from "../../compiler/program/lowerer.ts";
import { AT, ELEMENT, saying } from "../../compiler/schedule/check.ts";
import { times } from "../../core/arrays.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isKnown, MAX_ELEMENTS, mergeShapes, normalizeAxis, type Shape, showShape } from "../../core/shape.ts";
import { smaller } from "../../core/size.ts";

export interface GatherAxes {
  /** The axis of the table that the indices pick from. */
  readonly axis: number;
  /** How many leading axes the table and the indices share. */
  readonly batchDims: number;
}

/** Validates the two numbers, which may count from the end, and makes them count from the start. */
export function resolveGatherAxes(params: Shape, indices: Shape, given: GatherAxes): GatherAxes {
  if (params.length === 0) throw invalidArgument("params must have rank 1 or more, but is a scalar.");
  const axis = normalizeAxis(given.axis, params.length);
  const batchDims = given.batchDims < 0 ? given.batchDims + indices.length : given.batchDims;
  if (batchDims < 0 || batchDims > Math.min(axis, indices.length)) {
    throw invalidArgument(
      `batch_dims is ${given.batchDims}, but may exceed neither axis ${axis} nor the rank of indices ${showShape(indices)}.`,
    );
  }
  return { axis, batchDims };
}

export function gatherShape(params: Shape, indices: Shape, given: GatherAxes): Shape {
  const { axis, batchDims } = resolveGatherAxes(params, indices, given);
  const batch = mergeShapes(
    params.slice(0, batchDims),
    indices.slice(0, batchDims),
    "the batches of params and indices",
  );
  return [...batch, ...params.slice(batchDims, axis), ...indices.slice(batchDims), ...params.slice(axis + 1)];
}

/** An empty tensor may have an axis that is longer than an int32 can say. */
const isIndexOf = (index: Expr, size: number): Expr => isWithin(index, smaller(size, MAX_ELEMENTS));

export function requireIndices(indices: Value, size: number, lowerer: Lowerer): void {
  lowerer.require(
    indices,
    (index) => isIndexOf(index, size),
    saying`indices[${AT}] = ${ELEMENT} is not in [0, ${size}).`,
  );
}

export function gather(params: Value, indices: Value, given: GatherAxes, lowerer: Lowerer): Value {
  const { axis, batchDims } = resolveGatherAxes(params.shape, indices.shape, given);
  const shape = gatherShape(params.shape, indices.shape, given);
  if (!shape.includes(0)) requireIndices(indices, params.shape[axis], lowerer);
  const end = axis + indices.rank - batchDims;
  return rearrange(params, shape, (index) => {
    const picked = indices.at([...index.slice(0, batchDims), ...index.slice(axis, end)]);
    return [...index.slice(0, axis), toIndex(picked, params.shape[axis]), ...index.slice(end)];
  });
}

/** The shape of the slices that coordinates along the last axis of `indices` pick. Null while their number is unknown. */
export function gatherNdShape(params: Shape, indices: Shape): Shape | null {
  const depth = indices.at(-1);
  if (depth === undefined || depth > params.length) {
    throw invalidArgument(
      `the last axis of indices ${showShape(indices)} must hold coordinates within shape ${showShape(params)}.`,
    );
  }
  return isKnown(depth) ? [...indices.slice(0, -1), ...params.slice(depth)] : null;
}

/** Whether TensorFlow's `bad_indices_policy` says to pass over indices that are out of range. */
export function ignoresBadIndices(policy: string): boolean {
  if (["", "DEFAULT", "ERROR", "IGNORE"].includes(policy)) return policy === "IGNORE";
  throw invalidArgument(`bad_indices_policy is "${policy}"; it must be empty or one of DEFAULT, ERROR, IGNORE.`);
}

export function requireCoordinates(indices: Value, shape: Shape, lowerer: Lowerer): void {
  const last = indices.rank - 1;
  const sizes = shape.slice(0, indices.shape[last]);
  lowerer.require(
    indices,
    (index, at) => not(sizes.map((size, axis) => and(equal(at[last], axis), not(isIndexOf(index, size)))).reduce(or)),
    saying`indices[${AT}] = ${ELEMENT} is not in [0, ${{ shows: "lastCoordinate", names: sizes }}), for shape ${showShape(shape)}.`,
  );
}

/** The coordinates that `indices` holds at a place along its leading axes, and whether they all lie within `shape`. */
export function coordinatesAt(
  indices: Value,
  place: readonly Index[],
  shape: Shape,
): { coordinates: Index[]; isValid: Expr } {
  const given = times(indices.shape[place.length], (axis) => indices.at([...place, axis]));
  return {
    coordinates: given.map((index, axis) => toIndex(index, shape[axis])),
    isValid: allOf(given.map((index, axis) => isIndexOf(index, shape[axis]))),
  };
}

/** With `ignoreBad`, coordinates that are out of range pick zeros. */
export function gatherNd(params: Value, indices: Value, lowerer: Lowerer, ignoreBad = false): Value {
  const shape = gatherNdShape(params.shape, indices.shape) ?? [];
  if (!ignoreBad) requireCoordinates(indices, params.shape, lowerer);
  const element = (index: Index[]): Expr => {
    const { coordinates, isValid } = coordinatesAt(indices, index.slice(0, indices.rank - 1), params.shape);
    const picked = params.at([...coordinates, ...index.slice(indices.rank - 1)]);
    return ignoreBad ? select(isValid, picked, constant(0, params.dtype)) : picked;
  };
  return map(shape, element, params.dtype);
}
