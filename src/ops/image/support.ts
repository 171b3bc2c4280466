// What the image ops share. Images are [batch, height, width, channels].

import type { Expr } from "../../compiler/ir/expr.ts";
import { add, greaterEqual, lessEqual, mul, select, sub, trunc } from "../../compiler/ir/math.ts";
import { toIntegers } from "../../core/convert.ts";
import type { DType } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import type { Operand } from "../../core/op.ts";
import { is } from "../../core/rules.ts";
import { isKnown, type Shape, UNKNOWN, unknownShape } from "../../core/shape.ts";
import { isAtMost } from "../../core/size.ts";
import type { Tensor } from "../../core/tensor.ts";
import { sizeOf } from "../gradient-support.ts";
import { requireShape } from "../shape-support.ts";

export const INTEGER_PIXELS: readonly DType[] = ["int8", "uint8", "int16", "uint16", "int32", "int64"];
export const ANY = UNKNOWN;
export const SHARE = is.number({ least: 0, most: 1 });

export const requireImages = (name: string, x: Operand): Shape => requireShape(name, x, [ANY, ANY, ANY, ANY]);

export function requirePositive(what: string, sizes: readonly number[]): void {
  if (sizes.some((size) => isAtMost(size, 0)))
    throw invalidArgument(`${what} must be positive, but got [${sizes.join(", ")}].`);
}

/** The shape of a batch of images that has at least one row and column to read from. */
export function requirePixels(name: string, x: Operand): Shape {
  const shape = requireImages(name, x);
  requirePositive(`the height and width of ${name}`, shape.slice(1, 3));
  return shape;
}

/** The elements of a host input that holds `count` sizes. */
export function sizesIn(name: string, x: Operand, count: number): readonly number[] {
  requireShape(name, x, [count]);
  return x.shape.every(isKnown) ? x.partialValues : unknownShape(count);
}

/** The height and width that a host input asks for. */
export function requestedSize(name: string, x: Operand): readonly number[] {
  const sizes = sizesIn(name, x, 2);
  requirePositive(name, sizes);
  return sizes;
}

export const heightAndWidthOf = (images: Tensor): Tensor => toIntegers([sizeOf(images, 1), sizeOf(images, 2)]);

/** Unlike a weighted sum, this keeps a flat region exactly flat, which shows once pixels are truncated to integers. */
export const lerp = (from: Expr, to: Expr, fraction: Expr): Expr => add(from, mul(sub(to, from), fraction));

/** Halves round away from zero. */
export function roundAway(x: Expr): Expr {
  const whole = trunc(x);
  const rest = sub(x, whole);
  return select(greaterEqual(rest, 0.5), add(whole, 1), select(lessEqual(rest, -0.5), sub(whole, 1), whole));
}
