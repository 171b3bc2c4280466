// Each ALU op in WGSL, on edge values and random ones. A shader compiler may assume that there is no NaN and may
// regroup sums, and lavapipe does both, so these also show that the shaders keep it from doing so.

import assert from "node:assert/strict";
import { test } from "node:test";
import { alu } from "../../../src/compiler/ir/build.ts";
import { elementwise } from "../../../src/compiler/ir/map.ts";
import * as m from "../../../src/compiler/ir/math.ts";
import { Value } from "../../../src/compiler/ir/value.ts";
import { times } from "../../../src/core/arrays.ts";
import { powerRows, unaryRows, worstError } from "../../compiler/expand/accuracy.ts";
import { isSubnormal } from "../../compiler/expand/runners.ts";
import { INTEGERS, rowsOf, uniform } from "../../compiler/expand/samples.ts";
import { elementsOn, openMinimalGpu, reference } from "./support.ts";

const gpu = await openMinimalGpu();
const COMPARISONS = ["less", "lessEqual", "equal"];
const SHARED = ["add", "sub", "mul", "div", "rem", "min", "max", ...COMPARISONS];
/** The CPU's, in units of the last place. */
const ERROR_BOUNDS = { exp: 2, expm1: 2, log: 2, log1p: 2, tanh: 4, sin: 3, cos: 3, atan: 2, erf: 3, erfc: 5, pow: 3 };

const applying =
  (op) =>
  (...operands) =>
    alu(op, operands, COMPARISONS.includes(op) ? "bool" : operands[0].type);

/** One column of results for each function. They are computed together, since shaders are slow to compile. */
function evaluateOn(backend, type, functions, rows) {
  const inputs = rows[0].map((_, column) => ({
    value: Value.input(type, [rows.length]),
    elements: rows.map((row) => row[column]),
  }));
  const values = inputs.map(({ value }) => value);
  const outputs = functions.map((compute) => elementwise(values, compute));
  return elementsOn(backend, inputs, outputs, { runs: 1 });
}

/** Subnormal numbers count as zero on a GPU, so the rows that meet one are left out. */
async function checkExact(type, functions, allRows) {
  const rows = allRows.filter((row) => !row.some((value) => isSubnormal(value, type)));
  const [actual, expected] = [
    await evaluateOn(gpu, type, Object.values(functions), rows),
    await evaluateOn(reference, type, Object.values(functions), rows),
  ];
  Object.keys(functions).forEach((name, output) => {
    expected[output].forEach((wanted, at) => {
      const got = actual[output][at];
      const isEitherZero = /min|max/.test(name) && got === wanted;
      if (Object.is(got, wanted) || isEitherZero || (got === 0 && Math.abs(wanted) <= 2 ** -126)) return;
      assert.fail(`${name}(${rows[at]}) of ${type} is ${got}, not ${wanted}`);
    });
  });
}

const byName = (ops) => Object.fromEntries(ops.map((op) => [op, applying(op)]));

test("arithmetic on float32 is exact, with infinities, NaN and signed zeros", async () => {
  const unary = ["neg", "abs", "sqrt", "floor", "ceil", "trunc", "roundEven"];
  await checkExact("float32", byName(unary), rowsOf(["float32"], 1000));
  const multiples = times(500, (at) => [(at + 1) * 3 * (at % 97), at + 1]);
  await checkExact("float32", byName(SHARED), [...rowsOf(["float32", "float32"], 3000), ...multiples]);
});

test("float32 expressions are not simplified as if they were real numbers", async () => {
  const functions = {
    "x - x": (x) => m.sub(x, x),
    "x * 0": (x) => m.mul(x, 0),
    "x + 0": (x) => m.add(x, 0),
    "0 - x": (x) => m.sub(0, x),
    "x / x": (x) => m.div(x, x),
    "x != x": (x) => m.isNan(x),
    "x + 1000 - 1000": (x) => m.sub(m.add(x, 1000), 1000),
    "x * big / big": (x) => m.mul(m.mul(x, 2 ** 100), 2 ** -100),
    "x < infinity": (x) => m.less(x, Number.POSITIVE_INFINITY),
    "max(x, 0)": (x) => m.max(x, 0),
    "min(x, NaN)": (x) => m.min(x, Number.NaN),
    "x < 1 ? x : 1": (x) => m.select(m.less(x, 1), x, 1),
  };
  await checkExact("float32", functions, rowsOf(["float32"], 300));
});

for (const type of [...INTEGERS, "bool"]) {
  test(`arithmetic on ${type} is exact`, async () => {
    const binary = [
      ...SHARED,
      "and",
      "or",
      "xor",
      "shiftLeft",
      "shiftRight",
      ...(type.endsWith("64") ? [] : ["mulHigh"]),
    ];
    await checkExact(type, byName(["neg", "abs", "not"]), rowsOf([type], 300));
    await checkExact(type, byName(binary), rowsOf([type, type], 1000));
  });
}

test("casts between all types are exact", async () => {
  const types = ["float32", ...INTEGERS, "bool"];
  const casts = [...types, "int8", "uint16", "float16", "bfloat16"].map((to) => [
    `cast to ${to}`,
    (x) => m.cast(x, to),
  ]);
  const spread = times(700, (at) => [Math.fround(uniform(-1, 1, "float32") * 2 ** (at % 70))]);
  for (const from of types) {
    // The reference rounds a 64-bit integer twice, which can only go wrong above 2^53.
    const isComparable = ([x]) => typeof x !== "bigint" || Number.isSafeInteger(Number(x)) || x % 2n ** 11n === 0n;
    const rows = [...rowsOf([from], 600).filter(isComparable), ...(from === "float32" ? spread : [])];
    await checkExact(from, Object.fromEntries(casts), rows);
  }
});

test("functions of float32 are as accurate as on the CPU", async () => {
  for (const [op, bound] of Object.entries(ERROR_BOUNDS)) {
    const all = op === "pow" ? powerRows("float32", 200) : unaryRows("float32", 120);
    const rows = all.filter((row) => !row.some((x) => isSubnormal(x, "float32")));
    const [results] = await evaluateOn(gpu, "float32", [applying(op)], rows);
    const runner = { name: "the GPU", flushesSubnormals: true, run: () => Array.from(results) };
    const { ulps, where } = worstError(op, "float32", rows, undefined, [runner]);
    assert.ok(ulps <= bound, `${where}: ${ulps} ulp`);
  }
});
