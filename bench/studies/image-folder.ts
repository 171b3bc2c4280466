// Training from a folder of JPEG files, against Keras with tf.data. Neither caches, so each epoch decodes every file.

import { join } from "node:path";
import { info } from "millrace";
import { tensorflowPython } from "../../scripts/peers.ts";
import { modelsFolder, once } from "../set-up.ts";
import { inTurns, runChild, runCommand, type Study } from "./study.ts";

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

/** With `normalizes`, batch normalisation follows each convolution. */
export type FolderRequest = typeof JOB & { normalizes: boolean };

/** For each epoch: the seconds that it took in training and with no model, and its loss. */
export type FolderReading = Readonly<Record<"training" | "reading" | "losses", readonly number[]>>;

const toJson = (request: object): string => JSON.stringify({ ...JOB, ...request, threads: info().threads });

const keras = (task: string, request: string): string[] => [
  tensorflowPython(),
  "bench/peers/keras_image_folder.py",
  task,
  request,
];

/** Those of Millrace, and those of Keras. */
async function readingsOf(rounds: number, normalizes: boolean): Promise<FolderReading[][]> {
  const request = toJson({ normalizes });
  const readings = await inTurns(rounds, [
    () => runChild<FolderReading>("image-folder-child.ts", [request]),
    () => runCommand<FolderReading>(keras("measure", request)),
  ]);
  for (const { losses } of readings.flat()) {
    if (!(losses[JOB.epochs - 1] < losses[0])) throw new Error(`A network did not learn: its losses were ${losses}.`);
  }
  return readings;
}

/** By each one's fastest epoch, since other work on the machine slows Keras far more, and would flatter us. */
function compare(readings: readonly FolderReading[][], part: "training" | "reading"): string {
  const [ours, theirs] = readings.map((own) => JOB.images / Math.min(...own.flatMap((reading) => reading[part])));
  return `${(ours / theirs).toFixed(2)}x (${ours.toFixed(0)} and ${theirs.toFixed(0)} images a second)`;
}

export const imageFolder: Study = {
  name: "image folder",
  async run(rounds) {
    once(modelsFolder, "photos", () => keras("write", toJson({})));
    const [plain, normalized] = [await readingsOf(rounds, false), await readingsOf(rounds, true)];
    return [
      {
        measure:
          "Training three convolutions and a dense layer from JPEG files of 500x375, as a multiple of the speed of Keras with tf.data",
        figure: compare(plain, "training"),
      },
      { measure: "The same with batch normalisation", figure: compare(normalized, "training") },
      {
        measure: "Only reading the files, resizing them to 160x160 and batching them",
        figure: compare(plain, "reading"),
      },
    ];
  },
};
