import { test } from "node:test";
import * as tf from "millrace";
import { assertLayerAgrees, assertRecorded, tensorOf } from "./keras-support.ts";
import { LAYER_CASES } from "./layer-cases.ts";
import { assertClose } from "./support.ts";

for (const { name, recorded, layer, openShape } of LAYER_CASES) {
  test(`${name} agrees with Keras, when traced with its sizes open`, () => {
    const inputSignature = [{ dtype: "float32", shape: openShape }];
    const traced = tf.function((x) => layer.callWithPenalty(x, { training: true }), { inputSignature });
    assertLayerAgrees(recorded, layer, { call: (x) => traced(x).output });
    const state = layer.variables.filter(({ trainable }) => !trainable);
    for (const [at, expected] of recorded.state.entries()) assertRecorded(state[at], expected);
    assertClose(traced(tensorOf(recorded.inputs[0])).penalty, recorded.penalty, 1e-5);
  });
}
