// Nobody has to free a tensor on a plugin's device, even in a loop that never lets finalizers run.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { loadPlugin } from "millrace/plugin";
import { install, NEG_KERNEL, pluginOf, toyPlatform } from "./support.ts";

test("a full device makes room, and what it moved out keeps its value", async (t) => {
  const { platform, live } = toyPlatform();
  const allocate = (...args) => {
    if (live.size === 8) throw Object.assign(new Error("full"), { code: "RESOURCE_EXHAUSTED" });
    return platform.allocate(...args);
  };
  await install(t, { initDevice: () => ({ ...platform, allocate }), initKernels: () => [NEG_KERNEL] });
  const results = Array.from({ length: 50 }, (_, at) => tf.tensor([at + 1]).neg());
  for (const [at, result] of results.entries()) {
    assert.deepEqual([result.toArray(), result.neg().neg().toArray()], [[-at - 1], [-at - 1]]);
  }
});

test("a device that never refuses holds a bounded amount, until more is in use", async (t) => {
  const { platform, live, events } = toyPlatform({ copyToHost: () => events.push("down"), copyToDevice() {} });
  const compute = ({ output }) => output(0);
  await install(t, { initDevice: () => platform, initKernels: () => [{ op: "Neg", compute }] });
  const x = tf.zeros([2 ** 22]).neg();
  for (let step = 0; step < 100; step++) x.neg();
  assert.ok(live.size <= 18, `${live.size} tensors of 16 MiB are on the device`);

  const needed = Array.from({ length: 24 }, () => x.neg());
  const useAll = () => needed.map((tensor) => tensor.neg().dispose());
  for (let pass = 0; pass < 3; pass++) useAll();
  events.length = 0;
  useAll();
  assert.deepEqual(events, []);
});

test("a misspelt entry point or field of a kernel is refused", async () => {
  const initDevice = () => toyPlatform().platform;
  await assert.rejects(loadPlugin(pluginOf({ initDevices: initDevice })), /initDevices is not an entry point/);
  const initKernels = () => [{ op: "Neg", dtype: "float32", compute() {} }];
  await assert.rejects(loadPlugin(pluginOf({ initDevice, initKernels })), /unknown option "dtype"/);
});
