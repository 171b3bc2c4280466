// TensorFlow.js, on its wasm or cpu backend. It cannot load SavedModels, and wasm has no filter gradient.

import { fillPattern } from "../cases.ts";
import { request, requirePeer, serve } from "./serve.ts";

const { peer, task, threads } = request;
const tf = requirePeer("@tensorflow/tfjs");
tf.enableProdMode();
if (peer === "tfjs-wasm") requirePeer("@tensorflow/tfjs-backend-wasm").setThreadsCount(threads);
if (!(await tf.setBackend(peer.replace("tfjs-", "")))) throw new Error(`${peer} did not start.`);

const operand = (seed: number) => tf.tensor(fillPattern(task.input, seed), task.input.shape);
const [a, b] = [operand(0), operand(1)];
const computations: Record<string, () => { dataSync(): Float32Array; dispose(): void }> = {
  matmul: () => tf.matMul(a, b),
  chain: () => tf.tidy(() => a.mul(b).add(a).relu().mul(0.5).sub(b)),
  sum: () => a.sum(),
  add: () => tf.add(a, b),
};
const compute = computations[task.kind];
await serve({ answer: compute().dataSync(), run: () => compute().dispose() });
