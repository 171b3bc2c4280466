// The ops that have one right answer give it, bit for bit.

import assert from "node:assert/strict";
import { test } from "node:test";
import { expandAlu } from "../../../src/compiler/expand/expand.ts";
import { alu, exactConstant } from "../../../src/compiler/ir/build.ts";
import type { Alu, AluOp, Expr, ScalarType } from "../../../src/compiler/ir/expr.ts";
import { bitcast, cast, fma, less, max, rem, select } from "../../../src/compiler/ir/math.ts";
import { times } from "../../../src/core/arrays.ts";
import { bfloat16ToNumber, float16ToNumber } from "../../../src/core/half.ts";
import { evaluate, isSubnormal, programOf, RUNNERS, type Value } from "./runners.ts";
import {
  around,
  edgeValues,
  FLOATS,
  INTEGERS,
  randomValue,
  randomValues,
  rounded,
  rowsOf,
  uniform,
} from "./samples.ts";

const TYPES = [...FLOATS, ...INTEGERS, "bool"] as const;
const COMPARISONS: AluOp[] = ["less", "lessEqual", "equal"];
const SHARED: AluOp[] = ["add", "sub", "mul", "div", "rem", "min", "max", ...COMPARISONS];

function check(label: string, types: ScalarType[], build: (...inputs: Expr[]) => Expr, rows: Value[][], oracle?) {
  const program = programOf(types, build);
  const { original, inputs } = program;
  const expected = oracle ? rows.map((row) => oracle(...row)) : evaluate(original, inputs, rows);
  const eitherZero = original.kind === "alu" && (original.op === "min" || original.op === "max");
  // A product that rounds up to the smallest normal number may be flushed before it is rounded.
  const unrounded = (at: number) =>
    original.op === "mul" && original.type.startsWith("float") ? expected[at] * (1 - 2 ** -52) : expected[at];
  const meetsSubnormal = (at: number) =>
    isSubnormal(unrounded(at), original.type) || rows[at].some((value, column) => isSubnormal(value, types[column]));
  for (const runner of RUNNERS) {
    runner.run(program, rows).forEach((actual, at) => {
      if (Object.is(actual, expected[at]) || (eitherZero && actual === expected[at])) return;
      if (runner.flushesSubnormals && meetsSubnormal(at)) return;
      assert.fail(`${label}(${rows[at]}) of ${types} on ${runner.name}: got ${actual}, expected ${expected[at]}`);
    });
  }
}

const applying =
  (op: AluOp, type?: ScalarType) =>
  (...operands: Expr[]) =>
    alu(op, operands, type ?? (COMPARISONS.includes(op) ? "bool" : operands[0].type));

function checkOps(type: ScalarType, unary: AluOp[], binary: AluOp[]): void {
  const [singles, pairs] = [rowsOf([type], 300), rowsOf([type, type], 1000)];
  for (const op of unary) check(op, [type], applying(op), singles);
  for (const op of binary) check(op, [type, type], applying(op), pairs);
}

function checkWithConstants(op: AluOp, type: ScalarType, constants: Value[], rowsFor: (constant) => Value[][]): void {
  for (const value of constants) {
    check(`${op} by ${value} `, [type], (x) => applying(op)(x, exactConstant(value, type)), rowsFor(value));
  }
}

for (const type of FLOATS) {
  test(`arithmetic on ${type}`, () => {
    checkOps(type, ["neg", "abs", "sqrt", "floor", "ceil", "trunc", "roundEven"], SHARED);
    check("fma", [type, type, type], fma, [
      [2, 3, 4],
      [-0.5, 8, 1],
    ]);
  });

  test(`min and max of ${type} keep NaN beside a constant`, () => {
    const rows = rowsOf([type], 20);
    for (const op of ["min", "max"] as const) checkWithConstants(op, type, [0, 6, Number.NaN], () => rows);
    check("max", [type], (x) => max(0, x), rows);
  });

  test(`the remainder of ${type} is exact at ordinary sizes`, () => {
    const rows = times(1000, (at) => [uniform(-1000, 1000, type), at % 2 ? uniform(-9, 9, type) : at / 8]);
    const multiples = times(200, (at) => [at * 21 * 2 ** (at % 90), 7]);
    check("rem", [type, type], rem, [...rows, ...multiples]);
    const dividends = rowsOf([type], 100);
    checkWithConstants("rem", type, [0, 1, -3, rounded(0.1, type), Number.POSITIVE_INFINITY], () => dividends);
  });
}

