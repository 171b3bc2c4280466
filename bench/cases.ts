// What the benchmark measures. Every peer builds the same inputs from `fillPattern`, so their answers can be compared.

export const MODELS = {
  mlp: { shape: [784], low: -1, high: 1 },
  lstm: { shape: [100, 256], low: -1, high: 1 },
  mobilenet_v2: { shape: [224, 224, 3], low: -1, high: 1 },
  efficientnet_b0: { shape: [224, 224, 3], low: 0, high: 255 },
  resnet50: { shape: [224, 224, 3], low: -128, high: 128 },
  bert_encoder: { shape: [128], low: 1, high: 30521, integers: true },
} as const;

const IMAGE = { shape: [224, 224, 3], low: -1, high: 1 } as const;

/** Of other families. They are timed only for inference on the default target. */
const MORE_MODELS = {
  densenet121: IMAGE,
  inception_v3: IMAGE,
  vgg16: IMAGE,
  small_unet: { shape: [128, 128, 3], low: -1, high: 1 },
  vision_transformer: IMAGE,
  speech: { shape: [64000], low: -1, high: 1 },
} as const;

const INPUTS = { ...MODELS, ...MORE_MODELS, causal_attention: { shape: [3, 8, 4096, 64], low: -2, high: 2 } } as const;

export type ModelName = keyof typeof INPUTS;

/** The models that onnxruntime has no twin of. */
const UNTWINNED: readonly ModelName[] = ["small_unet", "vision_transformer", "speech", "causal_attention"];

/** In the products of one item's forward pass, for the models in which those are nearly all the work. */
const MULTIPLY_ADDS: Partial<Record<ModelName, number>> = {
  bert_encoder: 6 * 128 * 384 * (4 * 384 + 2 * 1536 + 2 * 128),
  lstm: 2 * 100 * 512 * 1024,
  vision_transformer: 196 * 192 * (768 + 12 * (12 * 192 + 2 * 196)),
  causal_attention: 8 * 4096 * 4096 * 2 * 64,
};

/** A training step has about two more products for each of the forward pass's. */
export function multiplyAddsOf(task: Task): number | undefined {
  const [first, ...rest] = task.input.shape;
  if (task.kind === "matmul") return first * first * rest[0];
  const forward = "model" in task ? MULTIPLY_ADDS[task.model] : undefined;
  return forward && first * forward * (task.kind === "training" ? 3 : 1);
}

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
  | "openvino"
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
const INFERENCE_PEERS: readonly PeerName[] = [...TENSORFLOW, "openvino", "onnxruntime", "machine"];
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
    const input = { ...INPUTS[model], shape: [batch, ...INPUTS[model].shape] };
    const name = `${model}${kind === "training" ? " training" : ""}, batch ${batch}`;
    // Under XLA, the training step of bert_encoder had not finished its first turn after six minutes.
    const skipsXla = kind === "training" || !(model in MODELS) || (batch > 1 && DEPTHWISE_MODELS.includes(model));
    const isSkipped = (peer: PeerName): boolean =>
      (peer === "tensorflow-xla" && skipsXla) ||
      (peer === "onnxruntime" && UNTWINNED.includes(model)) ||
      (peer === "machine" && !(model in MULTIPLY_ADDS));
    return { name, task: { kind, model, folder, input }, peers: peers.filter((peer) => !isSkipped(peer)) };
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
  const allModels = [...models, ...(Object.keys(MORE_MODELS) as ModelName[])];
  return [
    ...[1, 16].flatMap((batch) => allModels.map((model) => onModel("inference", model, batch, INFERENCE_PEERS))),
    onModel("inference", "causal_attention", 1, INFERENCE_PEERS),
    plain("MNIST CNN training, batch 64", "mnist", [64, 28, 28, 1], TENSORFLOW),
    onModel("training", "bert_encoder", 8, [...TENSORFLOW, "machine"]),
    onModel("training", "mobilenet_v2", 8, TENSORFLOW),
    onModel("training", "lstm", 16, [...TENSORFLOW, "machine"]),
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

/** Those that its peers have twins for, but the eager sum, which is too small to be sent to a GPU. */
export function gpuCases(folder: string): Case[] {
  return allCases(folder)
    .filter(({ task, isWasm }) => !isWasm && task.kind !== "add" && (!("model" in task) || task.model in MODELS))
    .filter(({ name }) => !name.startsWith("lstm training"))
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
