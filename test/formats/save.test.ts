import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fromBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { BundleReader } from "../../src/formats/bundle/reader.ts";
import { SavedModelSchema } from "../../src/proto/saved_model_pb.ts";
import { scratchFolder } from "../io/support.ts";
import { answersOf, assertClose, copyOf, fixture } from "./load-support.ts";
import { callAsSaved, changeFloats, ROWS, signed, TRACED_MODELS } from "./save-support.ts";

const newPath = (t) => join(scratchFolder(t), "models", "saved");
const serving = (serving_default) => ({ signatures: { serving_default } });

async function savedAndLoaded(t, model, options) {
  const path = newPath(t);
  await tf.saveSavedModel(path, model);
  return { path, ...(await tf.loadSavedModel(path, options)) };
}

function assertSameOutputs(actual, expected) {
  assert.deepEqual(Object.keys(actual).sort(), Object.keys(expected).sort());
  for (const [key, tensor] of Object.entries(expected)) {
    if (tensor.dtype === "float32") assertClose(actual[key].toArray(), tensor.toArray(), key);
    else assert.deepEqual(actual[key].toArray(), tensor.toArray(), key);
  }
}

async function readBundle(folder) {
  const reader = await BundleReader.open(folder, "variables/variables");
  return reader.read([...reader.entries.keys()]).finally(() => reader.close());
}

for (const [name, make] of Object.entries(TRACED_MODELS)) {
  test(`saves and loads ${name}`, async (t) => {
    const { signatures, calls } = await make();
    const loaded = await savedAndLoaded(t, { signatures });
    for (const call of calls) {
      assertSameOutputs(loaded.signatures[call.signature](call.inputs), callAsSaved(signatures, call));
    }
    const [{ graphDef }] = fromBinary(SavedModelSchema, readFileSync(join(loaded.path, "saved_model.pb"))).metaGraphs;
    const attrs = graphDef.library.function.flatMap(({ nodeDef }) => nodeDef.flatMap(({ attr }) => Object.keys(attr)));
    assert.deepEqual(
      attrs.filter((key) => key.startsWith("_") && key !== "_gradient_op_type"),
      [],
    );
  });
}

test("variables keep their names, order and trainability, and the batch stays open", async (t) => {
  const [w, unused] = [tf.variable([1, 2, 3], { name: "a b/w" }), tf.variable(5, { name: "unused" })];
  const fixed = tf.variable(2, { name: "fixed", trainable: false });
  const f = signed((x) => x.mul(w).mul(fixed), ROWS);
  const { path, signatures, variables } = await savedAndLoaded(t, { ...serving(f), variables: [unused] });
  assert.deepEqual(variables.map(({ name, trainable }) => `${name} ${trainable}`).sort(), [
    "a b/w true",
    "fixed false",
  ]);
  assert.deepEqual(signatures.serving_default.outputs, { output_0: { dtype: "float32", shape: [null, 3] } });
  assert.equal((await readBundle(path)).get("variables/0/.ATTRIBUTES/VARIABLE_VALUE").item(), 5);
});

test("the values are those at the call, even if it is made within a scope", async (t) => {
  const [w, scale] = [tf.variable([1, 2, 3]), tf.tensor(10)];
  const keras = await tf.loadSavedModel(fixture("keras"));
  const inputs = { ids: [[1, 2, 3]] };
  const before = keras.signatures.serving_default(inputs);
  const loading = [];
  tf.scope(() => {
    loading.push(savedAndLoaded(t, serving(signed(() => w.mul(scale)))), savedAndLoaded(t, keras));
  });
  w.assignAdd([1, 1, 1]).dispose();
  scale.dispose();
  changeFloats(keras);
  const [traced, again] = await Promise.all(loading);
  assert.deepEqual(traced.signatures.serving_default().output_0.toArray(), [10, 20, 30]);
  assertSameOutputs(again.signatures.serving_default(inputs), before);
});

for (const name of ["keras", "module", "v1"]) {
  test(`${name} is saved again with its present state, after its folder is gone`, async (t) => {
    const source = copyOf(t, name);
    const model = await tf.loadSavedModel(source);
    rmSync(source, { recursive: true });
    const run = ({ signatures }) => answersOf(name).calls.map((call) => signatures[call.signature](call.inputs));
    changeFloats(model);
    run(model);
    const loaded = await savedAndLoaded(t, model);
    const expected = run(model);
    for (const [at, outputs] of run(loaded).entries()) assertSameOutputs(outputs, expected[at]);

    const [before, after] = [fixture(name), loaded.path];
    assert.deepEqual(readFileSync(join(after, "saved_model.pb")), readFileSync(join(before, "saved_model.pb")));
    assert.deepEqual([...(await readBundle(after)).keys()].sort(), [...(await readBundle(before)).keys()].sort());
    assert.ok(!existsSync(join(after, "fingerprint.pb")));
  });
}

