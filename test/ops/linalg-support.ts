// What the tests of random, linear algebra and signal ops share.

import assert from "node:assert/strict";
import * as tf from "millrace";

/** The elements as float64 numbers, with the parts of complex ones interleaved. */
export const numbersOf = async (x) => Array.from(await x.data(), Number);

export async function assertClose(actual, expected, tolerance = 1e-10) {
  if (expected instanceof tf.Tensor) assert.deepEqual(actual.shape, expected.shape);
  const got = await numbersOf(actual);
  const wanted = expected instanceof tf.Tensor ? await numbersOf(expected) : [expected].flat(9);
  assert.equal(got.length, wanted.length);
  wanted.forEach((value, at) => {
    assert.ok(
      Math.abs(got[at] - value) <= tolerance * (1 + Math.abs(value)),
      `element ${at}: ${got[at]}, not ${value}`,
    );
  });
}

/** Normal numbers that depend only on the arguments. */
export function noise(shape, dtype = "float64", salt = 0) {
  const part = (which) => tf.random.normal(shape, { dtype: "float64", seed: [salt, which] });
  return dtype === "float64" ? part(0) : tf.executeOp("Complex", [part(0), part(1)], { Tout: dtype })[0];
}

/** Compares the gradient with a central difference along one direction, and with its own trace for an unknown batch. */
export async function checkGradient(f, x) {
  const weights = noise(f(x).shape, f(x).dtype, 91);
  const loss = (y) => y.mul(weights).cast("float64").sum();
  const gradient = (input) => {
    const tape = new tf.GradientTape();
    tape.watch(input);
    return tape.gradient(
      tape.record(() => loss(f(input))),
      [input],
    )[0];
  };
  const direction = noise(x.shape, x.dtype, 92);
  const step = direction.mul(1e-6);
  const slope = loss(f(x.add(step)))
    .sub(loss(f(x.sub(step))))
    .div(2e-6);
  const [g, d] = [await numbersOf(gradient(x)), await numbersOf(direction)];
  await assertClose(
    slope,
    g.reduce((sum, part, at) => sum + part * d[at], 0),
    1e-5,
  );
  const inputSignature = [{ dtype: x.dtype, shape: x.shape.with(0, null) }];
  await assertClose(tf.function(gradient, { inputSignature })(x), gradient(x));
}
