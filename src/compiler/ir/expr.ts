// Expressions: what a kernel computes for one element. They form a graph without cycles, and never change.

import type { DType } from "../../core/dtype.ts";
import type { Counter, Index } from "./indexing.ts";
import type { Primitive } from "./primitive.ts";

/** The types that arithmetic is done in. Halves compute as float32, and narrow integers as int32. */
export type ScalarType = "float32" | "float64" | "int32" | "uint32" | "int64" | "uint64" | "bool" | "object";

/** What lies in memory. Halves are uint16 bit patterns, and a complex number is two floats. */
export type StoredType = ScalarType | "int8" | "uint8" | "int16" | "uint16";

/** A bigint for 64-bit integers, 0 or 1 for bool, anything for "object", and otherwise a number. */
export type ScalarValue = unknown;

export type Transcendental =
  "exp" | "expm1" | "log" | "log1p" | "tanh" | "sin" | "cos" | "atan" | "erf" | "erfc" | "pow";

/** `alu.ts` gives the meaning of each. */
export type AluOp =
  | ("add" | "sub" | "mul" | "div" | "rem" | "min" | "max" | "neg" | "abs" | "fma" | "mulHigh")
  | ("and" | "or" | "xor" | "not" | "shiftLeft" | "shiftRight")
  | ("less" | "lessEqual" | "equal" | "select" | "rare")
  | ("sqrt" | "floor" | "ceil" | "trunc" | "roundEven")
  | ("cast" | "bitcast" | "fromFloat16" | "toFloat16" | "fromBfloat16" | "toBfloat16")
  | Transcendental;

/** Over bool, "min" is all and "max" is any. */
export type ReduceOp = "add" | "mul" | "min" | "max";

interface Typed {
  readonly type: ScalarType;
}

export interface Constant extends Typed {
  readonly kind: "constant";
  readonly value: ScalarValue;
}

/** An index as an int32. */
export interface IndexValue extends Typed {
  readonly kind: "index";
  readonly index: Index;
  /** Whether its range may no longer decide anything, since it is in code that other ranges will share. */
  readonly isSealed: boolean;
}

/** One element of a primitive's result. The position is always in bounds. */
export interface Read extends Typed {
  readonly kind: "read";
  readonly source: Primitive;
  readonly position: Index;
}

export interface Alu extends Typed {
  readonly kind: "alu";
  readonly op: AluOp;
  readonly operands: readonly Expr[];
}

/** Of a select that `withShortcut` made: the value that is right everywhere, but seldom needed. */
export function rareSideOf(expr: Expr): Expr | undefined {
  const side = expr.kind === "alu" && expr.op === "select" ? expr.operands[1] : undefined;
  return side?.kind === "alu" && side.op === "rare" ? side.operands[0] : undefined;
}

/** Combines the body over nested loops, in an order that depends only on the extents and the target. */
export interface Reduction extends Typed {
  readonly kind: "reduce";
  readonly op: ReduceOp;
  readonly loops: readonly Counter[];
  readonly body: Expr;
}

/** A pair of floats. Only lowerings see one: primitives hold the parts. */
export interface Complex extends Typed {
  readonly kind: "complex";
  readonly real: Expr;
  readonly imag: Expr;
}

export type Expr = Constant | IndexValue | Read | Alu | Reduction | Complex;

const STORED_TYPES: Partial<Record<DType, StoredType>> = {
  float16: "uint16",
  bfloat16: "uint16",
  complex64: "float32",
  complex128: "float64",
  string: "object",
  resource: "object",
  variant: "object",
};

export function storedTypeOf(dtype: DType): StoredType {
  return STORED_TYPES[dtype] ?? (dtype as StoredType);
}

export const isNarrow = (type: StoredType): type is Exclude<StoredType, ScalarType> =>
  type.endsWith("8") || type.endsWith("16");

export const loadedTypeOf = (type: StoredType): ScalarType => (isNarrow(type) ? "int32" : type);

export const isFloatType = (type: StoredType): boolean => type === "float32" || type === "float64";
export const isBigType = (type: StoredType): boolean => type === "int64" || type === "uint64";
export const isUnsignedType = (type: StoredType): boolean => type.startsWith("uint");
export const is64Bit = (type: StoredType): boolean => type.endsWith("64");

export function storedBytes(type: StoredType): number {
  if (type === "object") return 0;
  if (type === "bool" || type.endsWith("8")) return 1;
  return Number(type.slice(-2)) / 8;
}
