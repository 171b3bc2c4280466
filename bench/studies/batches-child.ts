// Runs resnet50 at each batch size up to a limit, and then disposes it. It prints, in bytes, the buffers that survive a
// collection after the first batch and after the last, and by how much the process shrinks. It needs `--expose-gc`.

import * as tf from "millrace";
import { MODELS } from "../cases.ts";

const [path, largest] = [process.argv[2], Number(process.argv[3])];
const model = await tf.loadSavedModel(path);

const buffers: number[] = [];
for (let batch = 1; batch <= largest; batch++) {
  tf.scope(() => void model.signatures.serving_default({ input: tf.zeros([batch, ...MODELS.resnet50.shape]) }));
  // The second collection waits for the first one's buffers to be swept.
  globalThis.gc?.();
  globalThis.gc?.();
  buffers.push(process.memoryUsage().arrayBuffers);
}
const before = process.memoryUsage.rss();
model.dispose();
console.log(JSON.stringify([buffers[0], buffers.at(-1), before - process.memoryUsage.rss()]));
