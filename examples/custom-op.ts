// Two ops of one's own: one made of other ops, so that it fuses, and one computed in JavaScript, with a gradient.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { defineOp } from "millrace/plugin";

const shrink = defineOp({
  name: "SoftShrink",
  inputs: { x: "T" },
  outputs: { y: "T" },
  attrs: { T: { kind: "type", allowed: ["float32", "float64"] }, margin: { kind: "float", default: 0.5 } },
  compose: ([x], { margin }) => [x.sub(x.maximum(-(margin as number)).minimum(margin as number))],
});

const cubeRoot = defineOp({
  name: "CubeRoot",
  inputs: { x: "float32" },
  outputs: { y: "float32" },
  shape: ([x]) => [x],
  compute: ([x]) => [{ data: (x.data as Float32Array).map(Math.cbrt) }],
  gradient: ([dy], { outputs: [y] }) => [(dy as tf.Tensor).div(y.square().mul(3))],
});

const f = tf.function((x: tf.Tensor) => cubeRoot(shrink([x], { margin: 1 }))[0].sum());
const x = tf.tensor([9, -2]);
const gradient = tf.grad(f)(x);

console.log(f(x), gradient);
assert.equal(f(x).item(), 1);
assert.deepEqual(gradient.toArray(), [1 / 12, 1 / 3].map(Math.fround));
