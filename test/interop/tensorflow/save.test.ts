// TensorFlow loads what Millrace saved, with both of its loaders, and must give what the model gave before the save.
// The corpus is a folder of NAME/model and NAME/cases.json, which $MILLRACE_MODEL_CORPUS can name.

import assert from "node:assert/strict";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import * as tf from "millrace";
import * as nn from "millrace/nn";
import { createNetwork, signatureOf } from "../../../examples/mnist/network.ts";
import { answersOf, fixture, HUB_MODULE } from "../../formats/load-support.ts";
import { callAsSaved, changeFloats, gradientsOf, sample, TRACED_MODELS } from "../../formats/save-support.ts";
import { STATE_MODELS } from "../../formats/state-models.ts";
import { scratchFolder } from "../../io/support.ts";
import { askTensorFlow, assertSame, decode, encode, LOADERS, mapValues } from "./ask-loaders.ts";
import { LAYER_MODELS } from "./layer-models.ts";
import { SEQUENCE_MODELS } from "./sequence-models.ts";

const CORPUS = process.env.MILLRACE_MODEL_CORPUS ?? join("..", "shared", "conformance", "models");
const TAPE = "a GradientTape";
/** TensorFlow's own answers for this one move by up to 1.6e-4 when its input changes in the last bit. */
const NOISY_MODELS = { "real-spotify-basic-pitch": 5e-4 };

const scratch = scratchFolder({ after });
const jobs = [];

/** Saves the model, and notes what `run` gives for each call afterwards. */
async function addJob(name, model, calls, run, { hasGradient, tags = ["serve"], tolerance = 1e-4, ...more } = {}) {
  const path = join(scratch, `saved-${jobs.length}`);
  await tf.saveSavedModel(path, model);
  const outputs = calls.map(run);
  const expected = Object.fromEntries(LOADERS.map((loader) => [loader, outputs]));
  if (hasGradient) {
    const { signatures, variables } = await tf.loadSavedModel(path);
    expected[TAPE] = calls.map((call) => gradientsOf(() => signatures[call.signature](call.inputs), variables));
  }
  const sent = calls.map(({ signature, inputs }) => ({ signature, inputs: mapValues(inputs, encode) }));
  jobs.push({ name, expected, tolerance, request: { path, tags, calls: sent, ways: Object.keys(expected), ...more } });
}

const callOf = (model) => (call) => model.signatures[call.signature](call.inputs);

async function addTraced(name, { signatures, calls, hasGradient }) {
  await addJob(name, { signatures }, calls, (call) => callAsSaved(signatures, call), { hasGradient, resaves: true });
}

async function addFineTuned() {
  const model = await tf.loadSavedModel(fixture("keras"));
  const ids = tf.tensor(answersOf("keras").calls[1].inputs.ids, { dtype: "int32" });
  const optimizer = new nn.Adam({ learningRate: 0.05 });
  for (let step = 0; step < 10; step++) {
    const gradients = gradientsOf(() => model.signatures.serving_default({ ids }), model.variables);
    optimizer.applyGradients(Object.values(gradients), model.variables);
  }
  const calls = ["serving_default", "serve"].map((signature) => ({ signature, inputs: { ids } }));
  await addJob("a Keras 3 export, fine-tuned", model, calls, callOf(model));
}

async function addCut() {
  const path = fixture("../keras/exported");
  const calls = [{ signature: "serving_default", inputs: { image: sample([3, 4, 4, 2]) } }];
  const cut = await tf.loadSavedModel(path, { outputs: ["conv/BiasAdd:0", "shared@2"] });
  await addJob("a Keras 3 export, cut at inner tensors", cut, calls, callOf(cut));

  const model = new nn.Sequential([new nn.Loaded(await tf.loadSavedModel(path), { output: "pool" }), new nn.Dense(2)]);
  const inputSignature = [{ name: "image", dtype: "float32", shape: [null, 4, 4, 2] }];
  const serving_default = tf.function((image) => ({ y: model.call(image) }), { inputSignature });
  await addTraced("a head on a loaded base", { signatures: { serving_default }, calls, hasGradient: true });
}

async function addHubModule() {
  const original = fixture(HUB_MODULE);
  const model = await tf.loadSavedModel(original);
  // This one is a local variable, which no checkpoint holds.
  changeFloats({ variables: model.variables.filter(({ name }) => name !== "gain") });
  const calls = [{ signature: "default", inputs: { words: tf.tensor(["race", "pond", "mill", "weir"]) } }];
  await addJob("a Hub module, changed", model, calls, callOf(model), { tags: [], original });
}

/** The names and bytes of all but the checkpoint. */
function filesOf(folder) {
  const names = readdirSync(folder, { recursive: true }).filter((name) => !/^variables|^assets$/.test(name));
  return names.sort().map((name) => [name, readFileSync(join(folder, name))]);
}

async function addFromCorpus(name) {
  const { tags, tolerance, calls: recorded } = JSON.parse(readFileSync(join(CORPUS, name, "cases.json"), "utf8"));
  const [original, copy] = [join(CORPUS, name, "model"), join(scratch, "source")];
  cpSync(original, copy, { recursive: true, dereference: true });
  const model = await tf.loadSavedModel(copy, { tags });
  rmSync(copy, { recursive: true });
  const calls = recorded.map(({ signature, inputs }) => ({ signature, inputs: mapValues(inputs, decode) }));
  changeFloats(model);
  // These move counters, tables and optimizer state away from what was loaded.
  calls.forEach(callOf(model));
  await addJob(`${name}, changed`, model, calls, callOf(model), {
    tags,
    tolerance: NOISY_MODELS[name] ?? tolerance,
    original,
  });
}

await addTraced("the MNIST network", {
  signatures: { serving_default: signatureOf(createNetwork()) },
  calls: [1, 5].map((count) => ({ signature: "serving_default", inputs: { images: sample([count, 28, 28, 1]) } })),
});
for (const [name, make] of Object.entries(TRACED_MODELS)) await addTraced(name, await make());
for (const [name, make] of Object.entries(SEQUENCE_MODELS)) await addTraced(name, make());
for (const [name, make] of Object.entries(STATE_MODELS)) await addTraced(name, await make());
await addFineTuned();
for (const [name, make] of Object.entries(LAYER_MODELS)) await addTraced(name, make());
await addHubModule();
await addCut();
if (existsSync(CORPUS)) for (const name of readdirSync(CORPUS).sort()) await addFromCorpus(name);
else test("the models of the corpus", { skip: `there is no corpus in ${CORPUS}` });
const answers = askTensorFlow(
  scratch,
  jobs.map(({ request }) => request),
);

for (const [job, { name, expected, tolerance }] of jobs.entries()) {
  for (const [way, { results, error, errorOfOriginal }] of Object.entries(answers[job])) {
    const skip = errorOfOriginal && `it fails on the original too: ${errorOfOriginal.slice(0, 100)}`;
    test(`${name}: ${way} agrees`, { skip }, async () => {
      assert.ifError(error);
      for (const [call, outputs] of expected[way].entries()) {
        assert.deepEqual(Object.keys(results[call]).sort(), Object.keys(outputs).sort());
        for (const [key, tensor] of Object.entries(outputs)) {
          await assertSame(decode(results[call][key]), tensor, tolerance, `call ${call}, ${key}`);
        }
      }
    });
  }
}

test("models saved again keep their graphs, assets and Keras metadata", () => {
  for (const { path, original } of jobs.map(({ request }) => request).filter(({ original }) => original)) {
    const kept = filesOf(original).filter(([name]) => name !== "fingerprint.pb");
    assert.deepEqual(filesOf(path), kept, original);
  }
});