test("both of Keras 3's copies of a weight are rewritten", async (t) => {
  const model = await tf.loadSavedModel(fixture("keras"));
  for (const variable of model.variables) variable.assign(tf.onesLike(variable).mul(7));
  const stored = [...(await readBundle((await savedAndLoaded(t, model)).path)).values()];
  const floats = stored.filter(({ dtype }) => dtype === "float32");
  assert.equal(floats.length, 2 * model.variables.length);
  for (const tensor of floats) assert.equal(tensor.sub(7).abs().sum().item(), 0);
});

test("a model can replace the folder that it was loaded from", async (t) => {
  const folder = copyOf(t, "module");
  const model = await tf.loadSavedModel(folder);
  model.signatures.count({ word: "new" });
  await tf.saveSavedModel(folder, model, { overwrite: true });
  assert.equal((await tf.loadSavedModel(folder)).signatures.count({ word: "new" }).count.item(), 2);
  assert.deepEqual(readdirSync(folder), ["assets", "saved_model.pb", "variables"]);
});

test("a frozen graph is saved as a traced function", async (t) => {
  const frozen = await tf.loadFrozenGraph(fixture("frozen.pb"));
  const { serving_default } = frozen.signatures;
  const onesFor = ({ dtype, shape }) =>
    tf.ones(
      shape.map((size) => size ?? 2),
      { dtype },
    );
  const inputs = Object.fromEntries(Object.entries(serving_default.inputs).map(([key, spec]) => [key, onesFor(spec)]));
  assertSameOutputs((await savedAndLoaded(t, frozen)).signatures.serving_default(inputs), serving_default(inputs));
});

test("a text model stays text", async (t) => {
  const { path } = await savedAndLoaded(t, await tf.loadSavedModel(fixture("text")));
  assert.deepEqual(readdirSync(path).sort(), ["saved_model.pbtxt", "variables"]);
});

test("what cannot be saved is refused before anything is written", async (t) => {
  const path = newPath(t);
  const identity = serving(signed((x) => x, ROWS));
  const [queue] = tf.executeOp("FIFOQueueV2", [], { component_types: ["float32"], shared_name: "waiting" });
  const disposed = tf.variable(1, { name: "gone" });
  const reading = signed(() => disposed.read());
  reading();
  disposed.dispose();
  const opening = () => tf.executeOp("VarHandleOp", [], { shared_name: "v", dtype: "float32", shape: [] });
  const named = signed(() => tf.executeOp("ReadVariableOp", opening(), { dtype: "float32" }));
  for (const [model, code, message, options] of [
    [undefined, "INVALID_ARGUMENT", /expected a loaded model or/],
    [{ signatures: {} }, "INVALID_ARGUMENT", /signatures is empty/],
    [{ ...identity, tags: [] }, "INVALID_ARGUMENT", /unknown option "tags"/],
    [{ ...identity, variables: [1] }, "INVALID_ARGUMENT", /array of variables/],
    [serving(3), "INVALID_ARGUMENT", /"serving_default": expected a function, but got 3/],
    [serving((x) => x), "INVALID_ARGUMENT", /needs an input signature/],
    [serving(tf.function((x) => x)), "INVALID_ARGUMENT", /needs an input signature/],
    [serving(signed((x) => x, ROWS, ROWS)), "INVALID_ARGUMENT", /two inputs are named "x"/],
    [serving(signed((x) => ({ y: [x] }), ROWS)), "INVALID_ARGUMENT", /flat object or array of tensors, but "y"/],
    [serving(signed(() => {})), "INVALID_ARGUMENT", /must return a tensor/],
    [serving(signed(() => tf.executeOp("QueueSizeV2", [queue]))), "UNIMPLEMENTED", /it uses "waiting"/],
    [serving(named), "UNIMPLEMENTED", /VarHandleOp: a resource that the function opens by name/],
    [serving(reading), "FAILED_PRECONDITION", /"gone" was disposed/],
    [identity, "INVALID_ARGUMENT", /unknown option "force"/, { force: true }],
    [identity, "INVALID_ARGUMENT", /true or false/, { overwrite: "no" }],
  ]) {
    await assert.rejects(tf.saveSavedModel(path, model, options), { code, message });
  }
  await assert.rejects(tf.saveSavedModel(join(path, "saved_model.pb"), identity), { code: "INVALID_ARGUMENT" });
  await assert.rejects(tf.saveSavedModel(7, identity), { code: "INVALID_ARGUMENT" });
  assert.deepEqual(readdirSync(join(path, "..", "..")), []);
});

test("an op whose gradient was overridden is marked, so that TensorFlow does not use its own", async (t) => {
  t.after(tf.registerGradient("Tanh", ([dy]) => [dy], { override: true }));
  const { path } = await savedAndLoaded(t, serving(signed((x) => x.tanh().exp(), ROWS)));
  const [{ graphDef }] = fromBinary(SavedModelSchema, readFileSync(join(path, "saved_model.pb"))).metaGraphs;
  const marked = graphDef.library.function
    .flatMap(({ nodeDef }) => nodeDef)
    .filter(({ attr }) => attr._gradient_op_type);
  assert.deepEqual(
    marked.map(({ op }) => op),
    ["Tanh"],
  );
});
