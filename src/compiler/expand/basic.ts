// The basic ALU ops: those that `vector/emit-alu.ts` writes directly, nearly all as one instruction.

import type { Alu, AluOp, ScalarType } from "../ir/expr.ts";

const ANY: readonly AluOp[] = ["select", "rare", "equal", "bitcast"];
const BITWISE: readonly AluOp[] = [...ANY, "and", "or", "xor", "not"];
const ARITHMETIC: readonly AluOp[] = ["add", "sub", "mul", "neg"];
const INTEGER: readonly AluOp[] = [...BITWISE, ...ARITHMETIC];
const WORD: readonly AluOp[] = [...INTEGER, "mulHigh", "shiftLeft", "shiftRight"];
const ROUNDINGS: readonly AluOp[] = ["floor", "ceil", "trunc", "roundEven"];
const ORDER: readonly AluOp[] = ["less", "min", "max"];
const FLOAT: readonly AluOp[] = [
  ...ANY,
  ...ARITHMETIC,
  ...ROUNDINGS,
  ...ORDER,
  "lessEqual",
  "div",
  "fma",
  "abs",
  "sqrt",
];

const OPS: Record<ScalarType, readonly AluOp[]> = {
  float32: FLOAT,
  float64: FLOAT,
  int32: [...WORD, ...ORDER],
  uint32: WORD,
  int64: [...INTEGER, "less"],
  uint64: INTEGER,
  bool: BITWISE,
  object: [],
};

const CASTS: Partial<Record<ScalarType, readonly ScalarType[]>> = {
  float32: ["float64", "int32"],
  float64: ["float32", "int32"],
  int32: ["float32", "float64", "int64", "uint64"],
  int64: ["int32", "uint32"],
  uint64: ["int32", "uint32"],
};

export function isBasic({ op, operands, type: to }: Alu): boolean {
  const { type, kind } = operands[operands.length - 1];
  if (op === "cast") return CASTS[type]?.includes(to) ?? false;
  if (OPS[type].includes(op)) return true;
  // 64-bit lanes shift only by a constant, and only zeros come in.
  const isLogicalShift = type === "uint64" ? op.startsWith("shift") : type === "int64" && op === "shiftLeft";
  return isLogicalShift && kind === "constant";
}
