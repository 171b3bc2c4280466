// Two real servers, as the job "worker", for the tests of one file.

import assert from "node:assert/strict";
import { after, before } from "node:test";
import * as tf from "millrace";
import { connectToCluster, disconnectFromCluster } from "millrace/distribute";
import { PATIENCE_MS, Peer } from "./peer.ts";

export const W0 = "/job:worker/task:0";
export const W1 = "/job:worker/task:1";
export const CLUSTER = { worker: ["127.0.0.1:2000", "127.0.0.1:2001"] };

export const fullName = (task, cpu = 0) => `${task.replace("/task", "/replica:0/task")}/device:CPU:${cpu}`;

/** Task 0 has two CPU devices. The current context is connected to both for the length of the file. */
export function useWorkers() {
  const peers = [new Peer(), new Peer()];
  before(() =>
    Promise.all([
      peers[0].ask("serve", CLUSTER, "worker", 0, 2),
      peers[1].ask("serve", CLUSTER, "worker", 1),
      connectToCluster({ cluster: CLUSTER }, { timeoutMs: PATIENCE_MS }),
    ]),
  );
  after(async () => {
    await Promise.all(peers.map((peer) => peer.kill()));
    await disconnectFromCluster();
  });
  return peers;
}

export const valuesOf = async (x) => Array.from(await x.data());

/** A tensor that the worker has computed and holds. */
export const computedOn = (device, values, options = {}) =>
  tf.withDevice(device, () => tf.executeOp("Identity", [tf.tensor(values, options)])[0]);

export async function assertClose(actual, expected, tolerance = 1e-5) {
  assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape]);
  const [got, wanted] = await Promise.all([actual.data(), expected.data()]);
  wanted.forEach((value, at) => {
    assert.ok(
      Math.abs(got[at] - value) <= tolerance * (1 + Math.abs(value)),
      `element ${at}: ${got[at]}, not ${value}`,
    );
  });
}
