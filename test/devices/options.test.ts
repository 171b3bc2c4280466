// What is set for a device or a context takes effect or is refused.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";

test("a placement policy holds within a context's run", () => {
  using context = new tf.Context();
  const x = context.run(() => tf.tensor([1, 2]));
  const elsewhere = () => context.run(() => tf.withDevice("/cpu:1", () => x.neg()));
  assert.deepEqual(elsewhere().toArray(), [-1, -2]);
  assert.throws(() => tf.withRunOptions({ placementPolicy: "explicit" }, elsewhere), /an input is on CPU:0/);
});

test("options that could have no effect are refused", async () => {
  assert.throws(() => new tf.ParallelDevice(["CPU:0"], { inFlightLimit: 2 }), /inFlightLimit needs async/);
  assert.throws(() => tf.setDefaultDevice(null, { softPlacement: true }), /it has no options/);
  await assert.rejects(tf.initGpu({ powerPreference: "low-power" }), /initGpu: it has no options/);
});
