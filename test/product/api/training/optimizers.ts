import * as tf from "millrace";
import * as nn from "millrace/nn";
import { namesIn, samples } from "../calls.ts";
import { construction, methodsOf } from "../classes.ts";

const { O, vector } = samples;
const weights = tf.variable(vector);
const step = (optimizer) => optimizer.minimize(() => weights.sum(), [weights]);

export const OPTIMIZERS_CALLS = [
  ...namesIn("SGD Adam AdamW Adagrad RMSprop").map((name) => construction(`nn.${name}`, [O], step)),
  ...methodsOf("nn.Optimizer", () => new nn.SGD(), [
    ["build", [weights]],
    ["minimize", () => weights.sum(), [weights]],
    ["applyGradients", [vector], [weights]],
  ]),
];
