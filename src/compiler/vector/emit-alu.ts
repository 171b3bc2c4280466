// Vector instructions for constants and for the basic ALU ops, which `expand/basic.ts` lists.
// A bool is a mask in 32-bit lanes, whatever it was computed from and whatever it selects.

import { internal } from "../../core/errors.ts";
import { reinterpretBits } from "../ir/alu.ts";
import { numberConstant } from "../ir/build.ts";
import { type Alu, type Constant, type Expr, is64Bit, isFloatType, type ScalarType } from "../ir/expr.ts";
import type { Vector, VectorBuilder } from "./builder.ts";
import type { ShiftOp, VectorOp } from "./code.ts";

const integerLanes = (type: ScalarType): "i32" | "i64" => (is64Bit(type) ? "i64" : "i32");
const floatLanes = (type: ScalarType): "f32" | "f64" => (is64Bit(type) ? "f64" : "f32");
const lanesOf = (type: ScalarType) => (isFloatType(type) ? floatLanes(type) : integerLanes(type));

export function emitConstant(v: VectorBuilder, { type, value }: Constant): Vector {
  if (type === "bool") return v.constant([value ? -1 : 0]);
  if (!is64Bit(type)) return v.constant([reinterpretBits(value, type, "uint32") as number]);
  const bits = reinterpretBits(value, type, "uint64") as bigint;
  return v.constant([Number(bits & 0xffffffffn), Number(bits >> 32n)]);
}

function emitNumber(v: VectorBuilder, value: number, type: ScalarType): Vector {
  return emitConstant(v, numberConstant(value, type));
}

function emitComparison(v: VectorBuilder, op: VectorOp, type: ScalarType, a: Vector, b: Vector): Vector {
  const mask = v.apply(op, a, b);
  return is64Bit(type) ? v.apply("i64.toI32", mask) : mask;
}

function emitFloatAbs(v: VectorBuilder, type: ScalarType, x: Vector): Vector {
  return v.apply(`${integerLanes(type)}.and`, x, v.constant(is64Bit(type) ? [-1, 0x7fffffff] : [0x7fffffff]));
}

const isNumberConstant = (expr: Expr): boolean => expr.kind === "constant" && !Number.isNaN(expr.value);

/** The instruction gives its second operand if either is NaN, so the one that may be NaN goes second. */
function emitExtremum(v: VectorBuilder, name: "min" | "max", expr: Alu, a: Vector, b: Vector): Vector {
  if (!isFloatType(expr.type)) return v.apply(`i32.${name}`, a, b);
  const op: VectorOp = `${floatLanes(expr.type)}.${name}`;
  if (isNumberConstant(expr.operands[0])) return v.apply(op, a, b);
  if (isNumberConstant(expr.operands[1])) return v.apply(op, b, a);
  // The two orders agree on numbers, and setting more bits of a NaN leaves it one.
  return v.apply(`${integerLanes(expr.type)}.or`, v.apply(op, a, b), v.apply(op, b, a));
}

function emitShift(v: VectorBuilder, name: "shiftLeft" | "shiftRight", expr: Alu, x: Vector, counts: Vector): Vector {
  const isSigned = name === "shiftRight" && expr.type === "int32";
  const op: ShiftOp = isSigned ? "i32.shiftRightSigned" : `${integerLanes(expr.type)}.${name}`;
  const count = expr.operands[1];
  if (count.kind !== "constant") return v.apply(op as VectorOp, x, v.apply("i32.and", counts, v.constant([31])));
  const distance = Number(BigInt.asUintN(is64Bit(expr.type) ? 6 : 5, BigInt(count.value as number | bigint)));
  return distance === 0 ? x : v.shift(op, x, distance);
}

function emitCast(v: VectorBuilder, from: ScalarType, to: ScalarType, x: Vector): Vector {
  const converted = v.apply(`${lanesOf(from)}.to${lanesOf(to).toUpperCase()}` as VectorOp, x);
  if (!isFloatType(from) || isFloatType(to)) return converted;
  // Targets differ on what is out of range.
  const limit = emitNumber(v, 2 ** 31, from);
  const fits = emitComparison(v, `${floatLanes(from)}.lt`, from, emitFloatAbs(v, from, x), limit);
  return v.apply("i32.select", fits, converted, v.constant([2 ** 31]));
}

/** @param operands The vectors that hold `expr.operands`. */
export function emitBasic(v: VectorBuilder, expr: Alu, operands: readonly Vector[]): Vector {
  const { op } = expr;
  const { type } = expr.operands[expr.operands.length - 1];
  const [a, b, c] = operands;
  switch (op) {
    case "add":
    case "sub":
    case "mul":
      return v.apply(`${lanesOf(type)}.${op}`, a, b);
    case "div":
    case "fma":
    case "sqrt":
    case "floor":
    case "ceil":
    case "trunc":
      return v.apply(`${floatLanes(type)}.${op}`, ...operands);
    case "roundEven":
      return v.apply(`${floatLanes(type)}.nearest`, a);
    case "min":
    case "max":
      return emitExtremum(v, op, expr, a, b);
    case "neg":
      if (isFloatType(type)) return v.apply(`${integerLanes(type)}.xor`, a, emitNumber(v, -0, type));
      return v.apply(`${integerLanes(type)}.sub`, v.constant([0]), a);
    case "abs":
      return emitFloatAbs(v, type, a);
    case "mulHigh":
      return v.apply("i32.mulHighUnsigned", a, b);
    case "and":
    case "or":
    case "xor":
      return v.apply(`${integerLanes(type)}.${op}`, a, b);
    case "not":
      return v.apply(`${integerLanes(type)}.xor`, a, v.constant([-1]));
    case "shiftLeft":
    case "shiftRight":
      return emitShift(v, op, expr, a, b);
    case "less":
      return emitComparison(v, `${lanesOf(type)}.lt`, type, a, b);
    case "lessEqual":
      return emitComparison(v, `${floatLanes(type)}.le`, type, a, b);
    case "equal":
      return emitComparison(v, `${lanesOf(type)}.eq`, type, a, b);
    case "select":
      return v.apply(`${integerLanes(type)}.select`, is64Bit(type) ? v.apply("i32.toI64", a) : a, b, c);
    case "cast":
      return emitCast(v, type, expr.type, a);
    case "rare":
    case "bitcast":
      return a;
    default:
      throw internal(`${op} of ${type} must be expanded before it is emitted.`);
  }
}
