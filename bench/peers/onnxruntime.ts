// onnxruntime-node, or onnxruntime-web on wasm, on twins of the models. Their weights differ from ours, so the answer
// is only checked to be finite.

import { join } from "node:path";
import { fillPattern } from "../cases.ts";
import { request, requirePeer, serve } from "./serve.ts";

const { peer, task, threads } = request;
if (task.kind !== "inference") throw new Error(`onnxruntime does not run ${task.kind}.`);

const ort = requirePeer(peer === "onnxruntime" ? "onnxruntime-node" : peer);
ort.env.wasm.numThreads = threads;
const options = { intraOpNumThreads: threads, interOpNumThreads: 1 };
const session = await ort.InferenceSession.create(
  join(task.folder, `${task.model}-${task.input.shape[0]}.onnx`),
  options,
);

const { shape, integers } = task.input;
const values = fillPattern(task.input);
const channelsFirst = shape.length === 4 ? [shape[0], shape[3], shape[1], shape[2]] : shape;
const input = integers
  ? new ort.Tensor("int64", BigInt64Array.from(values, BigInt), shape)
  : new ort.Tensor(values, channelsFirst);

const run = () => session.run({ input });
const outputs = await run();
if (!outputs[session.outputNames[0]].data.every(Number.isFinite)) throw new Error("The answer is not finite.");
await serve({ run });
