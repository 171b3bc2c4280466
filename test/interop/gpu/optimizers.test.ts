// Sparse steps and gradient accumulation give on the GPU what they give on the CPU.

import { test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { assertClose } from "../../nn/support.ts";
import "./adapter.ts";

const GPU = await tf.initGpu();

for (const [name, options] of Object.entries({ sparse: {}, accumulating: { gradientAccumulationSteps: 2 } })) {
  for (const [mode, wrap] of Object.entries({ eager: (step) => step, traced: tf.function })) {
    test(`${name} steps need no await, ${mode}`, async () => {
      const train = () => {
        const table = tf.variable(tf.ones([2 ** 15, 2]));
        const optimizer = new nn.Adam({ learningRate: 0.1, lazy: true, ...options });
        const step = wrap((ids) => optimizer.minimize(() => tf.gather(table, ids.add(1)).square().sum(), [table]));
        for (const last of [0, 1, 2, 3, 4]) step(tf.tensor([2, 2, last], { dtype: "int32" }));
        return table.slice(":6").data();
      };
      const onGpu = await tf.withDevice(GPU, () => ({ rows: train() })).rows;
      assertClose([...onGpu], [...(await tf.withDevice("/device:CPU:0", () => ({ rows: train() })).rows)], 1e-5);
    });
  }
}
