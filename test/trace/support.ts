import assert from "node:assert/strict";
import * as tf from "millrace";

export const int = (values) => tf.tensor(values, { dtype: "int32" });
export const double = (values) => tf.tensor(values, { dtype: "float64" });
export const op = (name, inputs, attrs = {}) => tf.executeOp(name, inputs, attrs)[0];

export function assertClose(actual, expected, tolerance = 1e-5) {
  const plain = (value) => (value?.toArray ? value.toArray() : value);
  const [found, wanted] = [actual, expected].map((value) => [plain(value)].flat(Infinity));
  const message = `${JSON.stringify(plain(actual))} is not close to ${JSON.stringify(plain(expected))}`;
  assert.equal(found.length, wanted.length, message);
  assert.ok(
    found.every((value, at) => Math.abs(value - wanted[at]) <= tolerance * Math.max(1, Math.abs(wanted[at]))),
    message,
  );
}

export const failsWith = (code, message, run) => assert.throws(run, { name: "MillraceError", code, message });

const openSpec = (x) => ({ dtype: x.dtype, shape: x.shape.map(() => null) });

/** Ways to run a function of tensors, which must all give the same results. */
export const MODES = {
  immediate: (f) => f,
  traced: (f) => tf.function(f),
  "traced for any sizes":
    (f) =>
    (...args) =>
      tf.function(f, { inputSignature: args.map(openSpec) })(...args),
};

/**
 * Checks the first and second derivatives of a float64 function by its first argument against central differences, and
 * forward mode against reverse mode. The tape is tried around the function and inside it.
 */
export function checkDerivatives(f, x, ...rest) {
  const loss = (x, ...rest) =>
    f(x, ...rest)
      .sin()
      .sum();
  const slope =
    (inner) =>
    (x, ...rest) =>
      tf
        .grad(inner)(x, ...rest)
        .square()
        .sum();
  const first = tf.numericalGradient(loss, [x, ...rest], 0);
  const second = tf.numericalGradient(slope(loss), [x, ...rest], 0);
  const direction = x.cos();
  const along =
    (inner) =>
    (x, ...rest) =>
      tf.jvp((own) => inner(own, ...rest), [x], [x.cos()])[1];
  assertClose(along(loss)(x, ...rest), first.mul(direction).sum());
  for (const mode of Object.values(MODES)) {
    assertClose(mode(f)(x, ...rest), f(x, ...rest), 1e-12);
    assertClose(tf.grad(mode(loss))(x, ...rest), first);
    assertClose(mode(tf.grad(loss))(x, ...rest), first);
    assertClose(tf.grad(slope(mode(loss)))(x, ...rest), second);
    assertClose(tf.grad(mode(slope(loss)))(x, ...rest), second);
    assertClose(mode(tf.grad(slope(loss)))(x, ...rest), second);
    assertClose(along(mode(loss))(x, ...rest), first.mul(direction).sum());
    assertClose(mode(along(loss))(x, ...rest), first.mul(direction).sum());
  }
}
