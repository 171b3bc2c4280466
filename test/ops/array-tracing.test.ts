// Array ops and their gradients while the batch size is unknown.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";

const ints = (values) => tf.tensor(values, { dtype: "int32" });
const batchOf = (x) => tf.shape(x).slice(0);
const op = (name, inputs, attrs) => tf.executeOp(name, inputs, attrs)[0];
const inputSignature = [{ dtype: "float32", shape: [null, 4, 2] }];

/** Each function of a [batch, 4, 2] tensor, with what tracing should know of its result's shape. */
const CASES = {
  reshape: [(x) => x.reshape([batchOf(x), 2, 4]), [null, 2, 4]],
  "reshape by a joined shape": [(x) => x.reshape(tf.concat([tf.shape(x).slice(":-1"), [1, 2]])), [null, 4, 1, 2]],
  "reshape by a gathered shape": [(x) => x.reshape(tf.gather(tf.shape(x), [0, 2, 1])), [null, 2, 4]],
  strided: [(x) => x.slice("1:", "::-2", null, 0), [null, 2, 1]],
  "last row": [(x) => x.slice(batchOf(x).sub(1)), [4, 2]],
  slice: [(x) => tf.slice(x, [1, 1, 0], [-1, 2, -1]), [null, 2, 2]],
  concat: [(x) => tf.concat([x, x.square()]), [null, 4, 2]],
  split: [(x) => tf.split(x, [1, -1], { axis: 1 })[1], [null, 3, 2]],
  stack: [(x) => tf.stack(tf.unstack(x, { axis: 1 }).slice(1), { axis: -1 }), [null, 2, 3]],
  transpose: [(x) => x.transpose([2, 0, 1]), [2, null, 4]],
  tile: [(x) => tf.tile(x, [2, 1, 3]), [null, 4, 6]],
  repeat: [(x) => tf.repeat(x, 2, { axis: 1 }), [null, 8, 2]],
  pad: [
    (x) =>
      tf.pad(x, [
        [1, 0],
        [0, 2],
        [0, 0],
      ]),
    [null, 6, 2],
  ],
  mirror: [
    (x) =>
      tf.pad(
        x,
        [
          [1, 0],
          [0, 2],
          [0, 0],
        ],
        { mode: "REFLECT" },
      ),
    [null, 6, 2],
  ],
  roll: [(x) => tf.roll(x, [1, 1], [0, 1]), [null, 4, 2]],
  broadcast: [(x) => tf.broadcastTo(x, [3, batchOf(x), 4, 2]), [3, null, 4, 2]],
  gather: [(x) => tf.gather(x, [[3, 3]], { axis: 1 }), [null, 1, 2, 2]],
  "batched gather": [(x) => tf.gather(x, tf.fill([batchOf(x), 3], ints(1)), { batchDims: 1, axis: 2 }), [null, 4, 3]],
  gatherNd: [(x) => tf.gatherNd(x, [1, 2]), [2]],
  scatter: [(x) => tf.tensorScatterNdMax(x, [[0, 1]], x.slice(1, "2:3")), [null, 4, 2]],
  segments: [(x) => tf.unsortedSegmentMax(x, tf.range(batchOf(x)).minimum(1), 2), [2, 4, 2]],
  "sorted segments": [(x) => tf.segmentMean(x, tf.range(batchOf(x)).minimum(1)), [null, 4, 2]],
  mask: [(x) => tf.booleanMask(x, x.slice("...", 0).greater(0)), [null, 2]],
  partition: [(x) => tf.dynamicPartition(x, tf.range(batchOf(x)).minimum(1), 2)[1], [null, 4, 2]],
  sort: [(x) => tf.sort(x, { axis: 1 }), [null, 4, 2]],
  "sort the batch": [(x) => tf.sort(x, { axis: 0 }), [null, 4, 2]],
  diagonal: [(x) => op("MatrixDiagPartV3", [x, ints([-1, 0]), tf.tensor(0)]), [null, 2, 2]],
  blocks: [(x) => op("SpaceToBatchND", [x, ints([3]), ints([[1, 1]])]), [null, 2, 2]],
};

function withGradient(f, x) {
  const tape = new tf.GradientTape();
  tape.watch(x);
  const [y, loss] = tape.record(() => {
    const result = f(x);
    return [result, result.square().sum()];
  });
  return [y, ...tape.gradient(loss, [x])];
}

for (const [name, [f, shape]] of Object.entries(CASES)) {
  test(`${name} keeps known sizes, and agrees with an immediate call`, () => {
    const traced = tf.function(
      (x) => {
        const [y, dx] = withGradient(f, x);
        assert.deepEqual(y.shape, shape);
        assert.deepEqual(dx.shape.slice(1), [4, 2]);
        return [y, dx];
      },
      { inputSignature },
    );
    for (const batch of [2, 3]) {
      const values = Array.from({ length: batch * 8 }, (_, at) => ((at * 7) % 25) - 12);
      const x = tf.tensor(values, { shape: [batch, 4, 2] });
      const toArrays = (results) => results.map((result) => result.toArray());
      assert.deepEqual(toArrays(traced(x)), toArrays(withGradient(f, x)));
    }
  });
}

test("stopGradient cuts the gradient, and PreventGradient refuses it", () => {
  const x = tf.tensor([1, 2]);
  assert.equal(withGradient(tf.stopGradient, x)[1], null);
  const prevented = (y) => op("PreventGradient", [y], { message: "Not trainable." });
  assert.throws(() => withGradient(prevented, x), { code: "NOT_FOUND", message: /Not trainable/ });
});
