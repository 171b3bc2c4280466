// One of the workers that `worker-churn.ts` starts.

import assert from "node:assert/strict";
import { parentPort, workerData } from "node:worker_threads";
import * as tf from "millrace";
import { ENDINGS } from "./worker-endings.ts";

/** Enough work for `wasm` to start its own workers. */
const SIZE = 700;

const { ending, threads } = workerData;
tf.configureThreads({ count: threads });
const square = tf.function((x) => x.matMul(x));
const x = tf.ones([SIZE, SIZE]);
assert.deepEqual(await (await square.callAsync(x)).data(), new Float32Array(SIZE * SIZE).fill(SIZE));
parentPort.postMessage("computing");
await ENDINGS[ending](square, x);
