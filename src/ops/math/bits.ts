// Ops on the bit patterns of elements.

import { type Expr, isBigType } from "../../compiler/ir/expr.ts";
import {
  add,
  and,
  bitcast,
  cast,
  equal,
  isNan,
  less,
  max,
  min,
  mul,
  not,
  or,
  select,
  shiftLeft,
  shiftRight,
  sub,
  toExpr,
  xor,
} from "../../compiler/ir/math.ts";
import { bytesPerElement, type DType, INTEGERS } from "../../core/dtype.ts";
import { zerosLike } from "../gradient-support.ts";
import { defineBinary, defineUnary } from "./define-elementwise.ts";

const widthOf = (dtype: DType): number => 8 * bytesPerElement(dtype);

for (const [name, compute] of Object.entries({ BitwiseAnd: and, BitwiseOr: or, BitwiseXor: xor })) {
  defineBinary(name, { dtypes: INTEGERS, compute, grad: null });
}

defineUnary("Invert", { dtypes: INTEGERS, compute: not, grad: null });

// As in TensorFlow, the count is clamped to the dtype's width.
for (const [name, shift] of Object.entries({ LeftShift: shiftLeft, RightShift: shiftRight })) {
  defineBinary(name, {
    dtypes: INTEGERS,
    compute: (x, count, dtype) => shift(x, min(max(count, 0), widthOf(dtype) - 1)),
    grad: null,
  });
}

/** Counts within pairs of bits, then nibbles, then bytes. A multiplication adds the bytes into the top one. */
function countOnes(x: Expr, dtype: DType): Expr {
  const unsigned = isBigType(x.type) ? "uint64" : "uint32";
  const inEachByte = (pattern: number): bigint => BigInt(pattern) * 0x0101_0101_0101_0101n;
  // A narrow negative integer was loaded with more sign bits than it has.
  const bits = and(cast(x, unsigned), (1n << BigInt(widthOf(dtype))) - 1n);
  const pairs = sub(bits, and(shiftRight(bits, 1), inEachByte(0x55)));
  const nibbles = add(and(pairs, inEachByte(0x33)), and(shiftRight(pairs, 2), inEachByte(0x33)));
  const bytes = and(add(nibbles, shiftRight(nibbles, 4)), inEachByte(0x0f));
  return shiftRight(mul(bytes, inEachByte(1)), widthOf(unsigned) - 8);
}

defineUnary("PopulationCount", { dtypes: INTEGERS, result: "uint8", compute: countOnes, grad: null });

/** Floats of one sign are ordered as their bit patterns are. */
function nextAfter(from: Expr, toward: Expr): Expr {
  const [integer, smallest] =
    from.type === "float32" ? (["int32", 2 ** -149] as const) : (["int64", 2 ** -1074] as const);
  const isRising = less(from, toward);
  const step = select(xor(isRising, less(from, 0)), toExpr(1, integer), -1);
  const neighbour = bitcast(add(bitcast(from, integer), step), from.type);
  const moved = select(equal(from, 0), select(isRising, toExpr(smallest, from.type), -smallest), neighbour);
  return select(or(isNan(from), isNan(toward)), Number.NaN, select(equal(from, toward), toward, moved));
}

defineBinary("NextAfter", {
  dtypes: ["float32", "float64"],
  defaultDType: "float32",
  names: ["x1", "x2", "output"],
  compute: nextAfter,
  grad: { x: (dz) => dz, y: zerosLike },
});
