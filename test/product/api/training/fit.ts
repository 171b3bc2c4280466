import * as nn from "millrace/nn";
import { options, samples } from "../calls.ts";
import { methodsOf } from "../classes.ts";

const { O, matrix } = samples;
const data = { x: matrix, y: matrix };
const loss = nn.losses.meanSquaredError;
const dense = new nn.Dense(2);

export const FIT_CALLS = [
  ...methodsOf("nn.Layer", () => dense, [["call", matrix, O]]),
  ["nn.batches", (...args) => [...nn.batches(...args)], [data, O]],
  ["nn.evaluate", nn.evaluate, [dense, data, options({ loss })]],
  ["nn.fit", nn.fit, [dense, data, options({ loss, optimizer: new nn.SGD(), progress: false })]],
  ["nn.regularizers.l1", nn.regularizers.l1, [0.1]],
  ["nn.regularizers.l2", nn.regularizers.l2, [0.1]],
  ["nn.regularizers.l1l2", nn.regularizers.l1l2, [O]],
];
