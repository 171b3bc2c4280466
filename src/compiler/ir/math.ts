// Arithmetic on expressions, as lowerings write it. A plain number takes the type of the other operands.
// `add`, `sub`, `mul`, `div`, `neg`, `equal`, `select` and `cast` also take complex expressions.

import { bytesPerElement, type DType, isComplex, isHalf, isSignedInteger, realPartOf } from "../../core/dtype.ts";
import { internal } from "../../core/errors.ts";
import { isOpen } from "../../core/size.ts";
import { alu, exactConstant, fromIndex, numberConstant, reduction } from "./build.ts";
import { type AluOp, type Expr, isNarrow, loadedTypeOf, type ReduceOp, type ScalarType, storedTypeOf } from "./expr.ts";
import { Index, newCounter } from "./indexing.ts";

/** An index counts as an int32. An open size counts as a plain number. */
export type ExprLike = Expr | Index | number | bigint | boolean;

const isPlain = (value: ExprLike): value is number | bigint | boolean => typeof value !== "object" || isOpen(value);

export function toExpr(value: ExprLike, type: ScalarType = "float32"): Expr {
  if (value instanceof Index) return fromIndex(value);
  if (!isPlain(value)) return value;
  if (isOpen(value)) return alu("cast", [fromIndex(value as number)], type);
  return numberConstant(value, typeof value === "boolean" ? "bool" : type);
}

function unify(values: readonly ExprLike[]): Expr[] {
  const typed = values.find((value) => !isPlain(value));
  const type = typed && toExpr(typed).type;
  return values.map((value) => toExpr(value, type || undefined));
}

/** The type that arithmetic on a dtype is done in; for a complex dtype, on its parts. */
export function computeTypeOf(dtype: DType): ScalarType {
  return isHalf(dtype) ? "float32" : loadedTypeOf(storedTypeOf(dtype));
}

/** A constant in the type that `dtype` computes in. A string's value is its bytes. */
export function constant(value: number | bigint | boolean | object, dtype: DType): Expr {
  if (isOpen(value)) return cast(value as number, dtype);
  if (typeof value === "object") return exactConstant(value, "object");
  if (dtype === "string") return exactConstant(new Uint8Array(0), "object");
  const real = numberConstant(value, computeTypeOf(dtype));
  return isComplex(dtype) ? complex(real, 0) : real;
}

export function complex(real: ExprLike, imag: ExprLike): Expr {
  const parts = unify([real, imag]);
  return { kind: "complex", type: parts[0].type, real: parts[0], imag: parts[1] };
}

export const realPart = (x: Expr): Expr => (x.kind === "complex" ? x.real : x);
export const imagPart = (x: Expr): Expr => (x.kind === "complex" ? x.imag : numberConstant(0, x.type));
export const conjugate = (x: Expr): Expr => (x.kind === "complex" ? complex(x.real, neg(x.imag)) : x);

type Unary = (x: ExprLike) => Expr;
type Binary = (a: ExprLike, b: ExprLike) => Expr;

function unary(op: AluOp): Unary {
  return (x) => {
    const operand = toExpr(x);
    return alu(op, [operand], operand.type);
  };
}

function binary(op: AluOp, onComplex?: (a: Expr, b: Expr) => Expr, resultType?: ScalarType): Binary {
  return (left, right) => {
    const [a, b] = unify([left, right]);
    if (onComplex && (a.kind === "complex" || b.kind === "complex")) return onComplex(a, b);
    return alu(op, [a, b], resultType ?? a.type);
  };
}

function partByPart(combine: Binary, a: Expr, b: Expr): Expr {
  return complex(combine(realPart(a), realPart(b)), combine(imagPart(a), imagPart(b)));
}

function multiplyComplex(a: Expr, b: Expr): Expr {
  if (a.kind !== "complex") return complex(mul(a, realPart(b)), mul(a, imagPart(b)));
  if (b.kind !== "complex") return multiplyComplex(b, a);
  return complex(sub(mul(a.real, b.real), mul(a.imag, b.imag)), add(mul(a.real, b.imag), mul(a.imag, b.real)));
}

/** The divisor is scaled first, so that its squared magnitude neither overflows nor vanishes. */
function divideComplex(a: Expr, b: Expr): Expr {
  if (b.kind !== "complex") return complex(div(realPart(a), b), div(imagPart(a), b));
  const scale = max(abs(b.real), abs(b.imag));
  const scaled = div(b, scale);
  const squaredMagnitude = realPart(mul(scaled, conjugate(scaled)));
  return div(div(mul(a, conjugate(scaled)), squaredMagnitude), scale);
}

