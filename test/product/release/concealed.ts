// The program behind test/fixtures/concealed-0.1.0, which version 0.1.0 wrote with `write`. That version saved only the
// variables that public properties lead to.

import * as tf from "millrace";
import * as nn from "millrace/nn";

const x = tf.tensor(Float32Array.from({ length: 12 }, (_, at) => Math.sin(at))).reshape([4, 3]);
const valuesOf = (variables) => variables.map((variable) => variable.toArray());

export function newModel(seed) {
  tf.random.setSeed(seed);
  const [inClosure, inSet, listed, head] = [0, 1, 2, 3].map(() => new nn.Dense(3));
  class Model extends nn.Layer {
    #gain = tf.variable(tf.random.normal([3]));
    // This comes first, and must not take the key from `head`.
    stages = new Set([inSet, head]);
    head = head;
    forward(input) {
      return head.call(listed.call(inSet.call(inClosure.call(input))).mul(this.#gain));
    }
  }
  const model = new Model();
  model.call(x);
  return {
    model,
    variables: [...listed.variables, ...head.variables],
    unsaved: () => valuesOf([...inClosure.variables, ...inSet.variables]),
  };
}

/** Gives the values of the variables that it trains. */
export async function fit({ model, variables }, folder, epochs) {
  const options = { loss: nn.losses.meanSquaredError, optimizer: new nn.Adam(), shuffle: false, progress: false };
  await nn.fit(model, { x, y: x }, { ...options, variables, epochs, checkpoint: { folder, keep: 1 } });
  return valuesOf(variables);
}

/** Gives the answers. */
export async function write(folder, scratch) {
  const learner = newModel(1);
  const saved = await fit(learner, `${folder}/fit`, 1);
  await tf.saveCheckpoint(`${folder}/list`, { weights: learner.model.variables });
  return { saved, trained: await fit(newModel(1), scratch, 2) };
}
