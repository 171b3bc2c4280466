// Types, constants and ALU ops in WGSL. An op that is missing here is rewritten in these by `compiler/expand`, whose
// functions are more accurate than WGSL's built-in ones have to be.

import { reinterpretBits } from "../../../compiler/ir/alu.ts";
import { type AluOp, type Expr, isBigType, type ScalarType, type ScalarValue } from "../../../compiler/ir/expr.ts";
import { internal } from "../../../core/errors.ts";

/** WGSL has no float64, and no GPU has strings or handles. */
export type GpuType = Exclude<ScalarType, "float64" | "object">;

export const isGpuType = (type: string): boolean => type !== "float64" && type !== "object";

const TYPE_NAMES: Record<GpuType, string> = {
  float32: "f32",
  int32: "i32",
  uint32: "u32",
  int64: "vec2<u32>",
  uint64: "vec2<u32>",
  bool: "bool",
};

export const typeName = (type: ScalarType): string => TYPE_NAMES[type as GpuType];

/** The text of a value, and the expression that it stands for, if any. */
export interface ShaderOperand {
  readonly text: string;
  readonly expr?: Expr;
}

const SMALLEST_NORMAL = 2 ** -126;

function floatLiteral(value: number): string {
  const isOrdinary = Object.is(value, 0) || (Number.isFinite(value) && Math.abs(value) >= SMALLEST_NORMAL);
  if (isOrdinary) return `f32(${value.toExponential()})`;
  return `opaque(${reinterpretBits(value, "float32", "uint32")}u)`;
}

export function literal(value: ScalarValue, type: ScalarType): string {
  if (type === "float32") return floatLiteral(value as number);
  if (type === "bool") return String(value === 1);
  if (!isBigType(type)) return `${typeName(type)}(${value})`;
  const words = [0n, 32n].map((shift) => `${BigInt.asUintN(32, (value as bigint) >> shift)}u`);
  return `vec2(${words.join(", ")})`;
}

type Template = (a: string, b: string, c: string) => string;
type Templates = Partial<Record<AluOp, Template>>;

const infix =
  (operator: string): Template =>
  (a, b) =>
    `${a} ${operator} ${b}`;

const call =
  (name: string): Template =>
  (...operands) =>
    `${name}(${operands.join(", ")})`;

const FLOAT: Templates = {
  add: infix("+"),
  sub: infix("-"),
  mul: infix("*"),
  div: call("divide"),
  fma: call("fma"),
  min: call("min"),
  max: call("max"),
  neg: (a) => `bitcast<f32>(bitcast<u32>(${a}) ^ 0x80000000u)`,
  abs: (a) => `bitcast<f32>(magnitude_bits(${a}))`,
  sqrt: call("square_root"),
  floor: call("floor"),
  ceil: call("ceil"),
  trunc: call("trunc"),
  roundEven: call("round"),
  less: infix("<"),
  lessEqual: infix("<="),
  equal: infix("=="),
};

const BITWISE: Templates = { and: infix("&"), or: infix("|"), xor: infix("^"), not: (a) => `~${a}` };

function wordTemplates(type: "i32" | "u32"): Templates {
  const quotient = call(`quotient_${type}`);
  return {
    ...BITWISE,
    add: infix("+"),
    sub: infix("-"),
    mul: infix("*"),
    div: quotient,
    // GPUs disagree on the % of negative numbers.
    rem: (a, b) => `select(${a} - quotient_${type}(${a}, ${b}) * ${b}, ${type}(0), ${b} == 0)`,
    min: call("min"),
    max: call("max"),
    neg: (a) => `${type}(0) - ${a}`,
    abs: call("abs"),
    mulHigh: (a, b) => `${type}(multiply_high(u32(${a}), u32(${b})))`,
    shiftLeft: (a, b) => `${a} << (u32(${b}) & 31u)`,
    shiftRight: (a, b) => `${a} >> (u32(${b}) & 31u)`,
    less: infix("<"),
    lessEqual: infix("<="),
    equal: infix("=="),
  };
}

function pairTemplates(type: "i64" | "u64"): Templates {
  return {
    ...BITWISE,
    add: call("add_64"),
    sub: call("subtract_64"),
    mul: call("multiply_64"),
    div: call(`quotient_${type}`),
    rem: (a, b) => `remainder_64(${a}, ${b}, quotient_${type}(${a}, ${b}))`,
    min: (a, b) => `select(${b}, ${a}, less_${type}(${a}, ${b}))`,
    max: (a, b) => `select(${a}, ${b}, less_${type}(${a}, ${b}))`,
    neg: (a) => `negate_64(${a}, true)`,
    abs: (a) => (type === "i64" ? `absolute_64(${a})` : a),
    shiftLeft: (a, b) => `shift_left_64(${a}, ${b}.x)`,
    shiftRight: (a, b) => `shift_right_${type}(${a}, ${b}.x)`,
    less: call(`less_${type}`),
    lessEqual: (a, b) => `!less_${type}(${b}, ${a})`,
    equal: (a, b) => `all(${a} == ${b})`,
  };
}

