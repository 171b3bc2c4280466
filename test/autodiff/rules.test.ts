// What gradient and tangent rules are given, and the basic rules in functions of both engines.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { build, ENGINES, runAsFunction, specOf } from "../low-level/builder/support.ts";
import { assertClose, double, failsWith, int, op } from "../trace/support.ts";

/** It uses each of the rules that TensorFlow's C++ registry has, with `bias` broadcast. */
function basicModel(x, bias, labels) {
  const [hidden] = tf.executeOp("IdentityN", [op("BiasAdd", [x.matMul(x, { transposeA: true }), bias]).relu(), x]);
  const logits = op("DivNoNan", [op("Log1p", [hidden.sqrt()]), bias.neg().exp()])
    .sub(bias)
    .mul(bias)
    .add(x);
  return op("SparseSoftmaxCrossEntropyWithLogits", [logits, labels]);
}

for (const engine of ENGINES) {
  test(`the basic rules agree with central differences, inside and around a function of ${engine}`, () => {
    const inputs = [double([1, 2, 3, 4]).reshape([2, 2]), double([0.5, -1]), int([1, 0])];
    const gradients = (...given) => {
      const tape = new tf.GradientTape();
      tape.watch(given);
      return tape.gradient(
        tape.record(() => basicModel(...given)),
        given,
      );
    };
    const [dx, dbias, dlabels] = runAsFunction(gradients, inputs, engine);
    assertClose(dx, tf.numericalGradient(basicModel, inputs, 0));
    assertClose(dbias, tf.numericalGradient(basicModel, inputs, 1));
    assert.equal(dlabels, null);
    const f = build("f", inputs.map(specOf), (...given) => [basicModel(...given)], engine);
    tf.checkGradients((...given) => f.call(given), inputs, { tolerance: 1e-6 });
  });
}

test("complex tensors and lists can be watched", () => {
  const z = tf.tensor([1, 2], { dtype: "complex64" });
  const list = op("TensorListFromTensor", [[1, 2], int([])]);
  const stack = (handle) => op("TensorListStack", [handle, int([])], { element_dtype: "float32" });
  const tape = new tf.GradientTape();
  tape.watch([z, list]);
  const [dz, dlist] = tape.gradient(
    tape.record(() => [z.mul(z), stack(list).square()]),
    [z, list],
  );
  assertClose(dz, [2, -4]);
  assertClose(stack(dlist), [2, 4]);
});

test("an op with a tensor attribute runs under a tape", () => {
  const scaled = (x) => x.mul(op("Const", [], { value: tf.tensor(3), dtype: "float32" }));
  assert.equal(tf.grad(scaled)(tf.tensor(1)).item(), 3);
});

test("a rule sees string attributes, and defaults", (context) => {
  const seen = [];
  const rule = ([dy], { attrs }) => {
    seen.push(attrs.data_format);
    return [dy, null];
  };
  context.after(tf.registerGradient("BiasAdd", rule, { override: true }));
  for (const attrs of [{ data_format: "NCHW" }, {}]) tf.grad((x) => op("BiasAdd", [x, [1]], attrs))(tf.ones([1, 1]));
  assert.deepEqual(seen, ["NCHW", "NHWC"]);
});

test("forward mode uses a tangent rule where one is given, and otherwise the gradient", () => {
  const slope = (x) => tf.jvp((own) => op("LeakyRelu", [own]), [x], [2])[1];
  const withOptions = (options, run) => {
    const undo = tf.registerGradient("LeakyRelu", ([dy]) => [dy.mul(3)], { override: true, ...options });
    try {
      return run(tf.tensor(5)).item();
    } finally {
      undo();
    }
  };
  const tangent = ([dx], { inputs, attrs }) => [dx.mul(inputs[0]).add(attrs.alpha)];
  for (const run of [slope, tf.function(slope)]) assertClose(withOptions({ tangent }, run), 10.2);
  assert.deepEqual([withOptions({}, slope), slope(tf.tensor(5)).item()], [6, 2]);
  failsWith("INVALID_ARGUMENT", /Tangent of LeakyRelu: the tangent of output 0 must be float32 \[\]/, () =>
    withOptions({ tangent: () => [tf.ones([2])] }, slope),
  );
  failsWith("INVALID_ARGUMENT", /tangent must be a function/, () => withOptions({ tangent: 1 }, slope));
});

test("the checker's tolerance is 0.01 unless it is given", () => {
  const offBy = (error) => tf.customGradient((x) => ({ value: x, gradient: (dy) => dy.add(error) }));
  tf.checkGradients(offBy(0.009), [double(1)]);
  failsWith("FAILED_PRECONDITION", /is 1.011/, () => tf.checkGradients(offBy(0.011), [double(1)]));
});

test("CheckNumerics passes finite floats, and needs a message", () => {
  assert.deepEqual(op("CheckNumerics", [[1, -2]], { message: "" }).toArray(), [1, -2]);
  failsWith("INVALID_ARGUMENT", /message is required/, () => op("CheckNumerics", [1]));
  failsWith("INVALID_ARGUMENT", /int32 is not supported/, () => op("CheckNumerics", [int(1)], { message: "" }));
});
