// The ops on integers and bools that are not basic: unsigned order, most 64-bit shifts, and arithmetic on masks.

import { type AluOp, type Expr, is64Bit, isUnsignedType } from "../ir/expr.ts";
import {
  and,
  bitcast,
  cast,
  equal,
  less,
  max,
  min,
  neg,
  not,
  or,
  select,
  shiftLeft,
  shiftRight,
  xor,
} from "../ir/math.ts";
import { negateWhere, quotient, remainder, signMaskOf } from "./division.ts";
import { like } from "./floats.ts";

type Binary = (a: Expr, b: Expr) => Expr;

/** Ops in terms of others. A unary one ignores its second argument. */
export type Definitions = Partial<Record<AluOp, Binary>>;

const flipTopBit = (x: Expr): Expr => xor(x, is64Bit(x.type) ? 2n ** 63n : 2n ** 31n);

/** Signed integers that are in the same order as the unsigned ones. */
const inSignedOrder = (x: Expr): Expr => bitcast(flipTopBit(x), is64Bit(x.type) ? "int64" : "int32");

function ofUint32(signedOp: Binary, a: Expr, b: Expr): Expr {
  return flipTopBit(bitcast(signedOp(inSignedOrder(a), inSignedOrder(b)), "uint32"));
}

function absolute(x: Expr): Expr {
  if (isUnsignedType(x.type)) return x;
  return is64Bit(x.type) ? negateWhere(signMaskOf(x), x) : max(x, neg(x));
}

/** Shifts 64-bit lanes by each bit of the count in turn. */
function shiftInSteps(shift: Binary, x: Expr, count: Expr): Expr {
  const word = cast(count, "int32");
  return [1, 2, 4, 8, 16, 32].reduce(
    (value, step) => select(equal(and(word, step), 0), value, shift(value, like(x, step))),
    x,
  );
}

/** Inverting a negative number before and after a logical shift brings ones in. */
function shiftRightSigned(x: Expr, count: Expr): Expr {
  const sign = signMaskOf(x);
  return xor(bitcast(shiftRight(bitcast(xor(x, sign), "uint64"), bitcast(count, "uint64")), "int64"), sign);
}

export const INTEGER_DEFINITIONS: Definitions = {
  less: (a, b) => less(inSignedOrder(a), inSignedOrder(b)),
  lessEqual: (a, b) => not(less(b, a)),
  min: (a, b) => (is64Bit(a.type) ? select(less(a, b), a, b) : ofUint32(min, a, b)),
  max: (a, b) => (is64Bit(a.type) ? select(less(a, b), b, a) : ofUint32(max, a, b)),
  abs: absolute,
  div: quotient,
  rem: remainder,
  shiftLeft: (x, count) => shiftInSteps(shiftLeft, x, count),
  shiftRight: (x, count) => (x.type === "int64" ? shiftRightSigned(x, count) : shiftInSteps(shiftRight, x, count)),
};

const andNot: Binary = (a, b) => and(a, not(b));

/** Arithmetic on bools is that of integers of one bit. */
export const BOOL_DEFINITIONS: Definitions = {
  add: xor,
  sub: xor,
  mul: and,
  div: and,
  min: and,
  max: or,
  neg: (a) => a,
  abs: (a) => a,
  rem: (a) => like(a, 0),
  mulHigh: (a) => like(a, 0),
  shiftLeft: andNot,
  shiftRight: andNot,
  less: (a, b) => andNot(b, a),
  lessEqual: (a, b) => or(not(a), b),
};
