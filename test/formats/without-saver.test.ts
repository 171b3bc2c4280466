// A model as TensorFlow 1's Hub modules are. scripts/make-hub-fixtures.py made it and recorded TensorFlow's answers.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { writeBundle } from "../../src/formats/bundle/writer.ts";
import { SavedModelSchema } from "../../src/proto/saved_model_pb.ts";
import { sendRange, serve } from "../io/http-server.ts";
import { scratchFolder } from "../io/support.ts";
import { answersOf, assertOutputs, copyOf, editFile, fixture, HUB_MODULE } from "./load-support.ts";
import { changeFloats } from "./save-support.ts";

const { calls } = answersOf("../hub/answers");
const { inputs } = calls[0];
const named = (model, name) => model.variables.find((variable) => variable.name === name);

function editedCopy(t, name, edit) {
  const folder = copyOf(t, name);
  editFile(join(folder, "saved_model.pb"), (bytes) => {
    const savedModel = fromBinary(SavedModelSchema, bytes);
    savedModel.metaGraphs.forEach(edit);
    return toBinary(SavedModelSchema, savedModel);
  });
  return folder;
}

function assertAnswers({ signatures }, expected) {
  for (const { signature, inputs, outputs } of expected)
    assertOutputs(signatures[signature](inputs), outputs, signature);
}

for (const [way, options] of [
  ["", {}],
  [", under a signal", { signal: new AbortController().signal }],
]) {
  test(`weights, tables and local variables are as in Python${way}`, async () => {
    const model = await tf.loadSavedModel(fixture(HUB_MODULE), options);
    assertAnswers(model, calls);
    assert.deepEqual(model.signatures.counts(inputs).counts.toArray(), [0, 0, 7, 0]);
  });
}

for (const name of ["v1", "keras"]) {
  test(`${name} answers the same without its saver`, async (t) => {
    const folder = editedCopy(t, name, (metaGraph) => {
      metaGraph.saverDef = undefined;
    });
    assertAnswers(await tf.loadSavedModel(folder), answersOf(name).calls);
  });
}

test("a variable that no collection lists is found by its name", async (t) => {
  const folder = editedCopy(t, "v1", (metaGraph) => {
    metaGraph.saverDef = undefined;
    metaGraph.collectionDef = {};
  });
  assertAnswers(await tf.loadSavedModel(folder), answersOf("v1").calls.slice(0, 3));
});

test("it is saved back with its present weights, and with those that no signature uses", async (t) => {
  const folder = copyOf(t, HUB_MODULE);
  const model = await tf.loadSavedModel(folder);
  changeFloats({ variables: model.variables.filter(({ name }) => name !== "gain") });
  model.signatures.tally(inputs);
  await tf.saveSavedModel(folder, model, { overwrite: true });

  const again = await tf.loadSavedModel(folder);
  const y = model.signatures.default(inputs).y.toArray();
  assert.notDeepEqual(y, calls[0].outputs.y);
  assertAnswers(again, [{ signature: "default", inputs, outputs: { y } }, calls[1]]);
  assert.deepEqual(again.signatures.counts(inputs).counts.toArray(), [0, 0, 7, 0]);
  const [before, after] = await Promise.all(
    [fixture(HUB_MODULE), folder].map((one) => tf.readCheckpoint(join(one, "variables/variables"))),
  );
  assert.deepEqual(Object.keys(after).sort(), Object.keys(before).sort());
  assert.deepEqual(after.unused.toArray(), before.unused.toArray());
});

test("a changed weight that the checkpoint has no place for is not dropped", async (t) => {
  const model = await tf.loadSavedModel(fixture(HUB_MODULE));
  named(model, "gain").assignAdd(1);
  const saving = tf.saveSavedModel(join(scratchFolder(t), "saved"), model);
  await assert.rejects(saving, { code: "UNIMPLEMENTED", message: /"gain" has changed/ });
});

test("weights that are missing or of another shape fail the load", async (t) => {
  const folder = copyOf(t, HUB_MODULE);
  const prefix = join(folder, "variables/variables");
  const { scale, ...others } = await tf.readCheckpoint(prefix);
  await writeBundle(prefix, new Map(Object.entries(others)));
  await assert.rejects(tf.loadSavedModel(folder), { code: "NOT_FOUND", message: /no tensor named "scale"/ });
  await writeBundle(prefix, new Map(Object.entries({ ...others, scale: tf.stack([scale, scale]) })));
  await assert.rejects(tf.loadSavedModel(folder), { code: "DATA_LOSS", message: /"scale" is float32 \[2\]/ });
  rmSync(`${prefix}.data-00000-of-00001`);
  await assert.rejects(tf.loadSavedModel(folder), { code: "NOT_FOUND", message: /variables\.data/ });
  rmSync(`${prefix}.index`);
  await assert.rejects(tf.loadSavedModel(folder), { code: "NOT_FOUND", message: /variables\.index/ });
});

test("a model without state loads from a server that denies the files it lacks", async (t) => {
  const folder = editedCopy(t, HUB_MODULE, (metaGraph) => {
    metaGraph.signatureDef = { tally: metaGraph.signatureDef.tally };
  });
  const { origin } = await serve(t, (request, response) => {
    if (request.url.includes("variables")) response.writeHead(403).end();
    else sendRange(request, response, readFileSync(join(folder, request.url)));
  });
  assertAnswers(await tf.loadSavedModel(origin), [calls[1]]);
});
