// TensorFlow.js, on its wasm, WebGPU or cpu backend. It runs twins of the models, and wasm has no filter gradient.

import { fillPattern } from "../cases.ts";
import { request, requirePeer, serve } from "./serve.ts";
import { runTwin } from "./tfjs-twins.ts";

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

const operand = (seed: number) => tf.tensor(fillPattern(task.input, seed), task.input.shape);
const [a, b] = [operand(0), operand(1)];
const computations: Record<string, () => { data(): Promise<Float32Array>; dispose(): void }> = {
  matmul: () => tf.matMul(a, b),
  chain: () => tf.tidy(() => a.mul(b).add(a).relu().mul(0.5).sub(b)),
  sum: () => a.sum(),
  add: () => tf.add(a, b),
};
const compute = "model" in task ? () => runTwin(task.model, a) : computations[task.kind];
async function readBack(): Promise<Float32Array> {
  const result = compute();
  const values = await result.data();
  result.dispose();
  return values;
}

const answer = await readBack();
if (!answer.every(Number.isFinite)) throw new Error("The answer is not finite.");
await serve({
  answer: "model" in task ? undefined : answer,
  run: peer === "tfjs-webgpu" ? readBack : () => compute().dispose(),
});
