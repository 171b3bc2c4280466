// millrace/data on files that TensorFlow writes, against what TensorFlow and Keras read from them.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import * as data from "millrace/data";
import { tensorflowPython } from "../../../scripts/peers.ts";
import { scratchFolder } from "../../io/support.ts";

/** TensorFlow's default transform for JPEG files is a less accurate one. */
const MOST_JPEG_LEVELS = 8;
const ROUNDING = 1e-3;

const folder = scratchFolder({ after });
execFileSync(tensorflowPython(), [fileURLToPath(new URL("data.py", import.meta.url)), folder], { stdio: "pipe" });
const answers = JSON.parse(readFileSync(join(folder, "answers.json"), "utf8"));

for (const compression of [undefined, "gzip", "zlib"]) {
  test(`the examples of a TFRecord file with compression ${compression}`, async () => {
    const features = {
      blob: { dtype: "string" },
      ids: { dtype: "int64", shape: [null], default: -1 },
      box: { dtype: "float32", shape: [2], default: [0, 1] },
    };
    const [{ blob, ids, box }] = await data
      .tfRecords(join(folder, `records${compression ?? ""}`), { compression })
      .map((record) => data.parseExample(record, features))
      .paddedBatch(Infinity, { padValues: { ids: -1 } })
      .toArray();
    assert.deepEqual(blob.toArray(), answers.blob);
    assert.deepEqual(
      ids.toArray(),
      answers.ids.map((row) => row.map(BigInt)),
    );
    assert.deepEqual(box.toArray(), answers.box);
  });
}

for (const [at, options] of [{}, { channels: 1 }, { method: "area" }].entries()) {
  test(`a folder of images with ${JSON.stringify(options)}`, async () => {
    const expected = answers.images[at];
    const images = await data.imageFolder(join(folder, "images"), { size: [12, 10], shuffle: false, ...options });
    assert.deepEqual(images.classNames, expected.classNames);
    assert.deepEqual(
      images.files.training.map(({ path }) => path),
      expected.paths,
    );
    const [{ x, y }] = await images.training.batch(32).toArray();
    assert.deepEqual(y.toArray(), expected.y);
    const differences = x
      .sub(tf.tensor(expected.x))
      .abs()
      .max({ axis: [1, 2, 3] })
      .toArray();
    for (const [row, path] of expected.paths.entries()) {
      assert.ok(
        differences[row] <= (path.endsWith("png") ? ROUNDING : MOST_JPEG_LEVELS),
        `${path}: ${differences[row]}`,
      );
    }
  });
}
