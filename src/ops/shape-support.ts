// What shape rules share.

import { invalidArgument } from "../core/errors.ts";
import type { Operand } from "../core/op.ts";
import { isKnown, type Shape, shapesAgree, showShape, unknownShape } from "../core/shape.ts";
import { isBelow } from "../core/size.ts";

/** The shape of an input that must have a rank, or one within a range. */
export function requireRank(name: string, x: Operand, least: number, most = least): Shape {
  if (x.shape.length >= least && x.shape.length <= most) return x.shape;
  const wanted = least === most ? least : Number.isFinite(most) ? `${least} to ${most}` : `${least} or more`;
  throw invalidArgument(`${name} must have rank ${wanted}, but has shape ${showShape(x.shape)}.`);
}

/** The value of a host input that must be a scalar. */
export function scalarValue(name: string, x: Operand): number {
  requireRank(name, x, 0);
  return x.values[0];
}

/** The shape of an input that must fit `wanted`, whose unknown sizes stand for any. */
export function requireShape(name: string, x: Operand, wanted: Shape): Shape {
  const shape = isKnown(x.rank) ? x.shape : unknownShape(wanted.length);
  if (!shapesAgree(shape, wanted)) {
    throw invalidArgument(`${name} must have shape ${showShape(wanted)}, but has shape ${showShape(shape)}.`);
  }
  return shape.map((size, axis) => (isKnown(size) ? size : wanted[axis]));
}

/** The shape of an input that must have this rank. While tracing, an input of unknown rank is taken to have it. */
export function shapeOfRank(name: string, x: Operand, rank: number): Shape {
  return isKnown(x.rank) ? requireRank(name, x, rank) : unknownShape(rank);
}

/** The elements of a host input that must be a vector, NaN where unknown. */
export function vectorValues(name: string, x: Operand): readonly number[] {
  requireRank(name, x, 1);
  return x.partialValues;
}

/** The value of a host input that must be a scalar that is not negative, or NaN if unknown. */
export function countValue(name: string, x: Operand): number {
  requireRank(name, x, 0);
  const [count] = x.partialValues;
  if (isBelow(count, 0)) throw invalidArgument(`${name} must not be negative, but is ${count}.`);
  return count;
}

/** The value of a host input that has one element, whatever its rank, or NaN if unknown. */
export function soleValue(name: string, x: Operand): number {
  if (x.partialValues.length === 1) return x.partialValues[0];
  throw invalidArgument(`${name} must have one element, but has shape ${showShape(x.shape)}.`);
}
