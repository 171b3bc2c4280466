// The meaning of each ALU op on one element, in plain TypeScript. Constant folding and the reference target use it,
// and generated code is tested against it.

import { byteKey } from "../../core/elements.ts";
import { internal } from "../../core/errors.ts";
import { bfloat16ToNumber, float16ToNumber, numberToBfloat16, numberToFloat16, roundToEven } from "../../core/half.ts";
import { erf, erfc } from "./error-function.ts";
import { type AluOp, isBigType, isFloatType, type ReduceOp, type ScalarType, type ScalarValue } from "./expr.ts";

export type ScalarFunction = (a: ScalarValue, b: ScalarValue, c: ScalarValue) => ScalarValue;
type Table<T> = Partial<Record<AluOp, (a: T, b: T, c: T) => T>>;

/** JavaScript's differs from C's where the base is 1 or -1. */
function power(base: number, exponent: number): number {
  const isOne = base === 1 || (base === -1 && Math.abs(exponent) === Number.POSITIVE_INFINITY);
  return isOne ? 1 : base ** exponent;
}

const FLOAT: Table<number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  rem: (a, b) => a % b,
  // Both give NaN if either operand is NaN. Of two zeros, either may be the result.
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  fma: (a, b, c) => a * b + c,
  neg: (a) => -a,
  abs: Math.abs,
  sqrt: Math.sqrt,
  floor: Math.floor,
  ceil: Math.ceil,
  trunc: Math.trunc,
  roundEven: roundToEven,
  exp: Math.exp,
  expm1: Math.expm1,
  log: Math.log,
  log1p: Math.log1p,
  tanh: Math.tanh,
  sin: Math.sin,
  cos: Math.cos,
  atan: Math.atan,
  erf,
  erfc,
  pow: power,
};

/** Results wrap. Division rounds toward zero; by zero, it and the remainder give 0. Shift counts are taken modulo 32. */
const INTEGER: Table<number> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => Math.imul(a, b),
  div: (a, b) => (b === 0 ? 0 : Math.trunc(a / b)),
  rem: (a, b) => (b === 0 ? 0 : a % b),
  min: (a, b) => Math.min(a, b),
  max: (a, b) => Math.max(a, b),
  neg: (a) => -a,
  abs: Math.abs,
  mulHigh: (a, b) => Number((BigInt(a >>> 0) * BigInt(b >>> 0)) >> 32n),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  not: (a) => ~a,
  shiftLeft: (a, b) => a << b,
  shiftRight: (a, b) => (a < 0 ? a >> b : a >>> b),
};

const BIG_INTEGER: Table<bigint> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0n ? 0n : a / b),
  rem: (a, b) => (b === 0n ? 0n : a % b),
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a > b ? a : b),
  neg: (a) => -a,
  abs: (a) => (a < 0n ? -a : a),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
  not: (a) => ~a,
  shiftLeft: (a, b) => a << (b & 63n),
  shiftRight: (a, b) => a >> (b & 63n),
};

const WRAP: Record<ScalarType, (value: never) => ScalarValue> = {
  float32: Math.fround,
  float64: (value: number) => value,
  int32: (value: number) => value | 0,
  uint32: (value: number) => value >>> 0,
  int64: (value: bigint) => BigInt.asIntN(64, value),
  uint64: (value: bigint) => BigInt.asUintN(64, value),
  bool: (value: number) => value & 1,
  object: (value: unknown) => value,
};

/** Out of range or NaN gives the lowest signed value, as in TensorFlow on x86. Unsigned results wrap from int64. */
function floatToInteger(x: number, to: ScalarType): ScalarValue {
  if (to === "int32") return Math.abs(x) < 2 ** 31 ? x | 0 : -(2 ** 31);
  const limit = to === "uint64" ? 2 ** 64 : 2 ** 63;
  return convert(x >= -(2 ** 63) && x < limit ? BigInt(Math.trunc(x)) : -(2n ** 63n), "int64", to);
}

export function convert(value: ScalarValue, from: ScalarType, to: ScalarType): ScalarValue {
  if (to === "object") return value;
  if (to === "bool") return Number(value) === 0 ? 0 : 1;
  if (isFloatType(to)) return WRAP[to](Number(value) as never);
  if (isFloatType(from)) return floatToInteger(value as number, to);
  if (isBigType(to)) return WRAP[to](BigInt(value as number) as never);
  return WRAP[to]((typeof value === "bigint" ? Number(BigInt.asIntN(32, value)) : value) as never);
}

const pattern = new ArrayBuffer(8);
const PATTERN_AS: Partial<Record<ScalarType, { [position: number]: ScalarValue }>> = {
  float32: new Float32Array(pattern),
  float64: new Float64Array(pattern),
  int32: new Int32Array(pattern),
  uint32: new Uint32Array(pattern),
  int64: new BigInt64Array(pattern),
  uint64: new BigUint64Array(pattern),
};

export function reinterpretBits(value: ScalarValue, from: ScalarType, to: ScalarType): ScalarValue {
  const [written, read] = [PATTERN_AS[from], PATTERN_AS[to]];
  if (!written || !read) throw internal(`cannot bitcast ${from} to ${to}.`);
  written[0] = value;
  return read[0];
}

const BY_ANY_TYPE: Table<never> = {
  less: (a, b) => Number(a < b) as never,
  lessEqual: (a, b) => Number(a <= b) as never,
  equal: (a, b) => Number(a === b) as never,
  select: (condition, a, b) => (condition ? a : b),
  rare: (a) => a,
  fromFloat16: (bits) => float16ToNumber(bits) as never,
  toFloat16: (x) => numberToFloat16(x) as never,
  fromBfloat16: (bits) => bfloat16ToNumber(bits) as never,
  toBfloat16: (x) => numberToBfloat16(x) as never,
};

/** @param from The type of the last operand. */
export function scalarFunction(op: AluOp, from: ScalarType, to: ScalarType): ScalarFunction {
  if (op === "cast") return (value) => convert(value, from, to);
  if (op === "bitcast") return (value) => reinterpretBits(value, from, to);
  if (op === "equal" && from === "object")
    return (a, b) => Number(byteKey(a as Uint8Array) === byteKey(b as Uint8Array));
  const shared = BY_ANY_TYPE[op];
  if (shared) return shared as unknown as ScalarFunction;

  const table = isFloatType(from) ? FLOAT : isBigType(from) ? BIG_INTEGER : INTEGER;
  const compute = table[op] as ((a: unknown, b: unknown, c: unknown) => never) | undefined;
  if (!compute || from === "object") throw internal(`there is no ${op} of ${from}.`);
  const wrap = WRAP[to];
  return (a, b, c) => wrap(compute(a, b, c));
}

const EXTREMES: Partial<Record<ScalarType, readonly [ScalarValue, ScalarValue]>> = {
  int32: [-(2 ** 31), 2 ** 31 - 1],
  uint32: [0, 2 ** 32 - 1],
  int64: [-(2n ** 63n), 2n ** 63n - 1n],
  uint64: [0n, 2n ** 64n - 1n],
  bool: [0, 1],
};

/** The result of reducing no elements. */
export function identityOf(op: ReduceOp, type: ScalarType): ScalarValue {
  if (op === "add" || op === "mul") return convert(op === "add" ? 0 : 1, "int32", type);
  const [lowest, highest] = EXTREMES[type] ?? [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY];
  return op === "max" ? lowest : highest;
}
