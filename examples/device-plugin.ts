// A device whose memory is plain buffers, with kernels for two ops. It takes those; the CPU does the rest.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { type DeviceKernel, loadPlugin, type Platform } from "millrace/plugin";

interface Toy {
  readonly buffers: Set<ArrayBuffer>;
}

const platform: Platform<Toy, ArrayBuffer> = {
  name: "TOY_PLATFORM",
  type: "TOY",
  createDevice: () => ({ buffers: new Set() }),
  destroyDevice: ({ buffers }) => buffers.clear(),
  allocate({ buffers }, byteLength) {
    const memory = new ArrayBuffer(byteLength);
    buffers.add(memory);
    return memory;
  },
  deallocate: ({ buffers }, memory) => buffers.delete(memory),
  copyToDevice: (_, bytes, memory) => new Uint8Array(memory).set(bytes),
  copyToHost: (_, memory, bytes) => bytes.set(new Uint8Array(memory)),
};

const launched: string[] = [];

function elementwise(op: string, change: (element: number) => number): DeviceKernel<Toy, ArrayBuffer> {
  return {
    op,
    dtypes: { T: ["float32"] },
    compute({ inputs: [x], output }) {
      launched.push(op);
      new Float32Array(output(0).memory).set(new Float32Array(x.memory).map(change));
    },
  };
}

const { devices } = await loadPlugin({
  name: "toy",
  version: "0.0.1",
  initDevice: () => platform,
  initKernels: () => [elementwise("Relu", (x) => Math.max(x, 0)), elementwise("Square", (x) => x * x)],
});

const positive = tf.tensor([-1, 2, 3]).relu();
const total = tf.function((x: tf.Tensor) => x.square().sum())(positive);

console.log(positive, total);
assert.deepEqual([positive.device, positive.toArray(), total.item()], [devices[0], [0, 2, 3], 13]);
assert.deepEqual(launched, ["Relu", "Square"]);
