// Runs under Bun or Deno, on the built package. Its arguments are a SavedModel and the calls to make of it.

import process from "node:process";
import * as tf from "millrace";
import * as nn from "millrace/nn";

const { signatures, variables } = await tf.loadSavedModel(process.argv[2]);
const calls = JSON.parse(process.argv[3]);
const serve = signatures.serving_default;

const answers = [];
for (const { inputs } of calls) answers.push([serve(inputs).y.toArray(), (await serve.callAsync(inputs)).y.toArray()]);

const optimizer = new nn.SGD({ learningRate: 0.01 });
const step = tf.function(() => optimizer.minimize(() => serve(calls[0].inputs).y.square().sum(), variables));
const losses = [step().item(), step().item()];

// Large enough to be shared among threads.
const ones = tf.ones([512, 512]);
const product = tf.matMul(ones, ones).cast("float64").sum().item();

console.log(JSON.stringify({ target: tf.info().target, answers, losses, product }));
