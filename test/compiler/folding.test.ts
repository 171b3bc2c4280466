// An op on constants gives the same bits in a traced function, where it may be folded, as when it runs.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { getOp } from "../../src/core/op.ts";
import { reusableAttrs } from "../../src/core/signature.ts";
import { generatedNames, isEmulating, isUnderQemu, onTarget } from "../support/backends.ts";

const ORDINARY = [0.1, -2.5, 3, 7.3];
const TINY = { float32: [1e-40, 1e-20, 2 ** -126], float64: [1e-310, 1e-160, 2 ** -1022] };

/** An immediate op would leave the length open, and add in another order. */
const sumOfFixedSize = tf.function((x) => x.sum());

const OPS = {
  square: (x) => x.mul(x),
  half: (x) => x.mul(0.5),
  one: (x) => x.mul(1),
  scaled: (x) => x.mul(1e30),
  sum: (x) => x.add(x),
  inverse: (x) => tf.divide(1e-10, x),
  root: (x) => x.sqrt(),
  positive: (x) => x.greater(0),
  truth: (x) => x.cast("bool"),
  ceiling: (x) => tf.ceil(x),
  other: (x) => x.cast(x.dtype === "float32" ? "float64" : "float32"),
  relu: (x) => x.relu(),
  exp: (x) => x.exp(),
  log: (x) => x.log(),
  tanh: (x) => x.tanh(),
  power: (x) => x.abs().pow(x),
  total: (x) => sumOfFixedSize(tf.tile(x.reshape([-1]), [30])),
  largest: (x) => tf.argMax(tf.pad(x.reshape([-1]), [[1, 0]])),
};

const applyAll = (x) => Object.fromEntries(Object.entries(OPS).map(([name, op]) => [name, op(x)]));
const valuesOf = (results) => Object.fromEntries(Object.entries(results).map(([name, x]) => [name, x.toArray()]));

for (const name of isEmulating || isUnderQemu ? [] : generatedNames) {
  test(`${name}: folding gives what running gives, subnormal numbers included`, () =>
    onTarget(name, () => {
      for (const [dtype, tiny] of Object.entries(TINY)) {
        for (const value of [...ORDINARY, ...tiny, ORDINARY, tiny]) {
          const x = tf.tensor(value, { dtype });
          const folded = tf.function(() => applyAll(tf.tensor(value, { dtype })))();
          assert.deepEqual(valuesOf(folded), valuesOf(applyAll(x)), `${dtype} ${value}`);
        }
      }
    }));

  test(`${name}: a size that is computed from constant floats is the one that running gives`, () =>
    onTarget(name, () => {
      const sizeFrom = (x) =>
        x
          .mul(1e30)
          .mul(1e10)
          .add(tf.log([8, 9]).div(tf.log(2)))
          .cast("int32");
      const constants = () => tf.tensor([1e-40, 2e-40]);
      assert.deepEqual(tf.function(() => tf.ones(sizeFrom(constants())))().shape, sizeFrom(constants()).toArray());
    }));
}

test("nodes that share their attributes, as imported ones do, keep their constant lists apart", () => {
  const int = (value) => tf.tensor(value, { dtype: "int32" });
  const lists = [[1], [2]].map((rows) => tf.executeOp("TensorListFromTensor", [tf.tensor(rows), int(-1)])[0]);
  const attrs = reusableAttrs(getOp("IdentityN"), ["variant", "int32"], {});
  const passOn = (value) => {
    const [list] = tf.executeOp("Const", [], { value, dtype: "variant" });
    const [passed, sizes] = tf.executeOp("IdentityN", [list, int([2])], attrs);
    return { passed, ones: tf.ones(sizes) };
  };
  const rowsOf = (list) => tf.executeOp("TensorListStack", [list, int(-1)], { element_dtype: "float32" })[0].toArray();
  const results = tf.function(() => lists.map(passOn))();
  assert.deepEqual(
    results.map(({ passed }) => rowsOf(passed)),
    [[1], [2]],
  );
});
