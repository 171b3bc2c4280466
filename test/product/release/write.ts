// `npm run release:fixtures` writes test/fixtures/releases/VERSION: files that this release stores, and what they must
// give in every later one. The answers come from the objects in memory, not from reading the files back.

import assert from "node:assert/strict";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as tf from "millrace";
import { fixture } from "../../formats/load-support.ts";
import { fit, gradientsOf, newLearner, outputsOf, RELEASES, train, weightsOf } from "./programs.ts";

const ROWS = [
  [0.5, -1, 2],
  [1.5, 0.25, -0.75],
];

/** Signatures with a loop, branches, a tensor list, a captured constant and an assignment. */
async function writeTracedModel(path) {
  tf.random.setSeed(1);
  const w = tf.variable(tf.random.normal([3, 3]), { name: "w" });
  const visits = tf.variable(tf.tensor(5n, { dtype: "int64" }), { name: "visits", trainable: false });
  const bias = tf.random.normal([3]);
  const bodies = {
    loop({ x, steps }) {
      const next = (value, step) => [
        tf.cond(
          step.equal(1),
          () => value.mul(0.5),
          () => value.matMul(w).add(bias).tanh(),
        ),
        step.add(1),
      ];
      return { y: tf.whileLoop((_, step) => step.less(steps), next, [x, tf.tensor(0, { dtype: "int32" })])[0] };
    },
    choose: ({ x, steps }) => ({ y: tf.switchCase(steps, [() => x.neg(), () => tf.mapFn((row) => row.softmax(), x)]) }),
    visit({ steps }) {
      visits.assignAdd(steps.cast("int64"));
      return { visits: visits.cast("int32") };
    },
  };
  const inputSignature = [{ x: { dtype: "float32", shape: [null, 3] }, steps: { dtype: "int32", shape: [] } }];
  const traced = Object.entries(bodies).map(([name, body]) => [name, tf.function(body, { inputSignature })]);
  const signatures = Object.fromEntries(traced);
  await tf.saveSavedModel(path, { signatures, variables: [w, visits] });

  const calls = Object.keys(bodies).flatMap((name) => [3, 0].map((steps) => [name, { x: ROWS, steps }]));
  const withTensors = ([name, { x, steps }]) => [
    name,
    { x: tf.tensor(x), steps: tf.tensor(steps, { dtype: "int32" }) },
  ];
  const inMemory = calls.map(withTensors);
  return {
    calls,
    gradients: { w: gradientsOf(signatures, inMemory[0], [w])[0] },
    outputs: outputsOf(signatures, inMemory),
  };
}

/** Only a loaded model can have an asset and tables, so this is one of TensorFlow's that was changed and saved again. */
async function writeTunedModel(path) {
  const model = await tf.loadSavedModel(fixture("module"));
  const embedding = model.variables.find(({ name }) => name === "embedding");
  embedding.assign(embedding.mul(2));
  model.signatures.count({ word: "new" });
  await tf.saveSavedModel(path, model);

  const calls = [["embed", { words: ["weir", "pond"] }], ...["new", "old"].map((word) => ["count", { word }])];
  const gradients = { embedding: gradientsOf(model.signatures, calls[0], [embedding])[0] };
  return { calls, gradients, outputs: outputsOf(model.signatures, calls) };
}

async function writeCheckpoint(path) {
  const learner = newLearner(1);
  const metadata = { epoch: 1, note: "café" };
  train(learner);
  await tf.saveCheckpoint(path, learner, { metadata });
  return { metadata, saved: weightsOf(learner), losses: train(learner), trained: weightsOf(learner) };
}

/** Keeps the folder as it is in the middle of the second epoch. */
async function writeFitCheckpoint(path, scratch) {
  const learner = newLearner(1);
  let steps = 0;
  const onStep = () => ++steps === 5 && cpSync(scratch, path, { recursive: true });
  return { scores: await fit(learner, scratch, { onStep }), trained: weightsOf(learner) };
}

const { version } = JSON.parse(readFileSync("package.json", "utf8"));
const target = join(RELEASES, version);
assert.ok(!existsSync(target), `${target} exists, and a release's files never change. Raise the version first.`);

const scratch = mkdtempSync(join(tmpdir(), "millrace-release-"));
try {
  const folder = join(scratch, version);
  const answers = {
    models: {
      "traced-model": await writeTracedModel(join(folder, "traced-model")),
      "tuned-model": await writeTunedModel(join(folder, "tuned-model")),
    },
    checkpoint: await writeCheckpoint(join(folder, "checkpoint")),
    fit: await writeFitCheckpoint(join(folder, "fit"), join(scratch, "fit")),
  };
  writeFileSync(join(folder, "answers.json"), `${JSON.stringify(answers)}\n`);
  cpSync(folder, target, { recursive: true });
  console.log(`Wrote ${target}.`);
} finally {
  rmSync(scratch, { recursive: true });
}
