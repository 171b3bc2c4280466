// Judges a tensor against the right answer. Integers, booleans and strings must be equal, and so must infinities and
// NaNs. A finite float may be off by a share of its own size, plus a tenth of that share of the tensor's largest
// element, since a sum that cancels keeps the rounding error of its terms.

import assert from "node:assert/strict";
import type * as tf from "millrace";
import { isFloat, realPartOf } from "../../../src/core/dtype.ts";
import { readElements } from "../../../src/core/elements.ts";

const ALLOWANCES: Partial<Record<tf.DType, { relative: number; absolute: number }>> = {
  bfloat16: { relative: 5e-2, absolute: 1e-7 },
  float16: { relative: 1e-2, absolute: 1e-4 },
  float32: { relative: 1e-4, absolute: 1e-7 },
  float64: { relative: 1e-9, absolute: 1e-15 },
};

/** A copy of the elements, with the parts of complex numbers interleaved. */
export const numbersOf = (x: tf.Tensor): Float64Array =>
  Float64Array.from(readElements(x.storage, x.dtype) as ArrayLike<number>, Number);

export function largestFinite(values: Float64Array): number {
  return values.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
}

/** With `exact`, floats must be equal too. */
export function assertMatches(actual: tf.Tensor | null, expected: tf.Tensor, what: string, exact = false): void {
  assert.ok(actual, `${what} is missing`);
  const [type, wanted] = [actual, expected].map(({ dtype, shape }) => `${dtype}[${shape}]`);
  assert.equal(type, wanted, `${what} is ${type}, but should be ${wanted}`);
  if (expected.dtype === "string") {
    const [got, want] = [actual, expected].map((x) => x.storage.objects?.map((bytes) => [...(bytes as Uint8Array)]));
    assert.deepEqual(got, want, `${what} is ${actual.toArray()}, but should be ${expected.toArray()}`);
    return;
  }
  const [got, want] = [actual, expected].map((x) => readElements(x.storage, x.dtype));
  const { relative = 0, absolute = 0 } = (exact ? undefined : ALLOWANCES[realPartOf(expected.dtype)]) ?? {};
  const slack = isFloat(realPartOf(expected.dtype)) ? largestFinite(numbersOf(expected)) / 10 : 0;
  for (let at = 0; at < want.length; at++) {
    const [a, b] = [got[at], want[at]];
    const isClose =
      typeof b === "number" && Number.isFinite(b)
        ? Math.abs((a as number) - b) <= relative * (Math.abs(b) + slack) + absolute
        : Object.is(a, b);
    if (!isClose) assert.fail(`element ${at} of ${what} is ${a}, but should be ${b}`);
  }
}
