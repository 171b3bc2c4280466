// Reads the answers that scripts/record-keras has recorded from Keras.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import * as tf from "millrace";
import { assertClose } from "./support.ts";

export const recordedFromKeras = (name) =>
  JSON.parse(readFileSync(new URL(`../fixtures/keras/${name}.json`, import.meta.url), "utf8"));

export const tensorOf = ({ dtype, shape, values }) => tf.tensor(values, { dtype, shape });

export function assertRecorded(actual, recorded, tolerance = 1e-5) {
  assert.deepEqual([actual.dtype, actual.shape], [recorded.dtype, recorded.shape]);
  if (recorded.dtype.startsWith("float")) assertClose(actual, recorded.values, tolerance);
  else assert.deepEqual(actual.toArray(), tensorOf(recorded).toArray());
}

/**
 * Compares a layer with a `layer_case`. `weightsOf` lists its variables in Keras's order, and `call` applies it to the
 * recorded inputs.
 */
export function assertLayerAgrees(recorded, layer, options = {}) {
  const { call = (x) => layer.call(x), weightsOf = () => layer.variables, tolerance = 1e-5 } = options;
  const inputs = recorded.inputs.map(tensorOf);
  call(...inputs);
  const weights = weightsOf();
  assert.equal(weights.length, recorded.weights.length);
  for (const [at, weight] of weights.entries()) weight.assign(tensorOf(recorded.weights[at]));

  const floats = inputs.filter(({ dtype }) => dtype.startsWith("float"));
  const tape = new tf.GradientTape();
  tape.watch(floats);
  const outputs = tape.record(() => [call(...inputs)].flat());
  const sources = [...floats, ...weights.filter(({ trainable }) => trainable)];
  const gradients = tape.gradient(outputs, sources, { outputGradients: outputs.map((output) => output.mul(2)) });

  const answers = [...outputs, ...gradients.map((gradient, at) => gradient ?? tf.zerosLike(sources[at]))];
  const expected = [...recorded.outputs, ...recorded.gradients];
  assert.equal(answers.length, expected.length);
  for (const [at, answer] of answers.entries()) assertRecorded(answer, expected[at], tolerance);
}
