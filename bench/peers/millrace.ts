// Millrace as a peer of the benchmark, through its public API and the built package.

import { join } from "node:path";
import * as tf from "millrace";
import { fillPattern, type InputSpec } from "../cases.ts";
import { type Prepared, request, serve } from "./serve.ts";

const { task } = request;
const isOnGpu = request.peer === "millrace-gpu";
if (isOnGpu) tf.setDefaultDevice(await tf.initGpu());

const pattern = (spec: InputSpec, seed = 0): tf.Tensor => tf.tensor(fillPattern(spec, seed), { shape: spec.shape });

async function readBack(result: tf.Tensor): Promise<Float32Array> {
  const values = await result.data();
  result.dispose();
  return values as Float32Array;
}

async function computingOnGpu(compute: () => tf.Tensor): Promise<Prepared> {
  const traced = tf.function(compute);
  const { entries } = await tf.profileAsync(() => traced.callAsync(), { warmupRuns: 0 });
  const fallbacks = entries.filter(({ isFallback }) => isFallback).flatMap(({ nodes }) => nodes);
  if (fallbacks.length > 0) throw new Error(`These ran on the CPU: ${fallbacks.join(", ")}`);
  return { answer: await readBack(compute()), run: () => readBack(compute()) };
}

/** Each call uploads its input, as a user's would. */
async function predictingOnGpu(predict: (x: tf.Tensor) => tf.Tensor, example: tf.Tensor): Promise<Prepared> {
  const values = await example.data();
  const { answer } = await computingOnGpu(() => predict(example));
  const run = (): Promise<Float32Array> =>
    readBack(tf.scope(() => predict(tf.tensor(values, { shape: task.input.shape }))));
  return { answer, run };
}

/** Each result is released, as Python does on its own. */
async function computing(compute: () => tf.Tensor): Promise<Prepared> {
  if (isOnGpu) return computingOnGpu(compute);
  return { answer: (await compute().data()) as Float32Array, run: () => compute().dispose() };
}

/** The second loss shows that the gradients and the update were right. */
async function training(step: () => tf.Tensor): Promise<Prepared> {
  const answer = [...(await readBack(step())), ...(await readBack(step()))];
  return { answer, run: isOnGpu ? () => readBack(step()) : step };
}

async function prepareMnist(images: tf.Tensor): Promise<Prepared> {
  const nn = await import("millrace/nn");
  const { createNetwork } = await import("../../examples/mnist/network.ts");
  const network = createNetwork();
  network.call(images);
  network.trainableVariables.forEach((weights, seed) => {
    weights.assign(pattern({ shape: weights.shape, low: -0.1, high: 0.1 }, seed));
  });
  const labels = pattern({ shape: task.input.shape.slice(0, 1), low: 0, high: 10, integers: true });
  const optimizer = new nn.Adam();
  const step = tf.function((x: tf.Tensor, y: tf.Tensor) =>
    optimizer.minimize(() => tf.sparseSoftmaxCrossEntropyWithLogits(y, network.call(x)).mean(), network),
  );
  return training(() => step(images, labels));
}

async function prepareModel(path: string, input: tf.Tensor): Promise<Prepared> {
  const model = await tf.loadSavedModel(path);
  const predict = (x: tf.Tensor): tf.Tensor => model.signatures.serving_default({ input: x }).output_0;
  if (task.kind === "inference" && isOnGpu) return predictingOnGpu(predict, input);
  if (task.kind === "inference") return computing(() => predict(input));
  const target = pattern({ shape: predict(input).shape as number[], low: 0, high: 1 }, 1);
  const nn = await import("millrace/nn");
  const optimizer = new nn.Adam({ learningRate: 1e-5 });
  const trainable = model.variables.filter((variable) => variable.trainable);
  const step = tf.function((x: tf.Tensor) => optimizer.minimize(() => predict(x).mul(target).sum(), trainable));
  return training(() => step(input));
}

async function prepare(): Promise<Prepared> {
  const x = pattern(task.input);
  if ("model" in task) return prepareModel(join(task.folder, task.model), x);
  if (task.kind === "mnist") return prepareMnist(x);
  const y = pattern(task.input, 1);
  // Users seldom free the results of eager ops, so these are left to the garbage collector.
  if (task.kind === "add") return { ...(await computing(() => tf.add(x, y))), run: () => tf.add(x, y) };
  if (task.kind === "matmul" && isOnGpu) return computingOnGpu(() => tf.matMul(x, y));
  if (task.kind === "matmul") return { ...(await computing(() => tf.matMul(x, y))), run: () => tf.matMul(x, y) };
  const chain = tf.function((a: tf.Tensor, b: tf.Tensor) => a.mul(b).add(a).relu().mul(0.5).sub(b));
  return computing(task.kind === "sum" ? () => x.sum() : () => chain(x, y));
}

await serve(await prepare());
