// The benchmark's convolutional and transformer models, which TensorFlow exports on first use.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import { fillPattern, MODELS } from "../../../bench/cases.ts";
import { exportModels, gpuModelsFolder } from "../../../bench/set-up.ts";
import { largestFinite, numbersOf } from "../../ops/suite/compare.ts";
import "./adapter.ts";

/** Relative to the largest element, as for the corpus's models. */
const TOLERANCE = 2e-4;

exportModels(gpuModelsFolder);
const GPU = await tf.initGpu();

for (const name of ["mobilenet_v2", "efficientnet_b0", "resnet50", "bert_encoder"]) {
  test(`${name} gives the CPU's answer, with no fallback`, async (context) => {
    const shape = [1, ...MODELS[name].shape];
    const input = tf.tensor(fillPattern({ ...MODELS[name], shape }), { shape });
    const predict = (await tf.loadSavedModel(join(gpuModelsFolder, name))).signatures.serving_default;
    const expected = numbersOf(predict({ input }).output_0);

    tf.setDefaultDevice(GPU);
    context.after(() => tf.setDefaultDevice(null));
    const actual = await predict({ input }).output_0.data();
    const { entries } = await tf.profileAsync(() => predict.callAsync({ input }), { warmupRuns: 0 });
    const differences = expected.map((value, at) => Math.abs(actual[at] - value));
    const worst = differences.reduce((most, difference) => Math.max(most, difference)) / largestFinite(expected);
    const onCpu = entries.filter(({ device }) => device === "CPU");
    context.diagnostic(`${entries.length} kernels, ${onCpu.length} on the CPU; off by ${worst.toExponential(1)}`);
    assert.ok(worst <= TOLERANCE, `the answer is off by ${worst}`);
    assert.deepEqual(
      onCpu.filter(({ isFallback, source }) => isFallback || source.includes("float32")),
      [],
    );
  });
}
