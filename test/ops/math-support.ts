import assert from "node:assert/strict";
import * as tf from "millrace";

export const doubles = (values) => tf.tensor(values, { dtype: "float64" });
export const run = (op, ...inputs) => tf.executeOp(op, inputs)[0];

const flatten = (value) => [value instanceof tf.Tensor ? value.toArray() : value].flat(Number.POSITIVE_INFINITY);

/** Each element must be within `tolerance` of the expected one, relative to its size. */
export function assertClose(actual, expected, tolerance = 1e-6, label = "") {
  const [got, wanted] = [flatten(actual), flatten(expected)];
  assert.equal(got.length, wanted.length, label);
  wanted.forEach((value, at) => {
    const isClose = Number.isFinite(value)
      ? Math.abs(got[at] - value) <= tolerance * Math.abs(value)
      : Object.is(got[at], value);
    assert.ok(isClose, `${label} element ${at} is ${got[at]}, expected ${value}`);
  });
}

/** The gradient of the sum of `f(x)`. */
export function gradientOf(f, x) {
  const tape = new tf.GradientTape();
  tape.watch(x);
  return tape.gradient(
    tape.record(() => f(x)),
    [x],
  )[0];
}
