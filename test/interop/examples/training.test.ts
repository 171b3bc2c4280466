// Each job in examples/training checks its own result, on the built package. TensorFlow then loads what they saved.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { promisify } from "node:util";
import * as tf from "millrace";
import { loadDigits } from "../../../examples/mnist/data.ts";
import { scratchFolder } from "../../io/support.ts";
import { askTensorFlow, assertSame, decode, encode, LOADERS, mapValues } from "../tensorflow/ask-loaders.ts";

const FOLDER = join("examples", "training");
const scratch = scratchFolder({ after });
const digits = loadDigits("test").x.slice(":3");

/** For the jobs that save a model. They have unknown words, a missing number, and sizes that were not trained on. */
const INPUTS = {
  "tabular.ts": {
    nationality: tf.tensor(["USA", "FIJ", "Atlantis"]),
    sport: tf.tensor(["basketball", "chess", "rowing"]),
    body: tf.tensor([
      [2.03, Number.NaN],
      [1.6, 55],
      [1.9, 90],
    ]),
  },
  "transfer-learning.ts": { images: tf.image.resize(digits, [40, 36]).mul(255) },
  "unet.ts": { images: digits.slice(":", "2:26", "2:26") },
};

for (const name of readdirSync(FOLDER)) {
  test(`${name} ends well`, async (t) => {
    const args = ["--import", "tsx", join(FOLDER, name), join(scratch, name)];
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 600_000 });
    t.diagnostic(stdout);
  });
}

test("both of TensorFlow's loaders give the answers of the saved models", async () => {
  const jobs = Object.entries(INPUTS).map(([name, inputs]) => ({
    path: join(scratch, name, "model"),
    tags: ["serve"],
    ways: LOADERS,
    calls: [{ signature: "serving_default", inputs: mapValues(inputs, encode) }],
  }));
  const answers = askTensorFlow(scratch, jobs);
  for (const [at, [name, inputs]] of Object.entries(INPUTS).entries()) {
    const { signatures } = await tf.loadSavedModel(jobs[at].path);
    for (const loader of LOADERS) {
      const { results, error } = answers[at][loader];
      assert.ifError(error);
      for (const [key, output] of Object.entries(signatures.serving_default(inputs))) {
        await assertSame(decode(results[0][key]), output, 1e-4, `${name}, ${loader}`);
      }
    }
  }
});
