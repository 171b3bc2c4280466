// Trains from a folder of JPEG files, and then only reads it. The twin of bench/peers/keras_image_folder.py.

import * as tf from "millrace";
import * as data from "millrace/data";
import * as nn from "millrace/nn";
import type { FolderReading, FolderRequest } from "./image-folder.ts";

const request: FolderRequest = JSON.parse(process.argv[2]);
const { folder, side, batchSize, filters, normalizes, units, classes, epochs } = request;

async function secondsOfEpochs(run: (endEpoch: () => void) => Promise<unknown>): Promise<number[]> {
  const times = [performance.now()];
  await run(() => times.push(performance.now()));
  return times.slice(1).map((time, at) => (time - times[at]) / 1000);
}

tf.random.setSeed(1);
const images = await data.imageFolder(folder, { size: [side, side] });
const batches = images.training.batch(batchSize);
const model = new nn.Sequential([
  (x: tf.Tensor) => x.mul(1 / 255),
  ...filters.flatMap((count) => [
    new nn.Conv2D(count, 3, { padding: "SAME" }),
    ...(normalizes ? [new nn.BatchNorm()] : []),
    (x: tf.Tensor) => tf.relu(x),
    new nn.MaxPooling(2),
  ]),
  new nn.Flatten(),
  new nn.Dense(units, { activation: "relu" }),
  new nn.Dense(classes),
]);

const losses: number[] = [];
const training = await secondsOfEpochs((endEpoch) =>
  nn.fit(model, batches, {
    loss: nn.losses.sparseSoftmaxCrossEntropy,
    optimizer: new nn.Adam(),
    epochs,
    onEpoch({ scores }) {
      losses.push(scores.loss);
      endEpoch();
    },
  }),
);
const reading = await secondsOfEpochs(async (endEpoch) => {
  for (let epoch = 0; epoch < epochs; epoch++) {
    for await (const { x } of batches) x.dispose();
    endEpoch();
  }
});
console.log(JSON.stringify({ training, reading, losses } satisfies FolderReading));
