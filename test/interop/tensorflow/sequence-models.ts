// Models of the layers over sequences, for save.test.ts. Their batch and their length are open.

import * as tf from "millrace";
import * as nn from "millrace/nn";
import { sample } from "../../formats/save-support.ts";

const inputSignature = [{ name: "x", dtype: "float32", shape: [null, null, 4] }];

function modelOf(apply, shapes, hasGradient) {
  const serving_default = tf.function((x) => ({ y: apply(x) }), { inputSignature });
  const calls = shapes.map((shape) => ({ signature: "serving_default", inputs: { x: sample([...shape, 4]) } }));
  return { signatures: { serving_default }, calls, hasGradient };
}

const attention = (options) => new nn.GroupQueryAttention(2, 4, 2, { rotary: new nn.RotaryEmbedding(), ...options });

export const SEQUENCE_MODELS = {
  "recurrent layers in both directions, under a mask": () => {
    const first = new nn.Bidirectional(new nn.SimpleRNN(3, { returnSequences: true }));
    const second = new nn.Bidirectional(new nn.LSTM(2, { recurrentDropout: 0.5 }), { mergeMode: "ave" });
    const apply = (x) => second.call(first.call({ sequence: x, mask: x.slice("...", 0).greater(0) }));
    return modelOf(
      apply,
      [
        [1, 1],
        [3, 5],
      ],
      true,
    );
  },

  "grouped attention with rotary embeddings": () => {
    const model = new nn.Sequential([attention({ causal: "end", slidingWindow: 3, useGate: true }), attention({})]);
    return modelOf(
      (x) => model.call(x),
      [
        [1, 1],
        [3, 5],
      ],
      true,
    );
  },

  "attention whose cache lasts from call to call": () => {
    const model = new nn.Sequential([attention({ causal: true }), attention({ causal: true })]);
    const cache = new nn.KeyValueCache(8, { batchSize: 2 });
    return modelOf(
      (x) => cache.extend(() => model.call(x)),
      [
        [2, 3],
        [2, 1],
        [2, 1],
      ],
      false,
    );
  },
};
