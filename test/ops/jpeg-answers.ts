// Checks DecodeJpeg against a folder that test/interop/tensorflow/jpeg-files.py has written.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";

export const JPEG_FIXTURES = fileURLToPath(new URL("../fixtures/images", import.meta.url));

export const decodeJpeg = (file, attrs = {}) =>
  tf.executeOp("DecodeJpeg", [tf.tensor(file, { dtype: "string" })], attrs)[0];

/** Gives the number of calls. */
export async function assertTensorFlowsPixels(folder) {
  const lines = readFileSync(join(folder, "answers.jsonl"), "utf8").trim().split("\n");
  const differing = [];
  let count = 0;
  for (const { file, calls } of lines.map((line) => JSON.parse(line))) {
    for (const { attrs, shape, digest } of calls) {
      const image = decodeJpeg(readFileSync(join(folder, file)), attrs);
      const call = `${file} ${JSON.stringify(attrs)}`;
      assert.deepEqual(image.shape, shape, call);
      const ours = createHash("sha256").update(await image.data());
      if (!ours.digest("hex").startsWith(digest)) differing.push(call);
      count++;
    }
  }
  assert.deepEqual(differing, []);
  return count;
}
