// What the benchmark measures. Every peer builds the same inputs from `fillPattern`, so their answers can be compared.

export const MODELS = {
  mlp: { shape: [784], low: -1, high: 1 },
  lstm: { shape: [100, 256], low: -1, high: 1 },
  mobilenet_v2: { shape: [224, 224, 3], low: -1, high: 1 },
  efficientnet_b0: { shape: [224, 224, 3], low: 0, high: 255 },
  resnet50: { shape: [224, 224, 3], low: -128, high: 128 },
  bert_encoder: { shape: [128], low: 1, high: 30521, integers: true },
} as const;

export type ModelName = keyof typeof MODELS;

export interface InputSpec {
  readonly shape: readonly number[];
  readonly low: number;
  readonly high: number;
  readonly integers?: boolean;
}

export type Task =
  | {
      readonly kind: "inference" | "training";
      readonly model: ModelName;
      readonly folder: string;
      readonly input: InputSpec;
    }
  | { readonly kind: "mnist" | "matmul" | "chain" | "sum" | "add"; readonly input: InputSpec };

export type PeerName =
  | "millrace"
  | "millrace-wasm"
  | "millrace-wasm-alone"
  | "millrace-gpu"
  | "onnxruntime-web"
  | "tensorflow"
  | "tensorflow-xla"
  | "onnxruntime"
  | "tfjs-wasm"
  | "tfjs-cpu"
  | "tfjs-webgpu"
  | "pytorch-cuda"
  | "machine";

export interface Case {
  readonly name: string;
  readonly task: Task;
  readonly peers: readonly PeerName[];
  /** Whether it times our `wasm` target. The default target then only supplies the answer. */
  readonly isWasm?: boolean;
  /** The same for the GPU. */
  readonly isGpu?: boolean;
}

const TENSORFLOW: readonly PeerName[] = ["tensorflow", "tensorflow-xla"];
/** In Node, TensorFlow.js has one thread, so it is compared with our `wasm` target alone on one. */
const WASM_PEERS: readonly PeerName[] = ["millrace-wasm", "onnxruntime-web", "millrace-wasm-alone", "tfjs-wasm"];
/** XLA is several times slower than a plain graph on these, and above batch 1 takes minutes to show it. */
const DEPTHWISE_MODELS: readonly ModelName[] = ["mobilenet_v2", "efficientnet_b0"];
/** Three arrays of this many floats are far larger than any cache. */
const STREAM_LENGTH = 24 * 2 ** 20;

export function allCases(folder: string): Case[] {
  const onModel = (
    kind: "inference" | "training",
    model: ModelName,
    batch: number,
    peers: readonly PeerName[],
  ): Case => {
    const input = { ...MODELS[model], shape: [batch, ...MODELS[model].shape] };
    const name = `${model}${kind === "training" ? " training" : ""}, batch ${batch}`;
    // Under XLA, the training step of bert_encoder had not finished its first turn after six minutes.
    const skipsXla = kind === "training" || (batch > 1 && DEPTHWISE_MODELS.includes(model));
    return { name, task: { kind, model, folder, input }, peers: skipsXla ? ["tensorflow"] : peers };
  };
  const plain = (
    name: string,
    kind: "mnist" | "matmul" | "chain" | "sum" | "add",
    shape: number[],
    peers: readonly PeerName[],
  ): Case => ({
    name,
    task: { kind, input: { shape, low: kind === "sum" || kind === "mnist" ? 0 : -1, high: 1 } },
    peers,
  });
  const models = Object.keys(MODELS) as ModelName[];
  return [
    ...models.map((model) => onModel("inference", model, 1, [...TENSORFLOW, "onnxruntime"])),
    ...models.map((model) => onModel("inference", model, 16, TENSORFLOW)),
    plain("MNIST CNN training, batch 64", "mnist", [64, 28, 28, 1], TENSORFLOW),
    onModel("training", "bert_encoder", 8, TENSORFLOW),
    onModel("training", "mobilenet_v2", 8, TENSORFLOW),
    plain("matMul 1024x1024", "matmul", [1024, 1024], ["tensorflow", "tfjs-wasm", "machine"]),
    plain("matMul 2048x2048", "matmul", [2048, 2048], ["tensorflow", "tfjs-wasm", "machine"]),
    plain("elementwise chain, 25M floats", "chain", [STREAM_LENGTH], [...TENSORFLOW, "tfjs-wasm", "machine"]),
    plain("sum, 25M floats", "sum", [STREAM_LENGTH], [...TENSORFLOW, "tfjs-wasm", "machine"]),
    plain("eager add, 16 floats", "add", [16], ["tensorflow", "tfjs-cpu"]),
    ...models.map((model) => ({
      ...onModel("inference", model, 1, WASM_PEERS),
      name: `${model} on wasm`,
      isWasm: true,
    })),
  ];
}

/** All but the eager sum, which is too small to be sent to a GPU. */
export function gpuCases(folder: string): Case[] {
  return allCases(folder)
    .filter(({ task, isWasm }) => !isWasm && task.kind !== "add")
    .map(({ name, task }) => ({ name, task, peers: ["millrace-gpu", "tfjs-webgpu", "pytorch-cuda"], isGpu: true }));
}

/** Scrambled values in [low, high). peers/serve.py has the same formula. */
export function fillPattern({ shape, low, high, integers }: InputSpec, seed = 0): Float32Array | Int32Array {
  const count = shape.reduce((a, b) => a * b, 1);
  const values = integers ? new Int32Array(count) : new Float32Array(count);
  for (let at = 0; at < count; at++) {
    const first = Math.imul(at + 1 + 7919 * seed, 0x9e3779b1);
    const mixed = Math.imul(first ^ (first >>> 15), 0x85ebca6b) >>> 0;
    values[at] = low + ((high - low) * mixed) / 2 ** 32;
  }
  return values;
}
