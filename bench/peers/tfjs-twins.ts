// Networks with the arithmetic of the benchmark's models, for TensorFlow.js, which cannot load SavedModels. They are
// what its converter makes at best: batch norms are folded, and biases and activations are fused. The weights differ.

import { fillPattern, type MODELS } from "../cases.ts";
import { requirePeer } from "./serve.ts";

const tf = requirePeer("@tensorflow/tfjs");

type Tensor = ReturnType<typeof tf.tensor>;
export type TwinName = keyof typeof MODELS | "mnist";
type Activation = "linear" | "relu" | "relu6" | "sigmoid" | "swish";
/** A stage of a MobileNet: expansion, kernel size, output channels, blocks and the stride of its first block. */
type Stage = readonly [number, number, number, number, number];

const made: Tensor[] = [];
let used = 0;

/** Weights are made in the first run, in the order of use, and scaled so that activations keep their size. */
function weights(shape: number[], inputsPerOutput = 100): Tensor {
  const high = Math.sqrt(3 / inputsPerOutput);
  made[used] ??= tf.variable(tf.tensor(fillPattern({ shape, low: -high, high }, used), shape));
  return made[used++];
}

const channelsOf = (x: Tensor): number => x.shape.at(-1);

function fused(op: (settings: object) => Tensor, settings: object, outputs: number, activation: Activation): Tensor {
  const y = op({ ...settings, bias: weights([outputs]), activation: activation === "swish" ? "linear" : activation });
  return activation === "swish" ? y.mul(y.sigmoid()) : y;
}

function dense(a: Tensor, units: number, activation: Activation = "linear"): Tensor {
  return fused(tf.fused.matMul, { a, b: weights([channelsOf(a), units], channelsOf(a)) }, units, activation);
}

function convolve(x: Tensor, filters: number, activation: Activation, size = 1, strides = 1, pad = "same"): Tensor {
  const filter = weights([size, size, channelsOf(x), filters], size * size * channelsOf(x));
  return fused(tf.fused.conv2d, { x, filter, strides, pad }, filters, activation);
}

function depthwise(x: Tensor, activation: Activation, size: number, strides: number): Tensor {
  const filter = weights([size, size, channelsOf(x), 1], size * size);
  return fused(tf.fused.depthwiseConv2d, { x, filter, strides, pad: "same" }, channelsOf(x), activation);
}

const pool = (x: Tensor): Tensor => tf.avgPool(x, x.shape.slice(1, 3), 1, "valid");

const classify = (x: Tensor): Tensor => dense(pool(x).reshape([x.shape[0], -1]), 1000).softmax();

function mobileNet(image: Tensor, stages: readonly Stage[], activation: Activation, isExcited: boolean): Tensor {
  let x = convolve(image, 32, activation, 3, 2);
  for (const [expansion, size, channels, blocks, stride] of stages) {
    for (let block = 0; block < blocks; block++) {
      let y = expansion > 1 ? convolve(x, expansion * channelsOf(x), activation) : x;
      y = depthwise(y, activation, size, block === 0 ? stride : 1);
      if (isExcited) y = y.mul(convolve(convolve(pool(y), channelsOf(x) / 4, activation), channelsOf(y), "sigmoid"));
      y = convolve(y, channels, "linear");
      x = block > 0 ? y.add(x) : y;
    }
  }
  return classify(convolve(x, 1280, activation));
}

function resNet(image: Tensor): Tensor {
  let x = tf.maxPool(convolve(image, 64, "relu", 7, 2), 3, 2, "same");
  [3, 4, 6, 3].forEach((blocks, stage) => {
    const width = 64 << stage;
    for (let block = 0; block < blocks; block++) {
      const stride = block === 0 && stage > 0 ? 2 : 1;
      const branch = convolve(convolve(convolve(x, width, "relu", 1, stride), width, "relu", 3), 4 * width, "linear");
      x = branch.add(block === 0 ? convolve(x, 4 * width, "linear", 1, stride) : x).relu();
    }
  });
  return classify(x);
}

