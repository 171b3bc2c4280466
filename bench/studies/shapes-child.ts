// Serves the mlp on a stream of different batch sizes, and prints its memory after each quarter, in bytes. With
// `--expose-gc` that is what survives a collection. Otherwise it is the process's peak, garbage included.

import * as tf from "millrace";
import { MODELS } from "../cases.ts";

const [path, count] = [process.argv[2], Number(process.argv[3])];
const { serving_default: serve } = (await tf.loadSavedModel(path)).signatures;

function memoryNow(): number {
  if (!globalThis.gc) return 1024 * process.resourceUsage().maxRSS;
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

const readings: number[] = [];
for (let served = 1; served <= count; served++) {
  // Sizes come in a scrambled order, so that the largest tensors do not all come last.
  const batch = 1 + ((served * 379) % count);
  tf.scope(() => void serve({ input: tf.zeros([batch, ...MODELS.mlp.shape]) }));
  if (served % (count / 4) === 0) readings.push(memoryNow());
}
console.log(JSON.stringify(readings));
