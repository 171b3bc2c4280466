// Training from a folder of JPEG files, against Keras with tf.data. Neither caches, so each epoch decodes every file.

import { join } from "node:path";
import { info } from "millrace";
import { tensorflowPython } from "../../scripts/peers.ts";
import { modelsFolder, once } from "../set-up.ts";
import { inTurns, median, runChild, runCommand, type Study } from "./study.ts";

/** The network has a 3x3 convolution and a pool for each of `filters`, and then a dense layer of `units`. */
const JOB = {
  folder: join(modelsFolder, "photos"),
  images: 1024,
  classes: 4,
  side: 160,
  batchSize: 32,
  filters: [16, 32, 64],
  units: 128,
  epochs: 4,
};

export type FolderRequest = typeof JOB;

/** For each epoch: the seconds that it took in training and with no model, and its loss. */
export type FolderReading = Readonly<Record<"training" | "reading" | "losses", readonly number[]>>;

export const imageFolder: Study = {
  name: "image folder",
  async run(rounds) {
    const request = JSON.stringify({ ...JOB, threads: info().threads });
    const keras = (task: string): string[] => [tensorflowPython(), "bench/peers/keras_image_folder.py", task, request];
    once(modelsFolder, "photos", () => keras("write"));
    const readings = await inTurns(rounds, [
      () => runChild<FolderReading>("image-folder-child.ts", [request]),
      () => runCommand<FolderReading>(keras("measure")),
    ]);
    for (const { losses } of readings.flat()) {
      if (!(losses[JOB.epochs - 1] < losses[0])) throw new Error(`A network did not learn: its losses were ${losses}.`);
    }
    const compare = (part: "training" | "reading"): string => {
      // The first epoch compiles.
      const [ours, theirs] = readings.map(
        (own) => JOB.images / median(own.flatMap((reading) => reading[part].slice(1))),
      );
      return `${(ours / theirs).toFixed(2)}x (${ours.toFixed(0)} and ${theirs.toFixed(0)} images a second)`;
    };
    return [
      {
        measure:
          "Training a small convolutional network from JPEG files of 500x375, as a multiple of the speed of Keras with tf.data",
        figure: compare("training"),
      },
      { measure: "Only reading, resizing to 160x160 and batching them", figure: compare("reading") },
    ];
  },
};