function lstmLayer(steps: readonly Tensor[], units: number): Tensor[] {
  const [kernel, bias] = [weights([2 * units, 4 * units], 2 * units), weights([4 * units])];
  let state = tf.zeros([steps[0].shape[0], units]);
  let output = state;
  return steps.map((x) => {
    const [input, forget, candidate, gate] = tf.fused.matMul({ a: x.concat(output, 1), b: kernel, bias }).split(4, 1);
    state = forget.sigmoid().mul(state).add(input.sigmoid().mul(candidate.tanh()));
    output = gate.sigmoid().mul(state.tanh());
    return output;
  });
}

function normalize(x: Tensor): Tensor {
  const centred = x.sub(x.mean(-1, true));
  const factor = centred.square().mean(-1, true).add(1e-12).rsqrt();
  const perChannel = (): Tensor => weights([channelsOf(x)], 1);
  return centred.mul(factor).mul(perChannel()).add(perChannel());
}

function encoder(ids: Tensor): Tensor {
  const [batch, length] = ids.shape;
  const [width, heads] = [384, 12];
  const swapped = (x: Tensor): Tensor => x.transpose([0, 2, 1, 3]);
  const embedded = weights([30522, width]).gather(ids.reshape([-1]));
  let x = normalize(embedded.reshape([batch, length, width]).add(weights([length, width]))).reshape([-1, width]);
  for (let block = 0; block < 6; block++) {
    const [query, key, value] = [x, x, x].map((tokens) =>
      swapped(dense(tokens, width).reshape([batch, length, heads, -1])),
    );
    const scores = query.mul((width / heads) ** -0.5).matMul(key, false, true);
    const attended = swapped(scores.softmax().matMul(value)).reshape([-1, width]);
    x = normalize(x.add(dense(attended, width)));
    const hidden = dense(x, 4 * width);
    x = normalize(x.add(dense(hidden.mul(0.5).mul(hidden.mul(Math.SQRT1_2).erf().add(1)), width)));
  }
  return x;
}

function digitNetwork(images: Tensor): Tensor {
  const stage = (x: Tensor, filters: number): Tensor =>
    tf.maxPool(convolve(x, filters, "relu", 3, 1, "valid"), 2, 2, "valid");
  return dense(dense(stage(stage(images, 32), 64).reshape([images.shape[0], -1]), 128, "relu"), 10).logSoftmax();
}

const MOBILENET_STAGES: readonly Stage[] = [
  [1, 3, 16, 1, 1],
  [6, 3, 24, 2, 2],
  [6, 3, 32, 3, 2],
  [6, 3, 64, 4, 2],
  [6, 3, 96, 3, 1],
  [6, 3, 160, 3, 2],
  [6, 3, 320, 1, 1],
];

const EFFICIENTNET_STAGES: readonly Stage[] = [
  [1, 3, 16, 1, 1],
  [6, 3, 24, 2, 2],
  [6, 5, 40, 2, 2],
  [6, 3, 80, 3, 2],
  [6, 5, 112, 3, 1],
  [6, 5, 192, 4, 2],
  [6, 3, 320, 1, 1],
];

const TWINS: Record<TwinName, (input: Tensor) => Tensor> = {
  mlp: (x) => dense(dense(x, 256, "relu"), 10).softmax(),
  lstm: (x) => lstmLayer(lstmLayer(x.unstack(1), 256), 256).at(-1),
  mobilenet_v2: (x) => mobileNet(x, MOBILENET_STAGES, "relu6", false),
  efficientnet_b0: (x) => mobileNet(x, EFFICIENTNET_STAGES, "swish", true),
  resnet50: resNet,
  bert_encoder: encoder,
  mnist: digitNetwork,
};

/** A process can run only one of the twins. */
export function runTwin(model: TwinName, input: Tensor): Tensor {
  used = 0;
  return tf.tidy(() => TWINS[model](input));
}
