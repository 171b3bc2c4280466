// Spotify's Basic Pitch turns sound into notes. It takes the logarithm of a spectrum, which magnifies the rounding in
// quiet bins: here TensorFlow.js is itself 4e-4 from the answer that the graph gives in float64.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import { npmPackages } from "../../../scripts/peers.ts";
import { randomNumbers, runPeer, TOLERANCE, toTensors, worstOutput } from "./peer.ts";

const PACKAGE = "@spotify/basic-pitch";
const SAMPLES = 43844;
const SAMPLE_RATE = 22050;
const PIANO_KEY_OF_A4 = 48;

test("a noisy tone gets the answers that TensorFlow.js gives, and is heard as A4", async () => {
  const folder = npmPackages("basic-pitch-1.0.1", [`${PACKAGE}@1.0.1`]);
  const path = join(folder, "node_modules", PACKAGE, "model", "model.json");
  const random = randomNumbers(1);
  const sample = (_, at) => 0.5 * Math.sin((2 * Math.PI * 440 * at) / SAMPLE_RATE) + 0.5 * (random() - 0.5);
  const values = Array.from({ length: SAMPLES }, sample);
  const inputs = { input_2: { dtype: "float32", shape: [1, SAMPLES, 1], values } };
  const results = (await tf.loadGraphModel(path)).signatures.serving_default(toTensors(inputs));
  const { key, error } = await worstOutput(results, await runPeer("wasm", path, inputs, Object.keys(results)));
  assert.ok(error <= TOLERANCE, `${key} differs by ${error} of its greatest magnitude`);
  const notes = results["Identity_1:0"].toArray()[0][80];
  assert.equal(notes.indexOf(Math.max(...notes)), PIANO_KEY_OF_A4);
});