for (const type of [...INTEGERS, "bool"] as const) {
  test(`arithmetic on ${type}`, () => {
    const wordOnly: AluOp[] = type.endsWith("64") ? [] : ["mulHigh"];
    checkOps(type, ["neg", "abs", "not"], [...SHARED, "and", "or", "xor", "shiftLeft", "shiftRight", ...wordOnly]);
  });
}

for (const type of INTEGERS) {
  test(`${type} divided and shifted by constants`, () => {
    const rows = rowsOf([type], 60);
    const nearMultiples = (divisor: Value) => {
      const [a, b] = [BigInt(randomValue(type)), BigInt(divisor) || 1n];
      const wrapped = [-1n, 0n].map((step) => cast((a / b) * b + step, type));
      return wrapped.map((constant) => [constant.value]);
    };
    const rowsFor = (divisor: Value) => [...rows, ...times(20, () => nearMultiples(divisor)).flat()];
    const constants = [...edgeValues(type), ...randomValues(8, type)];
    for (const op of ["div", "rem"] as const) checkWithConstants(op, type, constants, rowsFor);
    for (const op of ["shiftLeft", "shiftRight"] as const)
      checkWithConstants(op, type, constants.slice(0, 20), () => rows);
  });
}

test("select takes a comparison of either width", () => {
  for (const type of TYPES) {
    for (const compared of FLOATS) {
      const rows = times(64, () => [randomValue(compared), randomValue(type), randomValue(type)]);
      check("select", [compared, type, type], (x, a, b) => select(less(x, 0), a, b), rows);
    }
  }
});

/** Rounds once, by choosing the nearest of the candidates. A tie is exact in float64, so it is already right. */
function nearestFloat32(value: bigint): number {
  if (BigInt(Number(value)) === value) return Math.fround(Number(value));
  const distance = (x: number) => Math.abs(Number(BigInt(x) - value));
  return around(Number(value), "float32").toSorted((a, b) => distance(a) - distance(b))[0];
}

for (const from of TYPES) {
  test(`casts from ${from}`, () => {
    const rows = rowsOf([from], 300);
    const isBig = from.endsWith("int64");
    if (from.startsWith("float"))
      rows.push(...times(700, (at) => [rounded(uniform(-1, 1, from) * 2 ** (at % 70), from)]));
    if (isBig) rows.push(...[-1n, 0n, 1n].flatMap((step) => [1n, 3n].map((k) => [2n ** 60n + k * 2n ** 36n + step])));
    for (const to of TYPES) {
      check(`cast to ${to} `, [from], (x) => cast(x, to), rows, isBig && to === "float32" ? nearestFloat32 : undefined);
    }
  });
}

test("bitcasts keep the bits", () => {
  check("bitcast", ["int32"], (x) => bitcast(x, "float32"), rowsOf(["int32"], 50));
  check("bitcast", ["float64"], (x) => bitcast(x, "uint64"), [[1.5], [-0]]);
});

for (const [name, decode] of [
  ["Float16", float16ToNumber],
  ["Bfloat16", bfloat16ToNumber],
] as const) {
  test(`every ${name} converts to float32, and ties convert back to even`, () => {
    check(
      `from${name}`,
      ["int32"],
      applying(`from${name}`, "float32"),
      times(2 ** 16, (bits) => [bits]),
    );
    const patterns = [...times(2 ** 11, (bits) => bits), ...times(2 ** 11, (at) => 31 * at), 0x7bfe, 0x7f7e];
    const ties = [65520, ...patterns.map((bits) => (decode(bits) + decode(bits + 1)) / 2)].filter(Number.isFinite);
    const rows = [...rowsOf(["float32"], 2000), ...ties.flatMap((tie) => around(tie, "float32").map((x) => [x]))];
    check(`to${name}`, ["float32"], applying(`to${name}`, "int32"), rows);
  });
}

test("objects are left to the reference target", () => {
  const [condition] = programOf(["bool"], (x) => x).inputs;
  const [a, b] = times(2, () => exactConstant(new Uint8Array(1), "object"));
  assert.equal(expandAlu(select(condition, a, b) as Alu), undefined);
});
