// Constructors of real expressions. They check types, fold constants, and apply rewrites that hold for every value.

import { getOrCreate } from "../../core/arrays.ts";
import { internal } from "../../core/errors.ts";
import { isSurelyAtMost, isSurelyBelow } from "../../core/size.ts";
import { convert, identityOf, type ScalarFunction, scalarFunction } from "./alu.ts";
import {
  type AluOp,
  type Constant,
  type Expr,
  isBigType,
  isFloatType,
  loadedTypeOf,
  type ReduceOp,
  type ScalarType,
  type ScalarValue,
} from "./expr.ts";
import { type Counter, Index, type IndexLike, newAtomKey } from "./indexing.ts";
import { isPortable } from "./portable.ts";
import { constantAt, type Primitive } from "./primitive.ts";

/** A constant from a value that is already of the type. */
export function exactConstant(value: ScalarValue, type: ScalarType): Constant {
  return { kind: "constant", type, value };
}

/** Integers wrap, so a bit pattern may be written signed or unsigned. */
export function numberConstant(value: number | bigint | boolean, type: ScalarType): Constant {
  const isWhole = typeof value !== "number" || (Number.isInteger(value) && !isFloatType(type));
  return exactConstant(isWhole ? convert(BigInt(value), "int64", type) : convert(value, "float64", type), type);
}

/** An index as an int32 expression. */
export function fromIndex(value: IndexLike): Expr {
  const index = Index.of(value);
  if (index.isConstant) return numberConstant(index.offset, "int32");
  return { kind: "index", type: "int32", index, isSealed: false };
}

/** The index that an int32 expression is known to equal, if any. */
function asIndex(expr: Expr): Index | undefined {
  if (expr.kind === "index") return expr.isSealed ? undefined : expr.index;
  return expr.kind === "constant" && expr.type === "int32" ? Index.of(expr.value as number) : undefined;
}

/** Atoms of one expression must have equal keys. */
const dataKeys = new WeakMap<Expr, string>();

/** An int32 expression that is known to lie in the range, as an index. */
export function indexFromData(expr: Expr, lowest: number, highest: number): Index {
  const known = asIndex(expr);
  if (known) return known.clamp(lowest, highest);
  return Index.of({ kind: "data", expr, key: getOrCreate(dataKeys, expr, () => newAtomKey("d")), lowest, highest });
}

export function read(source: Primitive, position: Index): Expr {
  const type = loadedTypeOf(source.type);
  // No loop reaches a read of nothing, or it is never selected; but it must have no address.
  if (source.size === 0) return type === "object" ? exactConstant(new Uint8Array(0), type) : numberConstant(0, type);
  const known = constantAt(source, position);
  if (known) return exactConstant(known.value, type);
  return { kind: "read", type, source, position: position.within(source.size) };
}

export function reduction(op: ReduceOp, allLoops: readonly Counter[], body: Expr): Expr {
  if (allLoops.some((loop) => loop.extent === 0)) return exactConstant(identityOf(op, body.type), body.type);
  const loops = allLoops.filter((loop) => loop.extent !== 1);
  return loops.length === 0 ? body : { kind: "reduce", type: body.type, op, loops, body };
}

/** Floats have no neutral operand: adding 0 turns -0 into 0, and multiplying by 1 may flush a subnormal number. */
const isNeutral = (expr: Expr, value: number): boolean =>
  expr.kind === "constant" && !isFloatType(expr.type) && Number(expr.value) === value;

const INVERSES: Partial<Record<AluOp, AluOp>> = {
  toFloat16: "fromFloat16",
  toBfloat16: "fromBfloat16",
  not: "not",
  neg: "neg",
};

/** Decides a comparison of indices by their ranges. */
function compareIndices(op: AluOp, a: Expr, b: Expr): Expr | undefined {
  const [left, right] = [asIndex(a), asIndex(b)];
  if (!left || !right) return undefined;
  const { lowest, highest } = left.sub(right);
  const truth = (value: boolean): Expr => numberConstant(value, "bool");
  if (op === "equal") {
    if (isSurelyBelow(0, lowest) || isSurelyBelow(highest, 0)) return truth(false);
    return lowest === 0 && highest === 0 ? truth(true) : undefined;
  }
  const firstFalse = op === "less" ? 0 : 1;
  if (isSurelyBelow(highest, firstFalse)) return truth(true);
  return isSurelyAtMost(firstFalse, lowest) ? truth(false) : undefined;
}

function simplify(op: AluOp, operands: readonly Expr[], type: ScalarType): Expr | undefined {
  const [a, b, c] = operands;
  if (a.kind === "alu" && a.op === INVERSES[op]) return a.operands[0];
  switch (op) {
    case "select":
      if (a.kind === "constant") return a.value ? b : c;
      return b === c ? b : undefined;
    case "add":
      if (isNeutral(a, 0)) return b;
      return isNeutral(b, 0) ? a : undefined;
    case "mul":
      if (isNeutral(a, 1)) return b;
      return isNeutral(b, 1) ? a : undefined;
    case "sub":
    case "shiftLeft":
    case "shiftRight":
      return isNeutral(b, 0) ? a : undefined;
    case "div":
      return isNeutral(b, 1) ? a : undefined;
    case "and":
    case "or": {
      const [known, other] = a.kind === "constant" ? [a, b] : [b, a];
      if (type !== "bool" || known.kind !== "constant") return undefined;
      return known.value === (op === "and" ? 1 : 0) ? other : known;
    }
    case "less":
    case "lessEqual":
    case "equal":
      return compareIndices(op, a, b);
    case "bitcast":
      return a.type === type ? a : undefined;
    case "cast": {
      const undoesWidening = a.kind === "alu" && a.op === "cast" && a.operands[0].type === "int32" && isBigType(a.type);
      if (undoesWidening && type === "int32") return a.operands[0];
      return a.type === type ? a : undefined;
    }
    default:
      return undefined;
  }
}

function fold(op: AluOp, operands: readonly Constant[], type: ScalarType, compute: ScalarFunction): Expr | undefined {
  const values = operands.map((operand) => operand.value);
  const result = compute(values[0], values[1], values[2]);
  return isPortable(op, operands[operands.length - 1].type, type, values, result)
    ? exactConstant(result, type)
    : undefined;
}

export function alu(op: AluOp, operands: readonly Expr[], type: ScalarType): Expr {
  const from = operands[operands.length - 1].type;
  if (op === "cast" && from === type && operands[0].kind !== "complex" && operands[0].kind !== "constant")
    return operands[0];
  const agree = operands.every((operand, at) => operand.type === (op === "select" && at === 0 ? "bool" : from));
  if (!agree || operands.some((operand) => operand.kind === "complex")) {
    const types = operands.map((operand) => (operand.kind === "complex" ? "complex" : operand.type));
    throw internal(`${op} cannot take (${types.join(", ")}).`);
  }
  const compute = scalarFunction(op, from, type);
  const simpler = operands.every((operand) => operand.kind === "constant")
    ? fold(op, operands, type, compute)
    : simplify(op, operands, type);
  return simpler ?? { kind: "alu", type, op, operands };
}
