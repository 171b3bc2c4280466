// Loads resnet50 and calls it once with `callAsync`. It prints the event loop's longest stall in each, in milliseconds.

import * as tf from "millrace";
import { fillPattern, MODELS } from "../cases.ts";

const stalls: number[] = [];

async function watched<T>(work: () => Promise<T>): Promise<T> {
  let [last, longest] = [performance.now(), 0];
  const tick = (): void => {
    const now = performance.now();
    [last, longest] = [now, Math.max(longest, now - last)];
  };
  const timer = setInterval(tick, 1);
  const result = await work();
  tick();
  clearInterval(timer);
  stalls.push(longest);
  return result;
}

const model = await watched(() => tf.loadSavedModel(process.argv[2]));
const shape = [1, ...MODELS.resnet50.shape];
const input = tf.tensor(fillPattern({ ...MODELS.resnet50, shape }), { shape });
await watched(() => model.signatures.serving_default.callAsync({ input }));
console.log(JSON.stringify(stalls));
