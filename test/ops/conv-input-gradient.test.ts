import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import * as tf from "millrace";
import { phasesOf, withoutMissingWindows } from "../../src/ops/nn/phases.ts";

const upTo = (max, min = 1) => fc.integer({ min, max });

test("trimmed runs name each tap and window that reaches a position, once", () => {
  const axes = fc.record({
    input: upTo(12),
    output: upTo(12),
    taps: upTo(5),
    stride: upTo(4),
    dilation: upTo(3),
    before: upTo(4, 0),
  });
  const property = fc.property(axes, (axis) => {
    const expected = [];
    for (let window = 0; window < axis.output; window++) {
      for (let tap = 0; tap < axis.taps; tap++) {
        const position = window * axis.stride + tap * axis.dilation - axis.before;
        if (position >= 0 && position < axis.input) expected.push(`${position} ${tap} ${window}`);
      }
    }
    const { runs, period, tapStep, windowStep } = withoutMissingWindows(phasesOf(axis), axis.output);
    const named = [];
    for (const run of runs) {
      for (let at = 0; at < run.cycles * run.length; at++) {
        const [cycle, phase] = [Math.floor(at / run.length), at % run.length];
        const position = (run.firstCycle + cycle) * period + run.start + phase;
        for (let step = 0; step < run.taps && position < axis.input; step++) {
          named.push(
            `${position} ${run.lastTap + phase - step * tapStep} ${run.firstWindow + cycle + step * windowStep}`,
          );
        }
      }
    }
    assert.deepEqual(named.sort(), expected.sort());
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

// A large batch has its edges done apart, and a single image does not. Small integers make every sum exact.
// The image has too few channels for Winograd's transforms, which have no edges.
for (const { image, strides, dilations, padding } of [
  { image: [6, 7], strides: [1, 1], dilations: [1, 1], padding: "VALID" },
  { image: [3, 4], strides: [1, 1], dilations: [1, 1], padding: "SAME" },
  { image: [5, 7], strides: [2, 1], dilations: [1, 1], padding: "VALID" },
  { image: [7, 3], strides: [1, 1], dilations: [2, 1], padding: "VALID" },
]) {
  test(`a batch's gradient is that of each image: ${JSON.stringify([image, strides, dilations, padding])}`, () => {
    const integers = (shape) => tf.floor(tf.random.uniform(shape, { seed: 1 }).mul(8));
    const attrs = { strides: [1, ...strides, 1], dilations: [1, ...dilations, 1], padding };
    const filter = integers([3, 3, 30, 128]);
    const [y] = tf.executeOp("Conv2D", [tf.zeros([1, ...image, 30]), filter], attrs);
    const gradientOf = (dy) => {
      const sizes = tf.tensor([dy.shape[0], ...image, 30], { dtype: "int32" });
      return tf.executeOp("Conv2DBackpropInput", [sizes, filter, dy], attrs)[0];
    };
    const dy = integers([256, ...y.shape.slice(1)]);
    const kernelsFor = (one) => tf.profile(() => gradientOf(one), { warmupRuns: 0 }).entries.length;
    const images = tf.split(dy, 256);
    assert.ok(kernelsFor(dy) > kernelsFor(images[0]));
    assert.ok(
      tf
        .equal(gradientOf(dy), tf.concat(images.map(gradientOf)))
        .all()
        .item(),
    );
  });
}
