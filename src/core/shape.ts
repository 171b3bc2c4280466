// Shapes. Inside Millrace a size that is not known yet is NaN, so that arithmetic on it stays unknown and a failed
// comparison such as `size < 0` lets it through. Only equality needs care: use `sizesAgree`. Users see null.
// While compiling, a size may instead be open: see `size.ts`.

import { product, times } from "./arrays.ts";
import { describe } from "./describe.ts";
import { invalidArgument, resourceExhausted } from "./errors.ts";
import { areEqual, isBelow, isOpen, scaled } from "./size.ts";

/** The size of each axis. */
export type Shape = readonly number[];

/** A shape in which `null` stands for a size that is not known. */
export type PartialShape = readonly (number | null)[];

export const UNKNOWN = Number.NaN;
export const MAX_RANK = 254;
/** Kernels compute element positions in 32-bit lanes. */
export const MAX_ELEMENTS = 2 ** 31 - 1;

export const isKnown = (size: number): boolean => !Number.isNaN(size);

export function isFullyKnown(shape: Shape | null): shape is Shape {
  return shape?.every(isKnown) ?? false;
}

export function elementCount(shape: Shape): number {
  return shape.includes(0) ? 0 : product(shape);
}

export function unknownShape(rank: number): Shape {
  return times(rank, () => UNKNOWN);
}

export function showShape(shape: PartialShape | null): string {
  if (!shape) return "of unknown rank";
  return `[${shape.map((size) => (size === null || Number.isNaN(size) ? "?" : size)).join(", ")}]`;
}

export function toPartialShape(shape: Shape): PartialShape {
  return shape.map((size) => (isKnown(size) ? size : null));
}

/** Reads a user's shape, in which null or -1 marks an unknown size. */
export function fromPartialShape(shape: PartialShape): Shape {
  if (!Array.isArray(shape)) throw invalidArgument(`a shape must be an array of sizes, but got ${String(shape)}.`);
  return checkSizes([...shape].map((size) => (size === null || size === -1 ? UNKNOWN : size)));
}

const isNoSize = (size: number): boolean => (Number.isSafeInteger(size) ? size < 0 : !isOpen(size) || isBelow(size, 0));

/** Refuses sizes that no tensor can have. Unknown ones pass. */
export function checkSizes(shape: Shape): Shape {
  if (shape.length > MAX_RANK) throw invalidArgument(`a shape has rank ${shape.length}, but the limit is ${MAX_RANK}.`);
  if (shape.some((size) => isKnown(size) && isNoSize(size))) {
    throw invalidArgument(`the sizes of a shape must be integers from 0 up, but got ${showShape(shape)}.`);
  }
  return shape;
}

/** Refuses a shape that a tensor in memory cannot have. */
export function checkConcreteShape(shape: Shape): Shape {
  const isPlain = Array.isArray(shape) && shape.length <= MAX_RANK && shape.findIndex(isNoSize) < 0;
  if (!isPlain && !isFullyKnown(fromPartialShape(shape))) {
    throw invalidArgument(`every size must be known and not negative, but the shape is ${showShape(shape)}.`);
  }
  if (isBelow(MAX_ELEMENTS, elementCount(shape))) {
    throw resourceExhausted(
      `cannot allocate a tensor of shape ${showShape(shape)}: the limit is ${MAX_ELEMENTS} elements.`,
    );
  }
  return shape;
}

/** Whether the two sizes can be equal. */
export function sizesAgree(a: number, b: number): boolean {
  return a === b || !isKnown(a) || !isKnown(b) || areEqual(a, b);
}

/** Whether the two shapes can be equal. */
export function shapesAgree(a: Shape | null, b: Shape | null): boolean {
  if (!a || !b) return true;
  return a.length === b.length && a.every((size, axis) => sizesAgree(size, b[axis]));
}

/** All that is known of a shape that is both `a` and `b`. `what` names the two in the error. */
export function mergeShapes(a: Shape, b: Shape, what: string): Shape {
  if (!shapesAgree(a, b)) {
    throw invalidArgument(`${what} must have the same shape, but got ${showShape(a)} and ${showShape(b)}.`);
  }
  return a.map((size, axis) => (isKnown(size) ? size : b[axis]));
}

/** What is known of a shape that is either `a` or `b`. */
export function relaxShapes(a: Shape | null, b: Shape | null): Shape | null {
  if (!a || !b || a.length !== b.length) return null;
  return a.map((size, axis) => (size === b[axis] ? size : UNKNOWN));
}

export function broadcastShapes(...shapes: Shape[]): Shape {
  const rank = shapes.reduce((most, shape) => Math.max(most, shape.length), 0);
  return times(rank, (axis) => {
    let size = 1;
    for (let at = 0; at < shapes.length; at++) {
      const own = axis - rank + shapes[at].length;
      const other = own < 0 ? 1 : shapes[at][own];
      if (other === 1 || other === size) continue;
      if (size === 1 || !isKnown(size)) size = other;
      else if (!sizesAgree(size, other)) {
        throw invalidArgument(`shapes ${shapes.map(showShape).join(" and ")} cannot be broadcast together.`);
      }
    }
    return size;
  });
}

/** Turns an axis that may count from the end into one in [0, rank). */
export function normalizeAxis(axis: number, rank: number, name = "axis"): number {
  if (!Number.isInteger(axis)) throw invalidArgument(`${name} must be an integer, but is ${describe(axis)}.`);
  if (axis < -rank || axis >= rank) {
    throw invalidArgument(`${name} ${axis} is not in [${-rank}, ${rank}).`);
  }
  return axis < 0 ? axis + rank : axis;
}

/** How many elements apart neighbours along each axis lie. */
export function stridesOf(shape: Shape): number[] {
  const strides = shape.slice();
  for (let axis = shape.length - 1, stride = 1; axis >= 0; axis--) {
    strides[axis] = stride;
    stride = scaled(stride, shape[axis]);
  }
  return strides;
}

/** The coordinates of the element at a row-major position. */
export function coordinatesOf(position: number, shape: Shape): number[] {
  return stridesOf(shape).map((stride, axis) => Math.floor(position / stride) % shape[axis]);
}
