// How a process fares while it serves a model: the event loop's delay, and its memory as shapes change.

import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import * as tf from "millrace";
import { fillPattern, MODELS } from "../cases.ts";
import { exportModels, modelsFolder } from "../set-up.ts";
import type { Study } from "./study.ts";

const CLIENTS = 8;
const REQUESTS_PER_ROUND = 2;
const SAMPLING_MILLISECONDS = 1;
const SHAPES = 1000;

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

export const changingShapes: Study = {
  name: "changing shapes",
  async run() {
    exportModels();
    const { serving_default: serve } = (await tf.loadSavedModel(join(modelsFolder, "mlp"))).signatures;
    // Sizes come in a scrambled order, so that the largest tensors do not all come last.
    const sizes = Array.from({ length: SHAPES }, (_, at) => 1 + ((at * 379) % SHAPES));
    const megabytes = sizes.map((batch) => {
      tf.scope(() => void serve({ input: tf.zeros([batch, ...MODELS.mlp.shape]) }));
      return process.memoryUsage.rss() / 1e6;
    });
    const quarters = [1, 2, 3, 4].map((quarter) => Math.max(...megabytes.slice(0, (quarter * SHAPES) / 4)).toFixed(0));
    const measure = `Peak memory after each quarter of ${SHAPES} different batch sizes of mlp`;
    return [{ measure, figure: `${quarters.join(", ")} MB` }];
  },
};
