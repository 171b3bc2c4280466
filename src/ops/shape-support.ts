// What shape rules share.

import { invalidArgument } from "../core/errors.ts";
import type { Operand } from "../core/op.ts";
import { type Shape, showShape } from "../core/shape.ts";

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
