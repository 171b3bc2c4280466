// All that the demo asks of Millrace. It runs on whichever device is the default, and its variables follow.

import * as tf from "millrace";
import * as nn from "millrace/nn";
import { BATCH_SIZE, createNetwork } from "../../examples/mnist/network.ts";
import { type Digits, PIXELS, pixelsOf, randomDigit, SIDE } from "./digits.ts";

const TEST_DIGITS = 500;
const CLASSES = 10;

const imagesOf = (pixels: Float32Array): tf.Tensor =>
  tf.tensor(pixels, { shape: [pixels.length / PIXELS, SIDE, SIDE, 1] });

export class Learner {
  private readonly network = createNetwork();
  private readonly optimizer = new nn.Adam({ learningRate: 0.002 });
  private readonly predict = tf.function((images: tf.Tensor) => tf.softmax(this.network.call(images)));
  private readonly update = tf.function((images: tf.Tensor, labels: tf.Tensor) =>
    this.optimizer.minimize(
      () => tf.sparseSoftmaxCrossEntropyWithLogits(labels, this.network.call(images)).mean(),
      this.network,
    ),
  );

  /** Takes one step on a random batch, and gives its loss. */
  async step(digits: Digits): Promise<number> {
    const chosen = Array.from({ length: BATCH_SIZE }, () => randomDigit(digits));
    const labels = tf.tensor(Int32Array.from(chosen, (digit) => digits.labels[digit]));
    const loss = await this.update.callAsync(imagesOf(pixelsOf(digits, chosen)), labels);
    return Number((await loss.data())[0]);
  }

  /** For each image, how likely each digit is. */
  async odds(pixels: Float32Array): Promise<Float32Array> {
    return (await (await this.predict.callAsync(imagesOf(pixels))).data()) as Float32Array;
  }

  async accuracy(digits: Digits): Promise<number> {
    const chosen = Array.from({ length: TEST_DIGITS }, (_, at) => at);
    const odds = await this.odds(pixelsOf(digits, chosen));
    const isRight = (at: number): boolean =>
      likeliest(odds.subarray(at * CLASSES, (at + 1) * CLASSES)) === digits.labels[at];
    return chosen.filter(isRight).length / TEST_DIGITS;
  }
}

export const likeliest = (odds: Float32Array): number => odds.indexOf(Math.max(...odds));

/** Makes the CPU or the GPU the default device, and describes it. */
export async function useDevice(kind: string): Promise<string> {
  tf.setDefaultDevice(kind === "gpu" ? await tf.initGpu() : null);
  const { threads, gpu } = tf.info();
  if (kind === "gpu") return `WebGPU${gpu?.isSoftware ? ", emulated in software" : ""}`;
  return `WebAssembly, ${threads} ${threads === 1 ? "thread" : "threads"}`;
}
