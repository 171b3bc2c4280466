// Each target against the reference, on random programs. MILLRACE_RANDOM_PROGRAMS multiplies their number.

import assert from "node:assert/strict";
import { test } from "node:test";
import { elementwise, stored, transpose } from "../../src/compiler/ir/map.ts";
import { add } from "../../src/compiler/ir/math.ts";
import { contract, reduceAxes } from "../../src/compiler/ir/reduce.ts";
import { range, times } from "../../src/core/arrays.ts";
import {
  backendNamed,
  generatedNames,
  isEmulating,
  isUnderQemu,
  leftOutNames,
  nativeNames,
} from "../support/backends.ts";
import { guardedStorage } from "../support/guarded-memory.ts";
import { ProgramMaker } from "../support/random-programs.ts";
import { runInOwnStorage, runProgram } from "../support/run-primitives.ts";

const SCALE = Number(process.env.MILLRACE_RANDOM_PROGRAMS ?? 1);
const reference = backendNamed("reference");

function assertSame(actual, expected, what) {
  expected.forEach((numbers, output) => {
    const at = numbers.findIndex((number, position) => !Object.is(number, actual[output][position]));
    assert.equal(at, -1, `${what}: element ${at} of output ${output} is ${actual[output][at]}, not ${numbers[at]}`);
  });
}

/** Runs a program on every generated target, and on the native ones against guard pages too. */
function checkEverywhere(inputs, outputs, expected, what) {
  for (const name of generatedNames)
    assertSame(runProgram(backendNamed(name), inputs, outputs), expected, `${what} on ${name}`);
  for (const name of nativeNames) {
    for (const side of ["before", "after"]) {
      const actual = runInOwnStorage(backendNamed(name), inputs, outputs, (bytes) => guardedStorage(bytes, side));
      assertSame(actual, expected, `${what} on ${name}, guarded ${side}`);
    }
  }
}

test(`random programs on ${generatedNames.join(", ")} (left out: ${leftOutNames.join(", ") || "none"})`, () => {
  for (const seed of range(0, 400 * SCALE)) {
    const maker = new ProgramMaker(seed, seed % 10 === 0 && !isEmulating ? 30_000 : 1500);
    const outputs = maker.outputs();
    checkEverywhere(maker.inputs, outputs, runProgram(reference, maker.inputs, outputs), `seed ${seed}`);
  }
});

test("fusion does not change a result", () => {
  class UnfusedMaker extends ProgramMaker {
    step(x, earlier) {
      return stored(super.step(x, earlier));
    }
  }
  for (const seed of range(0, 200 * SCALE)) {
    const [fused, unfused] = [ProgramMaker, UnfusedMaker].map((Maker) => {
      const maker = new Maker(seed, 600);
      const outputs = maker.outputs();
      return runProgram(reference, maker.inputs, outputs);
    });
    assertSame(fused, unfused, `seed ${seed}`);
  }
});

function checkProduct(seed, rows, depth, columns, dtype) {
  const maker = new ProgramMaker(seed, 0);
  const matrix = (height, width, isTransposed) =>
    isTransposed ? transpose(maker.input([width, height], dtype), [1, 0]) : maker.input([height, width], dtype);
  const [flipsLeft, flipsRight] = [maker.below(2), maker.below(2)];
  const [left, right, bias] = [
    matrix(rows, depth, flipsLeft),
    matrix(depth, columns, flipsRight),
    maker.input([columns], dtype),
  ];
  const sums = contract([rows, columns], [depth], ([row, column], [k]) => [left.at([row, k]), right.at([k, column])]);

  const [a, b, offsets] = maker.inputs.map(({ elements }) => elements);
  const expected = times(rows * columns, (position) => {
    const [row, column] = [Math.floor(position / columns), position % columns];
    let sum = offsets[column];
    for (let k = 0; k < depth; k++) {
      sum +=
        a[flipsLeft ? k * rows + row : row * depth + k] * b[flipsRight ? column * depth + k : k * columns + column];
    }
    return sum + 0;
  });
  checkEverywhere(maker.inputs, [elementwise([sums, bias], add)], [expected], `${dtype} ${rows}x${depth}x${columns}`);
}

test("matrix products around every tile edge match a plain loop", () => {
  const sizes = new ProgramMaker(1, 0);
  for (const seed of range(0, 150 * SCALE)) {
    checkProduct(seed, sizes.size(65), sizes.size(65), sizes.size(129), seed % 4 === 0 ? "float64" : "float32");
  }
});

test("matrix products that are blocked for the cache, or cut along their depth, match a plain loop", () => {
  const shapes = [
    [13, 5003, 17],
    [1, 2100, 130],
    [7, 1500, 200],
    [300, 40, 130],
    [20, 256, 700],
  ];
  // Only a product this large keeps a long depth in one kernel.
  if (!isEmulating && !isUnderQemu) shapes.push([131, 6151, 259]);
  shapes.forEach(([rows, depth, columns], seed) => {
    checkProduct(seed, rows, depth, columns, "float32");
  });
});

test("long reductions match a plain loop", () => {
  for (const [rows, columns] of [
    [1, 70_001],
    [3, 16_385],
    [1031, 33],
    [20_011, 3],
  ]) {
    const maker = new ProgramMaker(rows, 0);
    const x = maker.input([rows, columns], "float32");
    const { elements } = maker.inputs[0];
    const sumOf = (count, at) => times(count, at).reduce((sum, term) => sum + term, 0);
    const expected = [
      times(columns, (column) => sumOf(rows, (row) => elements[row * columns + column])),
      times(rows, (row) => sumOf(columns, (column) => elements[row * columns + column])),
    ];
    checkEverywhere(
      maker.inputs,
      [reduceAxes("add", x, [0]), reduceAxes("add", x, [1])],
      expected,
      `${rows}x${columns}`,
    );
  }
});

for (const name of isEmulating ? [] : generatedNames) {
  test(`${name} gives equal bits at 1, 2 and 7 threads`, () => {
    for (const seed of range(0, (name === "wasm" ? 10 : 40) * SCALE)) {
      const maker = new ProgramMaker(seed, 150_000, false);
      const outputs = maker.outputs();
      const [alone, ...shared] = [1, 2, 7].map((threads) =>
        runProgram(backendNamed(name, threads), maker.inputs, outputs),
      );
      for (const results of shared) assertSame(results, alone, `seed ${seed}`);
    }
  });
}
