import assert from "node:assert/strict";
import * as tf from "millrace";

export const flat = (x): number[] => [x.toArray()].flat(Infinity) as number[];

/** Distinct values in (-1, 1) with no pattern that a wrong index could hide behind. */
export function sample(shape, { dtype = "float64", salt = 0 } = {}) {
  const count = shape.reduce((all, size) => all * size, 1);
  const values = Array.from({ length: count }, (_, at) => Math.sin((at + 1) ** 2 * 0.731 + salt));
  return tf.tensor(values, { dtype, shape });
}

export function assertClose(actual, expected, tolerance = 1e-9) {
  const [got, wanted] = [actual, expected].map((x) => (x.toArray ? flat(x) : [x].flat(Infinity)));
  assert.equal(got.length, wanted.length);
  for (const [at, value] of wanted.entries()) {
    const isClose = Math.abs(got[at] - value) <= tolerance * (1 + Math.abs(value));
    assert.ok(isClose, `element ${at} is ${got[at]}, expected ${value}`);
  }
}

/** The gradients of a fixed weighted sum of what `f` returns. */
export function gradientsOf(f, inputs) {
  const tape = new tf.GradientTape();
  tape.watch(inputs);
  const y = tape.record(() => f(...inputs));
  return tape.gradient(y, inputs, { outputGradients: sample(y.shape, { dtype: y.dtype, salt: 9 }) });
}

/** Compares each input's gradient with a central difference along a random direction. */
export function checkGradients(f, inputs, { step = 1e-6, tolerance = 1e-6 } = {}) {
  const dot = (a, b) => a.mul(b).sum().item();
  gradientsOf(f, inputs).forEach((gradient, at) => {
    assert.deepEqual(gradient.shape, inputs[at].shape);
    const direction = sample(gradient.shape, { dtype: gradient.dtype, salt: 5 });
    const moved = (distance) => f(...inputs.with(at, inputs[at].add(direction.mul(distance))));
    const change = moved(step).sub(moved(-step));
    const weights = sample(change.shape, { dtype: change.dtype, salt: 9 });
    assertClose(dot(gradient, direction), dot(change, weights) / (2 * step), tolerance);
  });
}

/** Traces `f` and its gradients with the first size of the first input unknown, and compares with eager calls. */
export function checkUnknownBatch(f, inputs, tolerance = 1e-9) {
  const inputSignature = inputs.map(({ dtype, shape }, at) => ({ dtype, shape: at > 0 ? shape : shape.with(0, null) }));
  const withGradients = (...xs) => {
    const tape = new tf.GradientTape();
    tape.watch(xs);
    const y = tape.record(() => f(...xs));
    assert.ok(y.shape.filter((size) => size === null).length <= 1, `too little is known of [${y.shape}]`);
    return [y, ...tape.gradient(y, xs, { outputGradients: y })];
  };
  const expected = withGradients(...inputs);
  for (const [at, result] of tf
    .function(withGradients, { inputSignature })(...inputs)
    .entries()) {
    assert.deepEqual(result.shape, expected[at].shape);
    assertClose(result, expected[at], tolerance);
  }
}

export function refuses(run, message, code = "INVALID_ARGUMENT") {
  assert.throws(run, { name: "MillraceError", code, message });
}
