// Runs trials of op calls, in the process that test/product/fuzz/supervisor.ts starts. The ops take turns.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { nativeTargets } from "#native";
import { describe } from "../../../../src/core/describe.ts";
import { isComplex, isFloat } from "../../../../src/core/dtype.ts";
import { allOps, type Op } from "../../../../src/core/op.ts";
import { elementCount, MAX_ELEMENTS } from "../../../../src/core/shape.ts";
import { resolveAttrs } from "../../../../src/core/signature.ts";
import { hostBackend } from "../../../../src/devices/immediate.ts";
import { HostTensor } from "../../../../src/runtime/host.ts";
import { attempt, job, type Outcome, runTrials } from "../../../product/fuzz/child.ts";
import { GuardedHeap } from "../../../support/guarded-memory.ts";
import { casesByOp, isSelected } from "../cases.ts";
import { type Runner, runnerOfSteps } from "../check-case.ts";
import { Dice } from "../dice.ts";
import { withoutSizes } from "../unknown-sizes.ts";
import { assertSameResults, isValue, onReference } from "./compare.ts";
import { arbitraryTrial, type Trial } from "./trials.ts";

/** A valid call with a larger result than this is only slow, and is left out. */
const MOST_ELEMENTS = 200_000;
const MOST_BYTES = 2 ** 26;

const isInexact = ({ dtype }: tf.Tensor) => isFloat(dtype) || isComplex(dtype);

function showTrial(op: Op, { inputs, attrs }: Trial): string {
  const show = (x: tf.Tensor) => `${x.dtype}[${x.shape}]${isValue(x) ? ` ${describe([x.toArray()].flat(8))}` : ""}`;
  const settings = Object.entries(attrs).map(([name, value]) => `${name}: ${describe(value)}`);
  return `${op.name}(${inputs.map(show).join(", ")}) {${settings.join(", ")}}`;
}

/** For a result whose size depends on the data. */
function passesBudget(op: Op, { inputs, attrs }: Trial): boolean {
  try {
    tf.withRunOptions({ memoryBudget: MOST_BYTES }, () => tf.executeOp(op.name, inputs, attrs));
    return false;
  } catch (error) {
    return error instanceof tf.MillraceError && error.message.includes("memoryBudget");
  }
}

function isOnlySlow(op: Op, trial: Trial): boolean {
  const { inputs, attrs } = trial;
  const dtypes = inputs.map(({ dtype }) => dtype);
  const operands = inputs.map((x) => new HostTensor(x));
  const types = attempt(() => op.infer(operands, resolveAttrs(op, dtypes, attrs))) ?? [];
  const counts = types.map(({ shape }) => elementCount(shape ?? []));
  if (counts.some(Number.isNaN) && inputs.every(isValue) && passesBudget(op, trial)) return true;
  return counts.some((count) => count > MOST_ELEMENTS) && !counts.some((count) => count > MAX_ELEMENTS);
}

function checkGradient(run: Runner, inputs: tf.Tensor[]): void {
  const sources = inputs.filter(isInexact);
  const tape = new tf.GradientTape();
  tape.watch(sources);
  const targets = tape.record(() => run(...inputs)).filter(isInexact);
  attempt(() => tape.gradient(targets, sources))?.forEach((gradient, at) => {
    if (gradient) assert.equal(gradient.dtype, sources[at].dtype, "a gradient has another dtype than its input");
  });
}

function runTrial(op: Op, trial: Trial, dice: Dice): Outcome {
  const { inputs, attrs, steps } = trial;
  if (steps) return attempt(() => runnerOfSteps(steps)(...inputs)) ? "result" : "refusal";
  if (isOnlySlow(op, trial)) return "refusal";
  const run: Runner = (...xs) => tf.executeOp(op.name, xs, attrs);
  const results = attempt(() => run(...inputs));
  const traced = dice.oneIn(3) ? attempt(() => withoutSizes(run)(...inputs)) : results;
  if (!results) return "refusal";

  const dtypes = inputs.map(({ dtype }) => dtype);
  if (op.stateUse(resolveAttrs(op, dtypes, attrs)) || !inputs.every(isValue)) return "result";
  assertSameResults(traced, results, "when traced");
  assertSameResults(
    attempt(() => onReference(() => run(...inputs))),
    results,
    "on the reference target",
  );
  if (op.gradient && dice.oneIn(3)) checkGradient(run, inputs);
  return "result";
}

const ops = allOps().filter(({ name }) => isSelected(name));
const cases = casesByOp();
const isGuarded = job.targets.includes("guarded-ops");
assert.ok(!isGuarded || nativeTargets().names.includes(hostBackend().name), "guard pages need a native target");
const guards = isGuarded ? new GuardedHeap(hostBackend().memory) : undefined;

await runTrials(ops.length, async (target, number) => {
  const op = ops[number % ops.length];
  const round = Math.floor(number / ops.length);
  const dice = new Dice(job.seed, `${op.name} ${round}`);
  // Code strays past the end of a buffer more often than before its start.
  const side = new Dice(job.seed, `side ${number}`).oneIn(4) ? "before" : "after";
  await guards?.guard(target === "ops" ? undefined : side);
  const trial = arbitraryTrial(op, cases.get(op.name) ?? [], dice);
  return { input: showTrial(op, trial), run: () => runTrial(op, trial, dice) };
});