const TEMPLATES: Record<GpuType, Templates> = {
  float32: FLOAT,
  int32: wordTemplates("i32"),
  uint32: wordTemplates("u32"),
  int64: pairTemplates("i64"),
  uint64: pairTemplates("u64"),
  bool: {
    and: infix("&"),
    or: infix("|"),
    min: infix("&"),
    max: infix("|"),
    xor: infix("!="),
    add: infix("!="),
    mul: infix("&"),
    not: (a) => `!${a}`,
    equal: infix("=="),
  },
};

function castFloat(x: string, to: ScalarType): string {
  if (to === "bool") return `is_nan(${x}) | (${x} != 0.0)`;
  if (to === "int32") return `float_to_i32(${x})`;
  const pair = `float_to_64(${x}, ${to === "uint64" ? "0x5f800000u" : "0x5f000000u"})`;
  return to === "uint32" ? `${pair}.x` : pair;
}

function cast(x: string, from: ScalarType, to: ScalarType): string {
  if (from === "float32") return castFloat(x, to);
  if (from === "uint32" && to === "float32") return `u32_to_float(${x})`;
  if (!isBigType(from)) {
    if (!isBigType(to)) return `${typeName(to)}(${x})`;
    return `vec2(u32(${x}), ${from === "int32" ? `u32(${x} >> 31u)` : "0u"})`;
  }
  if (isBigType(to)) return x;
  if (to === "float32") return `${from === "int64" ? "i64" : "u64"}_to_float(${x})`;
  return to === "bool" ? `any(${x} != vec2(0u))` : `${typeName(to)}(${x}.x)`;
}

const ARITHMETIC: ReadonlySet<AluOp> = new Set(["add", "sub", "mul", "div", "fma"]);
const COMPARISONS: ReadonlySet<AluOp> = new Set(["less", "lessEqual", "equal"]);

/** Keeps a compiler from turning `(x + c) - c` into x, and `x * 0` or `x - x` into 0. */
function fenced(op: AluOp, operands: readonly ShaderOperand[]): string[] {
  return operands.map(({ text, expr }, at) => {
    const isStepOfPolynomial = op === "fma" && at === 0 && expr?.kind === "alu" && expr.op === "fma";
    const isComputed = expr?.kind === "alu" && !isStepOfPolynomial;
    const isZero = expr?.kind === "constant" && expr.value === 0;
    if (op === "sub" && at === 1 && expr?.kind !== "constant") return `other_fence(${text})`;
    return isComputed || isZero ? `fence(${text})` : text;
  });
}

function floatOperation(op: AluOp, template: Template, operands: readonly ShaderOperand[]): string {
  const texts = ARITHMETIC.has(op) ? fenced(op, operands) : operands.map(({ text }) => text);
  const plain = template(...(texts as Parameters<Template>));
  const uncertain = operands.filter(({ expr }) => expr?.kind !== "constant" || Number.isNaN(expr.value));
  if (COMPARISONS.has(op)) return uncertain.reduce((test, { text }) => `${test} & !is_nan(${text})`, `(${plain})`);
  if (op !== "min" && op !== "max") return plain;
  return uncertain.reduce((result, { text }) => `select(${result}, ${text}, is_nan(${text}))`, plain);
}

/**
 * Undefined if the op has to be expanded first.
 * @param from The type of the last operand.
 */
export function operation(
  op: AluOp,
  operands: readonly ShaderOperand[],
  from: ScalarType,
  to: ScalarType,
): string | undefined {
  if (!isGpuType(from) || !isGpuType(to)) throw internal(`WGSL has no ${op} from ${from} to ${to}.`);
  const texts = operands.map(({ text }) => text) as Parameters<Template>;
  const [a, b, c] = texts;
  if (op === "select") return `select(${c}, ${b}, ${a})`;
  if (op === "rare") return a;
  if (op === "cast") return cast(a, from, to);
  if (op === "bitcast") return `bitcast<${typeName(to)}>(${a})`;
  const template = TEMPLATES[from as GpuType][op];
  if (!template) return undefined;
  return from === "float32" ? floatOperation(op, template, operands) : template(...texts);
}
