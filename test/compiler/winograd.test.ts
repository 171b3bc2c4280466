// Float64 convolutions are always direct, so they are what the transformed ones are held against.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { generatedNames, onTarget } from "../support/backends.ts";
import { assertNearExact } from "../support/close-to-float64.ts";
import { countCompilations } from "../support/compilations.ts";
import { guardSide, isOpenOn } from "../support/open-sizes.ts";

const noise = (shape, salt) => tf.random.normal(shape, { seed: [salt, 0] });
const sizesOf = (x) => tf.shape(x);

/** The output and both gradients. */
function convolutions(attrs) {
  const all = { strides: [1, 1, 1, 1], padding: "SAME", ...attrs };
  return (x, w, scale) => {
    const [y] = tf.executeOp("Conv2D", [x, w], all);
    const dy = tf
      .sin(tf.range(0, tf.size(y)).cast("float32"))
      .cast(y.dtype)
      .reshape(sizesOf(y))
      .mul(scale);
    const [dx] = tf.executeOp("Conv2DBackpropInput", [sizesOf(x), w, dy], all);
    const [dw] = tf.executeOp("Conv2DBackpropFilter", [x, sizesOf(w), dy], all);
    return [y, dx, dw];
  };
}

function check(f, exact, inputs, what) {
  const wanted = exact(...inputs.map((x) => x.cast("float64")));
  for (const [at, result] of f(...inputs).entries()) assertNearExact(result, wanted[at], `${what}, result ${at}`);
}

const isTransformed = (call) => tf.profile(call, { warmupRuns: 0 }).plan().includes("rare(");

const LAYERS = {
  "a square image": [[1, 16, 16, 64], 64, {}],
  "odd sizes and channels": [[2, 15, 18, 41], 53, { padding: "VALID" }],
  "a small image, with small tiles": [[6, 6, 6, 96], 128, {}],
  "a dilation": [[1, 23, 24, 48], 64, { dilations: [1, 2, 3, 1] }],
  "uneven padding": [[1, 16, 17, 64], 48, { padding: "EXPLICIT", explicit_paddings: [0, 0, 0, 3, 2, 1, 0, 0] }],
  "channels first": [[1, 64, 16, 16], 64, { data_format: "NCHW" }],
  "blocks of rows": [[2, 85, 83, 32], 40, {}],
  "blocks of images": [[37, 16, 16, 32], 48, {}],
  "blocks of images that the filter's gradient adds up": [[30, 14, 15, 32], 32, {}],
};

for (const [at, target] of generatedNames.entries()) {
  for (const [name, [shape, filters, attrs]] of Object.entries(LAYERS)) {
    test(`${name} on ${target}`, async () => {
      await guardSide(at % 2 ? "before" : "after");
      onTarget(target, () => {
        const inputs = [noise(shape, 1), noise([3, 3, shape[attrs.data_format ? 1 : 3], filters], 2), tf.tensor(1)];
        const f = tf.function(convolutions(attrs));
        check(f, convolutions(attrs), inputs, name);
        if (at === 0) assert.ok(isTransformed(() => f(...inputs)));
      });
    });
  }

  test(`an infinity or NaN reaches only the windows that hold it, on ${target}`, () => {
    onTarget(target, () => {
      const [x, w] = [noise([1, 16, 16, 64], 1), noise([3, 3, 64, 64], 2)];
      const spoil = (array, places, values) => tf.executeOp("TensorScatterUpdate", [array, places, values])[0];
      const spoiled = spoil(
        x,
        tf.tensor(
          [
            [0, 5, 6, 7],
            [0, 12, 1, 0],
          ],
          { dtype: "int32" },
        ),
        tf.tensor([Number.POSITIVE_INFINITY, Number.NaN]),
      );
      const f = convolutions({});
      check(f, f, [spoiled, w, tf.tensor(1)], "in the image");
      check(
        f,
        f,
        [
          x,
          spoil(w, tf.tensor([[1, 1, 3, 4]], { dtype: "int32" }), tf.tensor([Number.NEGATIVE_INFINITY])),
          tf.tensor(1),
        ],
        "in the filter",
      );
    });
  });

  test(`one program serves a range of sizes on ${target}`, () => {
    const specs = [[null, null, null, 32], [3, 3, 32, 48], []].map((shape) => ({ dtype: "float32", shape }));
    const f = tf.function(convolutions({}), { inputSignature: specs });
    const inputsOf = (sizes) => [noise([...sizes, 32], 1), noise([3, 3, 32, 48], 2), tf.tensor(1)];
    onTarget(target, () => {
      for (const sizes of [
        [1, 33, 47],
        [1, 70, 35],
        [5, 17, 31],
        [7, 9, 5],
      ])
        check(f, convolutions({}), inputsOf(sizes), String(sizes));
    });
    assert.ok(isOpenOn(target, () => f(...inputsOf([1, 41, 43]))));
  });
}

test("narrow convolutions stay direct, and so exact for whole numbers", () => {
  const [x, w] = [noise([4, 40, 40, 16], 1), noise([3, 3, 16, 128], 2)].map((one) =>
    one.mul(4).cast("int32").cast("float32"),
  );
  const f = (image, filter) => tf.conv2d(image, filter, { padding: "SAME" });
  assert.ok(
    f(x, w)
      .cast("float64")
      .equal(f(x.cast("float64"), w.cast("float64")))
      .all()
      .item(),
  );
});

for (const [unit, width] of [
  [8, 40],
  [8, 104],
  [16, 208],
]) {
  test(`a network of multiples of ${unit}, at a width of ${width}, is compiled for few of twenty sizes`, () => {
    const filter = tf.variable(noise([3, 3, 32, 32], 2));
    const level = (x, factor) => {
      const y = tf.conv2d(x, filter.cast(x.dtype), { padding: "SAME" });
      if (factor === 1) return y;
      const [half] = tf.executeOp("MaxPool", [y], { ksize: [1, 2, 2, 1], strides: [1, 2, 2, 1], padding: "VALID" });
      return y.add(
        tf.executeOp("DepthToSpace", [tf.tile(level(half, factor / 2), [1, 1, 1, 4])], { block_size: 2 })[0],
      );
    };
    const f = tf.function((x) => level(x, unit), {
      inputSignature: [{ dtype: "float32", shape: [1, null, null, 32] }],
    });
    const count = countCompilations();
    for (let side = 5; side < 25; side++) f(tf.ones([1, side * unit, width, 32]));
    assert.ok(count() <= 8, `${count()} compilations`);
    const x = noise([1, 5 * unit, width, 32], 3);
    assertNearExact(f(x), level(x.cast("float64"), unit), "the smallest size");
  });
}
