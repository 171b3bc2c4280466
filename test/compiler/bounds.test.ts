// The proof that kernels stay inside their buffers, and programs whose kernels are easy to get wrong.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { Index } from "../../src/compiler/ir/indexing.ts";
import { transpose } from "../../src/compiler/ir/map.ts";
import { contract } from "../../src/compiler/ir/reduce.ts";
import { Value } from "../../src/compiler/ir/value.ts";
import { ProductWriter } from "../../src/compiler/kernels/product-kernel.ts";
import { checkBounds } from "../../src/compiler/schedule/bounds.ts";
import { describeKernel } from "../../src/compiler/schedule/describe.ts";
import { fuse } from "../../src/compiler/schedule/fuse.ts";
import { times } from "../../src/core/arrays.ts";
import { backendNamed, generatedNames, onTarget } from "../support/backends.ts";

const { capabilities } = backendNamed(generatedNames[0]);
const onlyKernelOf = (value) => fuse([value.primitive], capabilities).main.at(-1);
const isInternal = (message) => ({ code: "INTERNAL", message });

test("a kernel that would read or write one element outside a buffer is refused", () => {
  const kernel = onlyKernelOf(transpose(Value.input("float32", [3, 5]), [1, 0]));
  const [write] = kernel.writes;
  checkBounds(kernel);
  for (const shift of [-1, 1]) {
    const reading = { ...write, value: { ...write.value, position: write.value.position.add(shift) } };
    const writing = { ...write, position: write.position.add(shift) };
    assert.throws(() => checkBounds({ ...kernel, writes: [reading] }), isInternal(/would read elements .* of 15/));
    assert.throws(() => checkBounds({ ...kernel, writes: [writing] }), isInternal(/would write elements .* of 15/));
  }
});

test("a product is refused if its vectors or its tiles would not hold the elements that it names", () => {
  const [a, b] = [Value.input("float32", [3, 2]), Value.input("float32", [2, 4])];
  const kernel = onlyKernelOf(contract([3, 4], [2], ([row, column], [k]) => [a.at([row, k]), b.at([k, column])]));
  const { product, loops } = kernel;
  const broadcast = { ...product, right: { ...product.right, position: Index.of(product.sum.loops[0]) } };
  assert.throws(
    () => new ProductWriter({ kernel, ...describeKernel(kernel) }, broadcast, capabilities.vectors, 1).write(),
    isInternal(/0 apart/),
  );
  const unshared = { ...product, left: { ...product.left, position: Index.of(loops[3]) } };
  assert.throws(() => checkBounds({ ...kernel, product: unshared }), isInternal(/not those of a matrix product/));
});

for (const name of generatedNames) {
  const testOnTarget = (title, run) => test(`${name}: ${title}`, () => onTarget(name, run));

  testOnTarget("a right operand may be broadcast along the columns", () => {
    for (const columns of [2, 4, 24, 70]) {
      const f = tf.function((a, v) => tf.matMul(a, tf.broadcastTo(v, [2, columns])));
      assert.deepEqual(f(tf.eye(2), tf.tensor([[1], [2]])).toArray(), [
        times(columns, () => 1),
        times(columns, () => 2),
      ]);
    }
  });

  testOnTarget("the gradient of a product's row sums is the same for each column", () => {
    const x = tf.range(0, 12).cast("float32").reshape([3, 4]);
    const gradient = tf.function(tf.grad((w) => x.matMul(w).sum({ axis: 1 }).mul([1, 2, 3]).sum()));
    assert.deepEqual(
      gradient(tf.ones([4, 24])).toArray(),
      [32, 38, 44, 50].map((sum) => times(24, () => sum)),
    );
  });

  testOnTarget("an epilogue may select a product in only some of its columns", () => {
    for (const columns of [17, 65, 70, 131]) {
      const lowerPart = tf.function((a, b) => tf.linalg.bandPart(a.matMul(b), -1, 0));
      const expected = times(6, (row) => times(columns, (column) => (column <= row ? 3 : 0)));
      assert.deepEqual(lowerPart(tf.ones([6, 3]), tf.ones([3, columns])).toArray(), expected);
    }
  });

  testOnTarget("an epilogue may see a product's columns as several axes", () => {
    const f = tf.function((x, w, v) => x.matMul(w).reshape([-1, 6, 4]).mul(v));
    const result = f(tf.ones([2, 9, 5]), tf.ones([5, 48]), tf.range(0, 6).cast("float32").reshape([6, 1]));
    assert.deepEqual(
      result.toArray(),
      times(36, () => times(6, (row) => times(4, () => 5 * row))),
    );
  });

  testOnTarget("code that was generated for one length is right for another", () => {
    const countdown = (length) => tf.slice(tf.reverse(tf.range(-100, 900), [0]), [0], [length]);
    const cases = [
      [(x) => x.cast("bool"), (x) => x !== 0],
      [(x) => x.abs(), Math.abs],
      [(x) => tf.floorDiv(x, 7), (x) => Math.floor(x / 7)],
      [(x) => x.cast("uint32").cast("float64"), (x) => x >>> 0],
    ];
    for (const [op, expected] of cases) {
      const f = tf.function((length) => op(countdown(length)));
      for (const length of [500, 1000])
        assert.deepEqual(
          f(length).toArray(),
          times(length, (at) => expected(899 - at)),
        );
    }
  });
}
