// A custom device that prints each op before it runs it on the CPU.

import assert from "node:assert/strict";
import * as tf from "millrace";

const logged: string[] = [];
const wrap = (inner: tf.Tensor): tf.Tensor => logger.wrap(inner, { dtype: inner.dtype, shape: () => inner.shape });
const unwrap = (tensor: tf.Tensor): tf.Tensor => logger.unwrap(tensor) ?? tensor;

const logger: tf.CustomDevice<tf.Tensor> = new tf.CustomDevice("/job:localhost/replica:0/task:0/device:LOGGER:0", {
  copyOn: wrap,
  copyOff: unwrap,
  execute({ op, inputs, attrs }) {
    console.log(`${op}(${inputs.map(({ dtype, shape }) => `${dtype}[${shape}]`).join(", ")})`);
    logged.push(op);
    return tf.executeOp(op, inputs.map(unwrap), attrs).map(wrap);
  },
  dispose() {},
});

// Ops follow their inputs onto the device, and so do those of the gradient.
const x = tf.copyTo([1, 2, 3], logger.name);
const gradient = tf.grad((value: tf.Tensor) => value.square().sum())(x);

assert.deepEqual(gradient.toArray(), [2, 4, 6]);
assert.ok(logged.includes("Square") && logged.includes("Sum"));
