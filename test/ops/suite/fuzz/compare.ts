// What the fuzzers hold a result against.

import assert from "node:assert/strict";
import type * as tf from "millrace";
import { referenceBackend } from "../../../../src/backends/reference/backend.ts";
import { withInterpreter } from "../../../../src/core/dispatch.ts";
import { hostBackend, ImmediateInterpreter } from "../../../../src/devices/immediate.ts";
import { assertMatches } from "../compare.ts";
import { VALUE_DTYPES } from "./arbitrary.ts";

const reference = new ImmediateInterpreter(() => referenceBackend(hostBackend().memory));

export const onReference = <T>(run: () => T): T => withInterpreter(reference, "reference", run);

export const isValue = ({ dtype }: tf.Tensor) => VALUE_DTYPES.includes(dtype);

export function assertSameResults(actual: tf.Tensor[] | undefined, expected: tf.Tensor[], how: string): void {
  assert.ok(actual, `the call is refused ${how}`);
  expected.forEach((one, at) => {
    if (isValue(one)) assertMatches(actual[at], one, `output ${at} ${how}`);
  });
}