export const add: Binary = binary("add", (a, b) => partByPart(add, a, b));
export const sub: Binary = binary("sub", (a, b) => partByPart(sub, a, b));
export const mul: Binary = binary("mul", multiplyComplex);
/** Integers round toward zero, and give 0 when divided by zero. */
export const div: Binary = binary("div", divideComplex);
/** The remainder that has the sign of the dividend, as C's `%` and `fmod`. */
export const rem = binary("rem");
/** NaN if either operand is. */
export const min = binary("min");
export const max = binary("max");
/** Of floats. */
export const pow = binary("pow");
/** The upper half of the 64-bit product of two uint32 values. */
export const mulHigh = binary("mulHigh");
/** Bitwise on integers, logical on bool. */
export const and = binary("and");
export const or = binary("or");
export const xor = binary("xor");
export const not = unary("not");
/** The count is taken modulo the width of the compute type. A right shift keeps the sign of a signed type. */
export const shiftLeft = binary("shiftLeft");
export const shiftRight = binary("shiftRight");
export const less = binary("less", undefined, "bool");
export const lessEqual = binary("lessEqual", undefined, "bool");
export const greater: Binary = (a, b) => less(b, a);
export const greaterEqual: Binary = (a, b) => lessEqual(b, a);
export const equal: Binary = binary(
  "equal",
  (a, b) => and(equal(realPart(a), realPart(b)), equal(imagPart(a), imagPart(b))),
  "bool",
);
export const notEqual: Binary = (a, b) => not(equal(a, b));
export const isNan = (x: Expr): Expr => notEqual(x, x);

export const abs = unary("abs");
export const sqrt = unary("sqrt");
export const floor = unary("floor");
export const ceil = unary("ceil");
export const trunc = unary("trunc");
export const roundEven = unary("roundEven");
export const exp = unary("exp");
export const expm1 = unary("expm1");
export const log = unary("log");
export const log1p = unary("log1p");
export const tanh = unary("tanh");
export const sin = unary("sin");
export const cos = unary("cos");
export const atan = unary("atan");
export const erf = unary("erf");
export const erfc = unary("erfc");

export function neg(value: ExprLike): Expr {
  const x = toExpr(value);
  return x.kind === "complex" ? complex(neg(x.real), neg(x.imag)) : alu("neg", [x], x.type);
}

/** `a * b + c` of floats, rounded once or twice as the target likes. */
export function fma(a: ExprLike, b: ExprLike, c: ExprLike): Expr {
  const operands = unify([a, b, c]);
  return alu("fma", operands, operands[0].type);
}

/** Both sides are computed. If both are plain numbers, the result is a float32. */
export function select(condition: Expr, ifTrue: ExprLike, ifFalse: ExprLike): Expr {
  const [a, b] = unify([ifTrue, ifFalse]);
  if (a.kind === "complex" || b.kind === "complex") return partByPart((x, y) => select(condition, x, y), a, b);
  return alu("select", [condition, a, b], a.type);
}

/**
 * A real `shortcut` where that `holds`, and elsewhere `general`, which a CPU computes only for a vector that needs it. It must be
 * right everywhere, since a GPU computes nothing else.
 */
export function withShortcut(holds: Expr, shortcut: Expr, general: Expr): Expr {
  return select(not(holds), alu("rare", [general], general.type), shortcut);
}

export function allOf(conditions: readonly Expr[]): Expr {
  return conditions.reduce((all, condition) => and(all, condition), toExpr(true));
}

/** Whether `0 <= x < size`. */
export function isWithin(x: Expr | Index, size: number): Expr {
  return and(greaterEqual(x, 0), less(x, size));
}

/** The same bits as another type of the same width. */
export function bitcast(x: Expr, type: ScalarType): Expr {
  return alu("bitcast", [x], type);
}

/** A real value as it is stored: rounded to the bit pattern of a half, or wrapped to a narrow integer. */
export function encode(x: Expr, dtype: DType): Expr {
  const type = computeTypeOf(dtype);
  if ((type === "object") !== (x.type === "object")) throw internal(`cannot cast ${x.type} to ${dtype}.`);
  const converted = alu("cast", [x], type);
  if (isHalf(dtype)) return alu(dtype === "float16" ? "toFloat16" : "toBfloat16", [converted], "int32");
  if (!isNarrow(storedTypeOf(dtype)) || (x.kind === "read" && x.source.type === dtype)) return converted;
  const spareBits = 32 - 8 * bytesPerElement(dtype);
  if (isSignedInteger(dtype)) return shiftRight(shiftLeft(converted, spareBits), spareBits);
  return and(converted, -1 >>> spareBits);
}

export function decode(stored: Expr, dtype: DType): Expr {
  return isHalf(dtype) ? alu(dtype === "float16" ? "fromFloat16" : "fromBfloat16", [stored], "float32") : stored;
}

/** Converts as TensorFlow's Cast does. The result has the value that `dtype` would hold, in its compute type. */
export function cast(value: ExprLike, dtype: DType): Expr {
  const x = toExpr(value, computeTypeOf(dtype));
  if (isComplex(dtype)) return complex(cast(realPart(x), realPartOf(dtype)), cast(imagPart(x), realPartOf(dtype)));
  return decode(encode(realPart(x), dtype), dtype);
}

/** Reduces over a small or inner range, such as a window. `reduce` also splits long ranges among threads. */
export function reduceOver(op: ReduceOp, extents: readonly number[], body: (inner: Index[]) => Expr): Expr {
  const loops = extents.map(newCounter);
  const term = body(loops.map(Index.of));
  if (term.kind !== "complex") return reduction(op, loops, term);
  if (op !== "add") throw internal(`complex numbers cannot be reduced with ${op}.`);
  return complex(reduction(op, loops, term.real), reduction(op, loops, term.imag));
}
