// The transcendental functions are accurate over their whole domains, have C's special values, and stay short.

import assert from "node:assert/strict";
import { test } from "node:test";
import { alu } from "../../../src/compiler/ir/build.ts";
import { type AluOp, is64Bit, type ScalarType } from "../../../src/compiler/ir/expr.ts";
import { cast, div, max, pow } from "../../../src/compiler/ir/math.ts";
import { subexpressions } from "../../../src/compiler/ir/walk.ts";
import { times } from "../../../src/core/arrays.ts";
import { powerRows, unaryRows, type Worst, worstError } from "./accuracy.ts";
import { kernelOf, type Program, programOf, RUNNERS } from "./runners.ts";
import { FLOATS, rounded, rowsOf, uniform } from "./samples.ts";

/** In units of the last place. The float64 references are rounded too, which accounts for up to 1. */
const ERROR_BOUNDS = { exp: 2, expm1: 2, log: 2, log1p: 2, tanh: 4, sin: 3, cos: 3, atan: 2, erf: 3, erfc: 5 };
const POW_BOUND = 3;

const INFINITY = Number.POSITIVE_INFINITY;

const unary = (op: string, type: ScalarType): Program => programOf([type], (x) => alu(op as AluOp, [x], type));

function assertWithin(bound: number, { ulps, where }: Worst): void {
  assert.ok(ulps <= bound, `${where}: ${ulps} ulp`);
}

function assertValues(program: Program, cases: number[][]): void {
  const [rows, expected] = [cases.map((one) => one.slice(0, -1)), cases.map((one) => one.at(-1))];
  for (const runner of RUNNERS) assert.deepEqual(runner.run(program, rows), expected, runner.name);
}

for (const type of FLOATS) {
  for (const [op, bound] of Object.entries(ERROR_BOUNDS)) {
    test(`${op} of ${type} is within ${bound} ulp`, () => {
      assertWithin(bound, worstError(op as AluOp, type, unaryRows(type, 120)));
    });
  }

  test(`pow of ${type} is within ${POW_BOUND} ulp`, () => {
    assertWithin(POW_BOUND, worstError("pow", type, powerRows(type, 200)));
  });

  test(`pow of ${type} by a constant is as accurate, and has the same special values`, () => {
    const bases = [...rowsOf([type], 60).flat(), ...times(60, () => uniform(-4, 4, type))] as number[];
    for (const y of [-3, -2, -1, -0.5, -0, 0, 0.5, 1, 1.5, 2, 3, 4, 5]) {
      const [rows, program] = [bases.map((x) => [x, y]), programOf([type], (x) => pow(x, y))];
      assertWithin(POW_BOUND, worstError("pow", type, rows, program));
    }
  });

  test(`pow of a constant ${type} base`, () => {
    const exponents = [...rowsOf([type], 0).flat(), ...times(40, () => uniform(-30, 30, type))] as number[];
    for (const x of [-2, -0, 1, 2, 10000, INFINITY]) {
      const program = programOf([type, type], (_, y) => pow(x, y));
      assertWithin(
        POW_BOUND,
        worstError(
          "pow",
          type,
          exponents.map((y) => [x, y]),
          program,
        ),
      );
    }
  });

  test(`functions of ${type} reach their limits exactly`, () => {
    assertValues(unary("exp", type), [
      [0, 1],
      [-INFINITY, 0],
    ]);
    assertValues(unary("expm1", type), [[-INFINITY, -1]]);
    assertValues(unary("log", type), [[1, 0]]);
    assertValues(unary("cos", type), [[0, 1]]);
    assertValues(unary("atan", type), [[INFINITY, rounded(Math.PI / 2, type)]]);
    assertValues(unary("erfc", type), [
      [0, 1],
      [INFINITY, 0],
      [-INFINITY, 2],
    ]);
    for (const op of ["tanh", "erf"])
      assertValues(unary(op, type), [
        [30, 1],
        [-INFINITY, -1],
      ]);
    assertValues(programOf([type, type], pow), [
      [-1, INFINITY, 1],
      [1, Number.NaN, 1],
      [Number.NaN, 0, 1],
    ]);
  });

  test(`tanh and erf of ${type} never pass 1`, () => {
    const rows = times(4000, () => [uniform(3, 21, type)]);
    for (const op of ["tanh", "erf"]) {
      for (const runner of RUNNERS) assert.equal(Math.max(...(runner.run(unary(op, type), rows) as number[])), 1);
    }
  });
}

test("32-bit ops leave a kernel all its lanes", () => {
  const programs = [
    ...Object.keys(ERROR_BOUNDS).map((op) => unary(op, "float32")),
    ...(["pow", "rem"] as const).map((op) => programOf(["float32", "float32"], (x, y) => alu(op, [x, y], "float32"))),
    programOf(["int32"], (x) => div(x, 7)),
    programOf(["uint32"], (x) => cast(x, "float32")),
    programOf(["float32"], (x) => cast(x, "uint32")),
  ];
  for (const { expanded } of programs) assert.ok(!subexpressions([expanded]).some((node) => is64Bit(node.type)));
});

test("the functions of inner loops stay short", () => {
  const instructionsOf = (program: Program) =>
    kernelOf(program, 32, 64)
      .body.at(-1)
      .body.filter(({ kind }) => kind === "vector" || kind === "shift").length;
  const counts = ["exp", "tanh", "erf", "log"].map((op) => instructionsOf(unary(op, "float32")));
  assert.deepEqual(counts, [16, 16, 23, 24]);
  assert.equal(instructionsOf(programOf(["float32"], (x) => max(x, 0))), 1);
});
