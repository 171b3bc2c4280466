// Every op gives TensorFlow's results, gradients and error codes: called directly, traced, and traced without sizes.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as tf from "millrace";
import { allOps, getOp } from "../../../src/core/op.ts";
import { argOfEach } from "../../../src/core/signature.ts";
import { allAttrsOf, type Case, casesByOp, unpack } from "./cases.ts";
import { checkCase, checkEach, checkGradients, checkOutputs, gradientsOf, runnerOf } from "./check-case.ts";
import { TESTED_ELSEWHERE } from "./tested-elsewhere.ts";
import { GRADIENT_NEEDS_SIZES, withoutSizes } from "./unknown-sizes.ts";

const groups = casesByOp();

function checkWithoutSizes(one: Case): void {
  const run = runnerOf(one);
  const inputs = one.inputs.map(unpack);
  checkOutputs(one, withoutSizes(run)(...inputs));
  const { grad } = one;
  if (!grad || GRADIENT_NEEDS_SIZES.has(one.op)) return;
  // A gradient may need to know axes and the like while it is traced.
  const op = getOp(one.op);
  const args = argOfEach(op.inputs, allAttrsOf(one));
  const isData = (at: number) => !op.hostInputs.includes(args[at].name) || grad.dx[at] !== null;
  checkGradients(one, withoutSizes((...xs) => gradientsOf(run, xs, grad) as tf.Tensor[], isData)(...inputs));
}

for (const [op, cases] of groups) {
  test(op, () => {
    checkEach(cases, (one) => {
      checkCase(one, runnerOf(one));
      checkCase(one, tf.function(runnerOf(one)));
      if (!one.error) checkWithoutSizes(one);
    });
  });
}

test("every op has a case with a result, or a test of its own", { skip: process.env.MILLRACE_TEST_OPS }, () => {
  const excused = Object.values(TESTED_ELSEWHERE).flat();
  const answered = [...groups.values()].flat().filter(({ outputs }) => outputs);
  const recorded = new Set(answered.flatMap((one) => (one.steps ?? [one]).map(({ op }) => op)));
  const untested = allOps()
    .map(({ name }) => name)
    .filter((name) => !excused.includes(name) && !recorded.has(name));
  assert.deepEqual(untested, [], "add these to test/ops/suite/written, then run `npm run record:ops`");
});

test("the ops that are tested elsewhere exist, and so do their tests", () => {
  for (const [file, names] of Object.entries(TESTED_ELSEWHERE)) {
    assert.match(readFileSync(new URL(`../../${file}`, import.meta.url), "utf8"), /node:test/);
    for (const name of names) getOp(name);
  }
});
