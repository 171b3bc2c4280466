import assert from "node:assert/strict";
import { test } from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as tf from "millrace";
import { loggingDevice } from "./support.ts";

setFlagsFromString("--expose-gc");
const collect = runInNewContext("gc");

const ROUNDS = 200;
const SHAPE = [512, 512];
const BYTES = 4 * 512 * 512;

const parallel = new tf.ParallelDevice(["CPU:0", "CPU:1"]);
const custom = loggingDevice();
const executor = new tf.Executor({ inFlightLimit: 2 });

for (const [kind, run] of Object.entries({
  parallel: (ops) => parallel.run(ops),
  custom: (ops) => tf.withDevice(custom.name, ops),
  pending: (ops) => executor.run(ops),
})) {
  test(`${kind} tensors are collected in a loop that never yields`, () => {
    const x = run(() => tf.ones(SHAPE));
    const held = () => {
      // The second collection waits for the first one's buffers to be swept.
      collect();
      collect();
      return process.memoryUsage().arrayBuffers;
    };
    const before = held();
    for (let round = 0; round < ROUNDS; round++) run(() => x.neg());
    assert.ok(held() - before < (ROUNDS / 4) * BYTES);
  });
}
