// A small convolutional network that maps [batch, 28, 28, 1] to the logits of ten digits.

import * as tf from "millrace";
import * as nn from "millrace/nn";

export const BATCH_SIZE = 64;

export function createNetwork(): nn.Sequential {
  return new nn.Sequential([
    new nn.Conv2D(32, 3, { activation: "relu" }),
    new nn.MaxPooling(2),
    new nn.Conv2D(64, 3, { activation: "relu" }),
    new nn.MaxPooling(2),
    new nn.Flatten(),
    new nn.Dense(128, { activation: "relu" }),
    new nn.Dense(10),
  ]);
}

/** The network as a function that can be saved. The null lets it take any number of images. */
export function signatureOf(network: nn.Sequential): (images: tf.Tensor) => { logits: tf.Tensor } {
  return tf.function((images: tf.Tensor) => ({ logits: network.call(images) }), {
    inputSignature: [{ name: "images", dtype: "float32", shape: [null, 28, 28, 1] }],
  });
}

/** The rate falls to 0 by the last step, so that the result does not hang on the luck of the last few batches. */
export function createOptimizer(steps: number): nn.Optimizer {
  const warmupSteps = Math.ceil(steps / 20);
  const decay = nn.schedules.cosineDecay(0.004, steps - warmupSteps);
  return new nn.Adam({ learningRate: nn.schedules.warmup(warmupSteps, decay) });
}
