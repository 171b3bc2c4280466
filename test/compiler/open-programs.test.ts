// One trace of a random program runs at many sizes on each target, against the reference, which compiles for each size.
// MILLRACE_RANDOM_PROGRAMS multiplies their number.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { range, times } from "../../src/core/arrays.ts";
import { Dice } from "../ops/suite/dice.ts";
import { generatedNames, isEmulating, isUnderQemu, onTarget } from "../support/backends.ts";
import { assertAgree, ComposedProgram } from "../support/composed-programs.ts";
import { guardSide, isOpenOn, numbersOf, wholeNumbers } from "../support/open-sizes.ts";

const COUNT = (isEmulating || isUnderQemu ? 3 : 24) * Number(process.env.MILLRACE_RANDOM_PROGRAMS ?? 1);
/** Around the ends of ranges, vectors and tiles. */
const EDGE_SIZES = [5, 6, 7, 9, 15, 16, 17, 18, 23, 24, 31, 32, 33, 47, 49, 63, 64, 65, 66];

/** An empty tensor whose last two axes are the open sizes. */
const CARRIER = { dtype: "float32", shape: [0, null, null] };

function run(seed, fixed, carrier, supply) {
  const sizes = [fixed, tf.shape(carrier).slice(1), tf.shape(carrier).slice(2)];
  return new ComposedProgram(seed, sizes, supply).run();
}

/** A first trace says which inputs and variables the program needs, and computes the inputs' shapes. */
function needsOf(seed, fixed) {
  const [specs, variables] = [[], []];
  const probe = (carrier) => {
    const inputs = [];
    const input = (shape) => inputs[inputs.push(tf.zeros(shape)) - 1];
    run(seed, fixed, carrier, {
      input,
      variable: (shape) => tf.variable(tf.zeros(variables[variables.push(shape) - 1])),
    });
    specs.push(...inputs.map(({ shape }) => ({ dtype: "float32", shape })));
    return inputs.map((one) => tf.shape(one));
  };
  const traced = tf.function(probe, { inputSignature: [CARRIER] });
  const shapesAt = (sizes) => onTarget("reference", () => traced(tf.zeros([0, ...sizes])).map((one) => one.toArray()));
  shapesAt([1, 1]);
  return { specs, variables, shapesAt };
}

/** Gives a function of the open sizes. Each call has new inputs, and the variables that the last call left. */
function programOf(seed, fixed, { specs, variables: variableShapes, shapesAt }) {
  const dice = new Dice(seed, "elements");
  const variables = variableShapes.map((shape) => tf.variable(wholeNumbers(dice, shape)));
  const body = (carrier, inputs) => {
    const left = { inputs: [...inputs], variables: [...variables] };
    return run(seed, fixed, carrier, { input: () => left.inputs.shift(), variable: () => left.variables.shift() });
  };
  const traced = tf.function(body, { inputSignature: [CARRIER, specs] });
  return (sizes) =>
    traced(
      tf.zeros([0, ...sizes]),
      shapesAt(sizes).map((shape) => wholeNumbers(dice, shape)),
    );
}

/** Some ops refuse empty operands, and every target has to refuse the same. */
function outcomeOf(call) {
  try {
    const { exact, gradients } = call();
    return { exact: exact.map(numbersOf), gradients: gradients.map(numbersOf) };
  } catch (error) {
    if (error.code !== "INVALID_ARGUMENT") throw error;
    return { exact: [], gradients: [], refusal: error.message };
  }
}

test(`one trace agrees at many sizes on ${generatedNames.join(", ")}`, async () => {
  let openCount = 0;
  for (const seed of range(0, COUNT)) {
    await guardSide(seed % 2 ? "before" : "after");
    const dice = new Dice(seed, "sizes");
    const fixed = dice.pick([1, 3, 4, ...EDGE_SIZES.slice(0, 13)]);
    const needs = onTarget("reference", () => needsOf(seed, fixed));
    const [oracle, ...programs] = ["reference", ...generatedNames].map((name) =>
      onTarget(name, () => programOf(seed, fixed, needs)),
    );
    const near = (size) => Math.max(size + dice.below(7) - 3, 1);
    const starts = times(2, () => [dice.pick(EDGE_SIZES), dice.pick(EDGE_SIZES.slice(0, 10))]);
    for (const sizes of [...starts, ...starts.map((pair) => pair.map(near)), [seed % 2, dice.pick(EDGE_SIZES)]]) {
      const expected = onTarget("reference", () => outcomeOf(() => oracle(sizes)));
      assert.ok(!expected.refusal || sizes.includes(0), expected.refusal);
      generatedNames.forEach((name, at) => {
        const what = `seed ${seed} at sizes ${fixed},${sizes} on ${name}`;
        const actual = onTarget(name, () => outcomeOf(() => programs[at](sizes)));
        assert.equal(actual.refusal, expected.refusal, what);
        assertAgree(actual.exact, expected.exact, 0, `${what}, result`);
        assertAgree(actual.gradients, expected.gradients, 1e-5, `${what}, gradient`);
      });
    }
    if (isOpenOn(generatedNames[0], () => programs[0]([23, 11]))) openCount++;
  }
  assert.ok(openCount >= COUNT / 2, `only ${openCount} of ${COUNT} programs kept a size open`);
});
