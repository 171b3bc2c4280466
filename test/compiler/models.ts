// Models that each compile to one program. Building one again gives the same weights.

import { planOf } from "../../src/compiler/program/plan.ts";
import * as tf from "../../src/index.ts";
import * as nn from "../../src/nn/index.ts";
import { tracesOf } from "../../src/trace/function.ts";

export const tokens = (last = 7) => tf.tensor([3, 1, 4, 1, 5, 9, 2, 6, 5, last], { shape: [2, 5], dtype: "int32" });

export const MODELS = {
  /** It has packed weights, a check of indices, and sizes that are folded. */
  transformer() {
    const [embedding, attention] = [new nn.Embedding(10, 48), new nn.MultiHeadAttention(4, 12)];
    const [norm, head] = [new nn.LayerNorm(), new nn.Dense(300, { activation: "gelu" })];
    const forward = (ids) => {
      const x = embedding.call(ids);
      return tf.softmax(head.call(norm.call(x.add(attention.call({ query: x, value: x })))));
    };
    return { forward, variables: () => [] };
  },
  /** It draws random numbers, has tables of constants, and overwrites variables. */
  "training step"() {
    const layers = [new nn.Conv2D(8, 3), new nn.BatchNorm(), new nn.Dropout(0.25), new nn.Flatten(), new nn.Dense(3)];
    const [model, optimizer] = [new nn.Sequential(layers), new nn.Adam()];
    const forward = (ids) => {
      const images = tf.image.resize(ids.cast("float32").reshape([1, 2, 5, 1]), [9, 9]);
      return optimizer.minimize(() => model.call(images, { training: true }).square().mean(), model);
    };
    return { forward, variables: () => model.variables };
  },
};

/** The traced function, its only segment, and the tensors that the segment takes. */
export function build(name) {
  tf.random.setSeed(1);
  const { forward, variables } = MODELS[name]();
  const traced = tf.function(forward);
  const inputsFor = (ids) => {
    const { trace, inputs } = tracesOf(traced).prepare([ids]);
    const { entries, constants } = planOf(trace.graph);
    if (entries.length !== 1) throw new Error(`${name} has ${entries.length} entries.`);
    return { segment: entries[0].work, inputs: entries[0].inputs.map((at) => constants.get(at) ?? inputs[at]) };
  };
  return { traced, variables, inputsFor };
}
