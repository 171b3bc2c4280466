// Runs a case and compares what comes out with what TensorFlow gave.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { type Call, type Case, describeCall, type Step, unpack, unpackAttrs } from "./cases.ts";
import { assertMatches } from "./compare.ts";

export type Runner = (...inputs: tf.Tensor[]) => tf.Tensor[];

export function runnerOfSteps(steps: readonly Step[]): Runner {
  return (...inputs) => {
    const values = [...inputs];
    for (const step of steps) {
      const operands = step.inputs.map((at) => values[at]);
      values.push(...tf.executeOp(step.op, operands, unpackAttrs(step.attrs)));
    }
    return values.slice(inputs.length).filter(({ dtype }) => dtype !== "resource" && dtype !== "variant");
  };
}

export function runnerOf(call: Call): Runner {
  if (call.steps) return runnerOfSteps(call.steps);
  const attrs = unpackAttrs(call.attrs);
  const variables = new Map(call.variables?.map((at) => [at, tf.variable(unpack(call.inputs[at]))]));
  return (...inputs) => {
    for (const [at, variable] of variables) variable.assign(inputs[at]);
    const operands = inputs.map((input, at) => variables.get(at)?.handle ?? input);
    return [
      ...tf.executeOp(call.op, operands, attrs),
      ...Array.from(variables.values(), (variable) => variable.read()),
    ];
  };
}

export const presentIn = (items: readonly unknown[]): number[] => [...items.keys()].filter((at) => items[at]);

/** The gradient for each input of which the case records one, in order. */
export function gradientsOf(run: Runner, inputs: tf.Tensor[], grad: NonNullable<Case["grad"]>): (tf.Tensor | null)[] {
  const sources = presentIn(grad.dx).map((at) => inputs[at]);
  const tape = new tf.GradientTape();
  tape.watch(sources);
  const outputs = tape.record(() => run(...inputs));
  const targets = presentIn(grad.dy).map((at) => outputs[at]);
  return tape.gradient(targets, sources, { outputGradients: grad.dy.flatMap((dy) => (dy ? [unpack(dy)] : [])) });
}

export function checkOutputs({ op, outputs = [] }: Case, actual: readonly tf.Tensor[]): void {
  assert.equal(actual.length, outputs.length, "the number of outputs");
  const promisesEqualBits = op.startsWith("StatelessRandomUniform");
  for (const [at, expected] of outputs.entries()) {
    if (expected) assertMatches(actual[at], unpack(expected), `output ${at}`, promisesEqualBits);
  }
}

export function checkGradients({ grad }: Case, actual: readonly (tf.Tensor | null)[]): void {
  let next = 0;
  for (const [at, expected] of (grad?.dx ?? []).entries()) {
    if (expected) assertMatches(actual[next++], unpack(expected), `the gradient of input ${at}`);
  }
}

export function checkCase(one: Case, run: Runner): void {
  const inputs = one.inputs.map(unpack);
  if (one.error) {
    assert.throws(() => run(...inputs), { name: "MillraceError", code: one.error });
    return;
  }
  checkOutputs(one, run(...inputs));
  if (one.grad) checkGradients(one, gradientsOf(run, inputs, one.grad));
}

/** Runs every check before it fails, and names the case of each failure. */
export function checkEach<T extends Call>(cases: readonly T[], check: (one: T) => void): void {
  const failures: string[] = [];
  for (const one of cases) {
    try {
      tf.scope(() => void check(one));
    } catch (error) {
      failures.push(`${describeCall(one)}: ${(error as Error).message}`);
    }
  }
  if (failures.length > 0) assert.fail(failures.join("\n"));
}
