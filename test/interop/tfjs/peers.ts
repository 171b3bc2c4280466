// TensorFlow.js and its libraries, and the comparison of two of its backends.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { tfjsApplications } from "../../../scripts/peers.ts";

export const packagesFolder = tfjsApplications();

export const requirePeer = createRequire(join(packagesFolder, "peer.js"));

/** The greatest error allowed, as a share of the greatest magnitude. */
const TOLERANCE = 1e-3;

export function assertClose(ours, theirs, label = "") {
  assert.equal(ours.length, theirs.length, label);
  const allowed = TOLERANCE * Math.max(...Array.from(theirs, Math.abs).filter(Number.isFinite), 0);
  const wrong = theirs.findIndex((value, at) => !(Object.is(ours[at], value) || Math.abs(ours[at] - value) <= allowed));
  assert.equal(wrong, -1, `${label} element ${wrong} is ${ours[wrong]}, but ${theirs[wrong]} on the cpu backend`);
}

/** Our result, and then the cpu backend's. Tensors that both use move between them. */
export async function onBothBackends(tf, compute) {
  const results = [];
  for (const backend of ["cpu", "millrace"]) {
    assert.ok(await tf.setBackend(backend));
    results.unshift(await compute());
  }
  return results;
}
