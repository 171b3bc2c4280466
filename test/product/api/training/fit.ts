import * as nn from "millrace/nn";
import { namesIn, options, samples } from "../calls.ts";
import { methodsOf } from "../classes.ts";

const { O, matrix, vector } = samples;
const data = { x: matrix, y: matrix };
const loss = nn.losses.meanSquaredError;
const dense = new nn.Dense(2);

function metric(name, sample, ...args) {
  const use = (made) => made.result([made.count(sample, sample).toArray()].flat(Infinity));
  return [`nn.metrics.${name}`, (...given) => use({ ...nn.metrics }[name](...given)), args];
}

export const FIT_CALLS = [
  ...methodsOf("nn.Layer", () => dense, [["call callWithPenalty", matrix, O]]),
  ["nn.batches", (...args) => [...nn.batches(...args)], [data, O]],
  ["nn.evaluate", nn.evaluate, [dense, data, options({ loss })]],
  ["nn.fit", nn.fit, [dense, data, options({ loss, optimizer: new nn.SGD(), progress: false })]],
  ["nn.predict", nn.predict, [dense, matrix, O]],
  ["nn.summary", nn.summary, [dense, matrix]],
  ...namesIn("earlyStopping reduceRateOnPlateau").map((name) => [
    `nn.callbacks.${name}`,
    { ...nn.callbacks }[name],
    [O],
  ]),
  ...namesIn("precision recall f1 auc").map((name) => metric(name, vector, O)),
  ...namesIn("topKAccuracy confusionMatrix meanIoU").map((name) => metric(name, matrix, 2)),
  metric("rootMeanSquaredError", matrix),
  ["nn.metrics.ofOutput", (...args) => nn.metrics.ofOutput(...args)([matrix], [matrix]), [0, loss]],
  ["nn.losses.huber.with", (...args) => nn.losses.huber.with(...args)(vector, vector), [O]],
  ["nn.regularizers.l1", nn.regularizers.l1, [0.1]],
  ["nn.regularizers.l2", nn.regularizers.l2, [0.1]],
  ["nn.regularizers.l1l2", nn.regularizers.l1l2, [O]],
];
