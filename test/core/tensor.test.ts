import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import fc from "fast-check";
import * as tf from "millrace";
import { bfloat16ToNumber, float16ToNumber, numberToBfloat16, numberToFloat16 } from "../../src/core/half.ts";

const refuses = (run, code, message) => assert.throws(run, { name: "MillraceError", code, message });

test("literals take their natural dtype and shape", () => {
  const cases = [
    [1.5, "float32", []],
    [[[1, 2, 3]], "float32", [1, 3]],
    [[[], []], "float32", [2, 0]],
    [[1n], "int64", [1]],
    [[true], "bool", [1]],
    ["text", "string", []],
    [Int16Array.of(1, 2), "int16", [2]],
    [[Float64Array.of(1), Float64Array.of(2)], "float64", [2, 1]],
    [Buffer.from("ab"), "uint8", [2]],
  ];
  for (const [values, dtype, shape] of cases) {
    const x = tf.tensor(values);
    assert.deepEqual([x.dtype, x.shape], [dtype, shape]);
  }
});

test("every dtype reads back what was put in", async () => {
  assert.deepEqual(tf.tensor([2n ** 63n - 1n, -5], { dtype: "int64" }).toArray(), [2n ** 63n - 1n, -5n]);
  assert.equal(tf.tensor(2n ** 64n - 1n, { dtype: "uint64" }).item(), 2n ** 64n - 1n);
  assert.deepEqual(await tf.tensor([1.0004, 70000], { dtype: "float16" }).data(), Float32Array.of(1, Infinity));
  assert.deepEqual(await tf.tensor([257], { dtype: "bfloat16" }).bytes(), Uint8Array.of(0x80, 0x43));
  assert.deepEqual(tf.tensor([[1, -2]], { dtype: "complex64" }).toArray(), [[1, -2]]);
  assert.deepEqual(await tf.tensor([true, false]).data(), Uint8Array.of(1, 0));
  assert.deepEqual(
    tf
      .fromBytes(Uint8Array.of(7, 0), { dtype: "bool", shape: [2] })
      .cast("int32")
      .toArray(),
    [1, 0],
  );
  const strings = tf.tensor([Uint8Array.of(255), "é"], { dtype: "string", shape: [2] });
  assert.deepEqual(await strings.data(), [Uint8Array.of(255), Uint8Array.of(195, 169)]);
});

test("data is copied in and out", async () => {
  const source = Float32Array.of(1, 2);
  const x = tf.tensor(source);
  source[0] = 9;
  (await x.data())[1] = 9;
  (await x.bytes()).fill(0);
  x.shape[0] = 9;
  assert.deepEqual(x.toArray(), [1, 2]);
});

test("halves round to the nearest, ties to even", () => {
  for (const [decode, encode, infinity] of [
    [float16ToNumber, numberToFloat16, 0x7c00],
    [bfloat16ToNumber, numberToBfloat16, 0x7f80],
  ]) {
    for (let bits = 0; bits < infinity - 1; bits++) {
      assert.equal(encode(decode(bits)), bits);
      assert.equal(encode((decode(bits) + decode(bits + 1)) / 2), bits + (bits % 2));
    }
  }
});

test("nested arrays of any shape survive the round trip", () => {
  const shapes = fc.array(fc.integer({ min: 1, max: 4 }), { maxLength: 4 });
  const property = fc.property(shapes, (shape) => {
    let next = 0;
    const nest = (axis) => (axis === shape.length ? next++ : Array.from({ length: shape[axis] }, () => nest(axis + 1)));
    const values = nest(0);
    assert.deepEqual(tf.tensor(values, { dtype: "int32" }).toArray(), values);
  });
  fc.assert(property, { seed: 1 });
});

test("bad literals are refused with the place and the value", () => {
  refuses(() => tf.tensor([[1, 2], [3]]), "INVALID_ARGUMENT", /tensor: .*ragged.*\[2, 2\].*\[1\] is an array of 1/);
  refuses(() => tf.tensor([1, [2]]), "INVALID_ARGUMENT", /ragged/);
  refuses(() => tf.tensor([1, 1.5], { dtype: "int32" }), "INVALID_ARGUMENT", /element 1 is 1.5.*int32/);
  refuses(() => tf.tensor([256], { dtype: "uint8" }), "INVALID_ARGUMENT", /256.*uint8/);
  refuses(() => tf.tensor([2 ** 53], { dtype: "int64" }), "INVALID_ARGUMENT", /9007199254740992/);
  refuses(() => tf.tensor([1, null]), "INVALID_ARGUMENT", /element 1 is null/);
  refuses(() => tf.tensor([1, "2"]), "INVALID_ARGUMENT", /"2"/);
  refuses(() => tf.tensor([1, 2, 3], { shape: [2, 2] }), "INVALID_ARGUMENT", /needs 4 values, but got 3/);
  refuses(
    () => tf.tensor([1], { dtype: "float" }),
    "INVALID_ARGUMENT",
    /dtype must be one of float32, .* but is "float"/,
  );
  refuses(() => tf.tensor([1], { type: "int32" }), "INVALID_ARGUMENT", /unknown option "type"/);
  refuses(
    () => tf.fromBytes(new Uint8Array(3), { dtype: "int16", shape: [2] }),
    "INVALID_ARGUMENT",
    /needs 4 bytes, but got 3/,
  );
  const endless = [];
  endless.push(endless);
  refuses(() => tf.tensor(endless), "INVALID_ARGUMENT", /rank/);
});

test("tensors and variables print readably", () => {
  assert.equal(
    inspect(
      tf.tensor([
        [1, -2.5],
        [0.1, 40],
      ]),
    ),
    "Tensor float32 [2, 2]\n[[   1, -2.5],\n [ 0.1,   40]]",
  );
  assert.equal(inspect(tf.range(0, 1000)), "Tensor int32 [1000] [0, 1, 2, ..., 997, 998, 999]");
  assert.equal(inspect(tf.tensor("a\n")), 'Tensor string [] "a\\n"');
  assert.equal(inspect(tf.variable([1], { name: "w" })), 'Variable "w" float32 [1] [1]');
  const gone = tf.tensor([1]);
  gone.dispose();
  assert.equal(inspect(gone), "Tensor float32 [1] (disposed)");
});

test("a scope keeps what it returns within a Set or an instance", () => {
  class Pair {
    first = tf.tensor(1);
    rest = new Set([tf.tensor(2)]);
  }
  const { first, rest } = tf.scope(() => new Pair());
  assert.deepEqual([first.item(), [...rest][0].item()], [1, 2]);
});
