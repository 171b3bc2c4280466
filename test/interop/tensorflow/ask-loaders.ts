// Has save.py load SavedModels and call them, and compares what comes back.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import { tensorflowPython } from "../../../scripts/peers.ts";

export const LOADERS = ["tf.saved_model.load", "the v1 loader"];

const fromBase64 = (text) => new Uint8Array(Buffer.from(text, "base64"));
const toBase64 = (bytes) => Buffer.from(bytes).toString("base64");
export const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([key, x]) => [key, change(x)]));

export function decode({ dtype, shape, data, strings }) {
  return strings
    ? tf.tensor(strings.map(fromBase64), { dtype, shape })
    : tf.fromBytes(fromBase64(data), { dtype, shape });
}

export function encode({ dtype, shape, storage }) {
  if (dtype === "string") return { dtype, shape, strings: storage.objects.map(toBase64) };
  return { dtype, shape, data: toBase64(storage.bytes()) };
}

/** The corpus's rule for models: a float may be off by `tolerance` times its own size plus twice the largest. */
export async function assertSame(actual, expected, tolerance, label) {
  assert.deepEqual([actual.dtype, actual.shape], [expected.dtype, expected.shape], label);
  const [got, wanted] = [await actual.data(), await expected.data()];
  if (!/float|complex/.test(actual.dtype)) return assert.deepEqual(got, wanted, label);
  const largest = wanted.reduce((most, x) => (Number.isFinite(x) ? Math.max(most, Math.abs(x)) : most), 0);
  const isClose = (x, at) => Object.is(x, got[at]) || Math.abs(x - got[at]) <= tolerance * (Math.abs(x) + 2 * largest);
  const at = wanted.findIndex((x, position) => !isClose(x, position));
  assert.equal(at, -1, `${label}: element ${at} is ${got[at]} in TensorFlow and ${wanted[at]} here`);
}

export function askTensorFlow(scratch, jobs) {
  const [requests, answers] = [join(scratch, "jobs.json"), join(scratch, "answers.json")];
  writeFileSync(requests, JSON.stringify(jobs));
  const script = fileURLToPath(new URL("save.py", import.meta.url));
  execFileSync(tensorflowPython(), [script, requests, answers], { stdio: "pipe", maxBuffer: 2 ** 28 });
  return JSON.parse(readFileSync(answers, "utf8"));
}
