// A wrong value raises no error. So what has loaded is written out and read back, and that copy must give the same answers
// on the reference target, which shares no kernel with the others.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { elementCount } from "../../../src/core/shape.ts";
import { assertSameResults, onReference } from "../../ops/suite/fuzz/compare.ts";

/** The reference target is slow. */
const MOST_ELEMENTS = 1000;

/** A copy may run out of time or memory where its original did not. Any other refusal is a finding. */
export function allowLimit(error: unknown): undefined {
  if (error instanceof tf.MillraceError && /^(DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED)$/.test(error.code))
    return undefined;
  assert.fail(`its copy fails: ${(error as Error).stack?.slice(0, 800)}`);
}

/** So that an original and its copy draw the same random numbers. */
export function fromSameSeed<T>(run: () => T): T {
  tf.random.setSeed(1);
  return run();
}

export function assertCopyAgrees(expected: tf.Tensor[], runCopy: () => tf.Tensor[]): void {
  if (expected.some((x) => elementCount(x.sizes) > MOST_ELEMENTS)) return;
  let actual: tf.Tensor[] | undefined;
  try {
    actual = fromSameSeed(() => onReference(runCopy));
  } catch (error) {
    allowLimit(error);
  }
  if (actual) assertSameResults(actual, expected, "of its copy");
}
