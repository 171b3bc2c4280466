// Whole programs, traced on each target, against the reference running them one op at a time. Each runs at several sizes
// in turn, so that it meets the code and the kept results of the sizes before. MILLRACE_RANDOM_PROGRAMS multiplies their number.

import { test } from "node:test";
import * as tf from "millrace";
import { product, range, times } from "../../src/core/arrays.ts";
import { Dice } from "../ops/suite/dice.ts";
import { generatedNames, isEmulating, isUnderQemu, onTarget } from "../support/backends.ts";
import { assertAgree, ComposedProgram } from "../support/composed-programs.ts";

const COUNT = (isEmulating || isUnderQemu ? 4 : 40) * Number(process.env.MILLRACE_RANDOM_PROGRAMS ?? 1);
const EDGE_SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 49, 65];
const CALLS = 2;

/** Calls the program twice, with new inputs and the variables that the first call left. */
function answersOf(seed, sizes, prepare) {
  const dice = new Dice(seed, "elements");
  const random = (shape) => tf.tensor(Float32Array.from(times(product(shape), () => dice.below(7) - 3))).reshape(shape);
  const [inputShapes, variableShapes] = shapesOf(seed, sizes);
  const variables = variableShapes.map((shape) => tf.variable(random(shape)));
  const program = prepare((inputs) => {
    const left = { inputs: [...inputs], variables: [...variables] };
    const supply = { input: () => left.inputs.shift(), variable: () => left.variables.shift() };
    return new ComposedProgram(seed, sizes, supply).run();
  });
  const results = times(CALLS, () => program(inputShapes.map(random)));
  const numbersOf = (kind) => results.flatMap((result) => result[kind]).map((x) => [x.toArray()].flat(x.shape.length));
  return { exact: numbersOf("exact"), gradients: numbersOf("gradients") };
}

const knownShapes = new Map();

/** A first run says which inputs and variables a program needs. */
function shapesOf(seed, sizes) {
  const key = `${seed} ${sizes}`;
  if (!knownShapes.has(key)) {
    const [inputs, variables] = [[], []];
    const supply = {
      input: (shape) => tf.zeros(inputs[inputs.push(shape) - 1]),
      variable: (shape) => tf.variable(tf.zeros(variables[variables.push(shape) - 1])),
    };
    new ComposedProgram(seed, sizes, supply).run();
    knownShapes.set(key, [inputs, variables]);
  }
  return knownShapes.get(key);
}

test(`programs with views, assignments and gradients agree at several sizes on ${generatedNames.join(", ")}`, () => {
  for (const seed of range(0, COUNT)) {
    const dice = new Dice(seed, "sizes");
    const fixed = times(2, () => dice.pick(EDGE_SIZES));
    for (const changing of times(3, () => dice.pick(EDGE_SIZES))) {
      const sizes = [...fixed, changing];
      const expected = onTarget("reference", () => answersOf(seed, sizes, (program) => program));
      for (const name of generatedNames) {
        const what = `seed ${seed} at sizes ${sizes} on ${name}`;
        const actual = onTarget(name, () => answersOf(seed, sizes, tf.function));
        assertAgree(actual.exact, expected.exact, 0, `${what}, result`);
        assertAgree(actual.gradients, expected.gradients, 1e-5, `${what}, gradient`);
      }
    }
  }
});
