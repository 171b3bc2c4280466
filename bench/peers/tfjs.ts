// TensorFlow.js, on its wasm, WebGPU or cpu backend. It runs twins of the models, and wasm has no filter gradient.

import { fillPattern } from "../cases.ts";
import { request, requirePeer, serve } from "./serve.ts";
import { runTwin, type TwinName } from "./tfjs-twins.ts";

const { peer, task, threads } = request;
const tf = requirePeer("@tensorflow/tfjs");
tf.enableProdMode();
if (peer === "tfjs-wasm") requirePeer("@tensorflow/tfjs-backend-wasm").setThreadsCount(threads);
if (peer === "tfjs-webgpu") {
  const { create, globals } = requirePeer("webgpu");
  Object.assign(globalThis, globals);
  Object.defineProperty(globalThis, "navigator", { value: { gpu: create([]), userAgent: "" } });
  requirePeer("@tensorflow/tfjs-backend-webgpu");
}
if (!(await tf.setBackend(peer.replace("tfjs-", "")))) throw new Error(`${peer} did not start.`);

type Result = { data(): Promise<Float32Array>; dispose(): void };

const operand = (seed: number) => tf.tensor(fillPattern(task.input, seed), task.input.shape);
const [a, b] = [operand(0), operand(1)];

/** On a GPU each call uploads its input, as a user's would. */
function predicting(model: TwinName): () => Result {
  if (peer !== "tfjs-webgpu") return () => runTwin(model, a);
  const values = fillPattern(task.input);
  return () => tf.tidy(() => runTwin(model, tf.tensor(values, task.input.shape)));
}

function training(model: TwinName): () => Result {
  const { shape } = runTwin(model, a);
  const target = tf.tensor(fillPattern({ shape, low: 0, high: 1 }, 1), shape);
  const optimizer = tf.train.adam(1e-5);
  return () => optimizer.minimize(() => runTwin(model, a).mul(target).sum(), true);
}

const computations: Record<string, () => Result> = {
  matmul: () => tf.matMul(a, b),
  chain: () => tf.tidy(() => a.mul(b).add(a).relu().mul(0.5).sub(b)),
  sum: () => a.sum(),
  add: () => tf.add(a, b),
};
const twin = "model" in task ? (task.model as TwinName) : "mnist";
const compute = computations[task.kind] ?? (task.kind === "inference" ? predicting(twin) : training(twin));

async function readBack(): Promise<Float32Array> {
  const result = compute();
  const values = await result.data();
  result.dispose();
  return values;
}

const answer = await readBack();
if (!answer.every(Number.isFinite)) throw new Error("The answer is not finite.");
await serve({
  answer: task.kind in computations ? answer : undefined,
  run: peer === "tfjs-webgpu" ? readBack : () => compute().dispose(),
});
