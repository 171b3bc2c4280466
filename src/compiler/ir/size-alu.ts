// ALU ops on integers of which one is an open size, for folding a model's arithmetic on shapes.

import { MAX_ELEMENTS } from "../../core/shape.ts";
import {
  areEqual,
  fixed,
  floorDiv,
  isAtMost,
  isBelow,
  isOpen,
  larger,
  minus,
  plus,
  scaled,
  smaller,
} from "../../core/size.ts";
import type { ScalarFunction } from "./alu.ts";
import { type AluOp, isBigType, type ScalarType, type ScalarValue } from "./expr.ts";

/** It rounds toward zero. */
function quotientOf(a: number, b: number): number {
  if (isBelow(b, 1)) return Math.trunc(fixed(a) / fixed(b));
  return isBelow(a, 0) ? minus(0, floorDiv(minus(0, a), b)) : floorDiv(a, b);
}

const ON_SIZES: Partial<Record<AluOp, (a: number, b: number) => number | boolean>> = {
  add: plus,
  sub: minus,
  mul: scaled,
  div: quotientOf,
  rem: (a, b) => minus(a, scaled(quotientOf(a, b), b)),
  min: smaller,
  max: larger,
  neg: (a) => minus(0, a),
  abs: (a) => larger(a, minus(0, a)),
  less: isBelow,
  lessEqual: isAtMost,
  equal: areEqual,
  cast: (a) => a,
};

const isSigned = (type: ScalarType): boolean => type === "int32" || type === "int64";
const fitsInt32 = (size: number): boolean => isAtMost(-MAX_ELEMENTS, size) && isAtMost(size, MAX_ELEMENTS);
const sizeOf = (value: ScalarValue): number => (isOpen(value) ? (value as number) : Number(value ?? 0));

/** Whatever else is asked of an open size makes it fixed. */
export function takingOpenSizes(op: AluOp, to: ScalarType, apply: ScalarFunction): ScalarFunction {
  const onSizes = op === "cast" && !isSigned(to) ? undefined : ON_SIZES[op];
  return (a, b, c) => {
    if (!isOpen(a) && !isOpen(b)) return apply(a, b, c);
    const operands = [sizeOf(a), sizeOf(b)] as const;
    const result = onSizes && operands.every(fitsInt32) ? onSizes(...operands) : undefined;
    if (typeof result === "boolean") return Number(result);
    if (result === undefined || !fitsInt32(result)) return operands.map(fixed);
    return isBigType(to) && !isOpen(result) ? BigInt(result) : result;
  };
}
