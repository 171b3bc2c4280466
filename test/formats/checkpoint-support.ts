import * as tf from "millrace";
import * as nn from "millrace/nn";

export const examples = {
  x: tf.tensor(Float32Array.from({ length: 60 }, (_, at) => Math.sin(at))).reshape([20, 3]),
  y: tf.tensor(Int32Array.from({ length: 20 }, (_, at) => at % 2)),
};

/** A network that has not been called, and so has no variables yet. */
export function untrained(seed) {
  tf.random.setSeed(seed);
  const model = new nn.Sequential([new nn.Dense(4), new nn.BatchNorm(), new nn.Dropout(0.5), new nn.Dense(2)]);
  return { model, optimizer: new nn.Adam({ learningRate: 0.05 }) };
}

export function trainOnce({ model, optimizer }) {
  const loss = () => nn.losses.sparseSoftmaxCrossEntropy(examples.y, model.call(examples.x, { training: true }));
  optimizer.minimize(loss, model);
}

export function valuesOf({ model, optimizer }) {
  const named = Object.entries({ ...model.namedVariables, ...optimizer.namedVariables });
  return Object.fromEntries(named.map(([name, variable]) => [name, variable.toArray()]));
}
