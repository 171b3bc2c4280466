// How a process fares while it serves a model: the event loop's delay, and its memory as shapes change.

import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import * as tf from "millrace";
import { fillPattern, MODELS } from "../cases.ts";
import { exportModels, modelsFolder } from "../set-up.ts";
import { median, megabytes, runChild, type Study } from "./study.ts";

const CLIENTS = 8;
const REQUESTS_PER_ROUND = 2;
const SAMPLING_MILLISECONDS = 1;
const SHAPES = 1000;
const BATCHES = 6;

export const eventLoop: Study = {
  name: "event loop",
  async run(rounds) {
    exportModels();
    const { serving_default: serve } = (await tf.loadSavedModel(join(modelsFolder, "resnet50"))).signatures;
    const shape = [1, ...MODELS.resnet50.shape];
    const pixels = fillPattern({ ...MODELS.resnet50, shape });
    const request = async (): Promise<unknown> =>
      (await serve.callAsync({ input: tf.tensor(pixels, { shape }) })).output_0.data();
    await request();
    const delay = monitorEventLoopDelay({ resolution: SAMPLING_MILLISECONDS });
    delay.enable();
    const client = async (): Promise<void> => {
      for (let sent = 0; sent < rounds * REQUESTS_PER_ROUND; sent++) await request();
    };
    await Promise.all(Array.from({ length: CLIENTS }, client));
    delay.disable();
    const measure = `Event loop delay at the 99th percentile, while resnet50 serves ${CLIENTS} clients by callAsync`;
    return [{ measure, figure: `${(delay.percentile(99) / 1e6).toFixed(1)} ms` }];
  },
};

export const coldCall: Study = {
  name: "any shape: cold call",
  async run(rounds) {
    exportModels();
    const readings: number[][] = [];
    while (readings.length < rounds) readings.push(await runChild("cold-child.ts", [join(modelsFolder, "resnet50")]));
    const stallOf = (at: number): string => `${median(readings.map((stalls) => stalls[at])).toFixed(0)} ms`;
    return [
      { measure: "The event loop's longest stall in the first callAsync of resnet50", figure: stallOf(1) },
      { measure: "The same while the model loads", figure: stallOf(0) },
    ];
  },
};

export const changingShapes: Study = {
  name: "changing shapes",
  async run() {
    exportModels();
    const args = [join(modelsFolder, "mlp"), String(SHAPES)];
    const quarters = async (flags: string[]): Promise<string> =>
      megabytes(await runChild("shapes-child.ts", args, flags));
    const resnet = [join(modelsFolder, "resnet50"), String(BATCHES)];
    const [first, last, freed] = await runChild<number[]>("batches-child.ts", resnet, ["--expose-gc"]);
    return [
      {
        measure: `Memory in use after each quarter of ${SHAPES} different batch sizes of mlp`,
        figure: await quarters(["--expose-gc"]),
      },
      { measure: "The process's peak by then, with garbage that V8 has yet to collect", figure: await quarters([]) },
      {
        measure: `The buffers of resnet50 after batch 1, and after batches 1 to ${BATCHES}`,
        figure: megabytes([first, last]),
      },
      { measure: "What `dispose()` then gives back to the system", figure: megabytes([freed]) },
    ];
  },
};
