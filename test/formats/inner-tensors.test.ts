// Inner tensors as outputs. scripts/record-keras/loaded.py made the Keras model and recorded its layers' outputs.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { writeFile } from "../../src/io/index.ts";
import { assertRecorded, recordedFromKeras, tensorOf } from "../nn/keras-support.ts";
import { answersOf, assertClose, assertOutputs, fixture } from "./load-support.ts";

const EXPORTED = fixture("../keras/exported");
const recorded = recordedFromKeras("loaded");
const image = tensorOf(recorded.image);

const namesOf = ({ variables }) => variables.map(({ name }) => name).sort();
const cut = (path, signature, ...outputs) => tf.loadSavedModel(path, { signature, outputs });

test("each of Keras's layers gives its output under its name in Keras", async () => {
  const { signatures } = await tf.loadSavedModel(EXPORTED, { outputs: Object.keys(recorded.outputs) });
  assert.deepEqual(Object.keys(signatures), ["serving_default"]);
  const outputs = await signatures.serving_default.callAsync({ image });
  for (const [name, expected] of Object.entries(recorded.outputs)) assertRecorded(outputs[name], expected);
  assert.deepEqual(signatures.serving_default.outputs.conv, { dtype: "float32", shape: [null, 2, 2, 3] });
});

test("a tensor has a full name, the ends of that, and its name in the file", async () => {
  const names = ["net/dense/BiasAdd", "dense/BiasAdd:0", "net_1/dense_1/BiasAdd", "net/dense"];
  const { serve } = (await cut(EXPORTED, "serve", ...names, "output_0")).signatures;
  const outputs = serve({ image });
  for (const name of names) assertRecorded(outputs[name], recorded.outputs.dense);
  assertRecorded(outputs.output_0, recorded.outputs.last_norm);
});

test("tensors lists what leads from the inputs to the outputs, in order", async () => {
  const { serve } = (await tf.loadSavedModel(EXPORTED)).signatures;
  const tensors = serve.tensors();
  const layers = tensors.flatMap(({ layer }) => layer ?? []);
  assert.deepEqual(layers, ["conv", "norm", "pool", "shared@1", "shared@2", "dense", "dense_1", "last_norm"]);
  const relu = { name: "net/conv/Relu", layer: "conv", op: "Relu", dtype: "float32", shape: [null, 2, 2, 3] };
  assert.deepEqual(tensors[2], relu);
  const hasRsqrt = (list) => list.some(({ name }) => name === "net/norm/batchnorm/Rsqrt");
  assert.deepEqual([hasRsqrt(tensors), hasRsqrt(serve.tensors({ all: true }))], [false, true]);
});

test("a wrong or ambiguous name is refused with those that might be meant", async () => {
  for (const [name, code, message] of [
    ["Pol", "NOT_FOUND", /no layer or tensor "Pol"\. The nearest are "pool"/],
    ["conv/Relu6", "NOT_FOUND", /nearest are "net\/conv\/Relu"/],
    ["conv/Relu:1", "NOT_FOUND", /outputs of that Relu number 1/],
    ["shared", "INVALID_ARGUMENT", /ambiguous\. It may be "net\/shared@1", "net\/shared@2"/],
    ["MatMul", "INVALID_ARGUMENT", /ambiguous/],
  ]) {
    await assert.rejects(cut(EXPORTED, "serve", name), { code, message });
  }
  await assert.rejects(cut(EXPORTED, "serve"), { message: /no outputs/ });
  await assert.rejects(cut(EXPORTED, "nope", "pool"), { code: "NOT_FOUND", message: /It has "serve", / });
  await assert.rejects(tf.loadSavedModel(EXPORTED, { signature: "serve" }), { message: /outputs is not given/ });
});

test("only the variables that the outputs use are listed, checkpointed and saved", async () => {
  const model = await tf.loadSavedModel(EXPORTED, { outputs: { features: "conv" } });
  assert.deepEqual(namesOf(model), ["conv/bias", "conv/kernel"]);
  await tf.saveCheckpoint("ram://cut-run", { model });
  for (const variable of model.variables) variable.assign(tf.zerosLike(variable));
  await tf.restoreCheckpoint("ram://cut-run", { model });
  await tf.saveSavedModel("ram://cut", model);
  model.dispose();
  assert.throws(() => model.signatures.serving_default({ image }), { code: "FAILED_PRECONDITION" });

  const again = await tf.loadSavedModel("ram://cut");
  assert.deepEqual(namesOf(again), ["conv/bias", "conv/kernel"]);
  assertRecorded(again.signatures.serving_default({ image }).features, recorded.outputs.conv);
});

test("a tensor within a loop or a branch is refused, and their results are not", async () => {
  for (const [model, signature, name, message] of [
    ["module", "loop", "Tanh", /lies within a loop.*Name a result of "while"/],
    ["module", "choose", "Neg", /lies within a branch/],
    ["v1", "branches", "cond/mul", /lies within a branch/],
    ["v1", "loops", "while/cond/Tanh", /lies within a loop/],
  ]) {
    await assert.rejects(cut(fixture(model), signature, name), { code: "INVALID_ARGUMENT", message });
  }
  const { inputs, outputs } = answersOf("module").calls.find(({ signature }) => signature === "loop");
  const { loop } = (await cut(fixture("module"), "loop", "TensorListStack")).signatures;
  assertClose(loop(inputs).TensorListStack.toArray(), outputs.y, "the stack");
});

test("an effect runs if the outputs depend on it, and not if it comes after them", async () => {
  const { count } = (await cut(fixture("module"), "count", "None_lookup_table_find_1")).signatures;
  assert.equal(count({ word: "old" }).None_lookup_table_find_1.item(), 8);

  const model = await cut(fixture("v1"), "train", "hidden");
  const { train } = model.signatures;
  assert.deepEqual([Object.keys(train.inputs), namesOf(model)], [["x"], ["w"]]);
  const x = tf.ones([1, 3]);
  const expected = x.matMul(model.variables[0]).tanh().toArray();
  for (let call = 0; call < 2; call++) assertClose(train({ x }).hidden.toArray(), expected, "hidden");
});

test("an input with a default may still be left out", async () => {
  const { inputs, outputs } = answersOf("v1").calls[1];
  const { signatures } = await tf.loadSavedModel(fixture("v1"), { signature: "branches", outputs: { y: "cond_1" } });
  assertOutputs(signatures.branches(inputs), { y: outputs.y }, "without the flag");
  assert.notDeepEqual(signatures.branches({ ...inputs, flag: true }).y.toArray(), outputs.y);
});

test("a tensor of TensorFlow 1 need not lead to the signature's outputs", async () => {
  const model = await cut(fixture("v1"), "loops", "hidden");
  const x = tf.ones([1, 3]);
  assertClose(model.signatures.loops({ x }).hidden.toArray(), x.matMul(model.variables[0]).tanh().toArray(), "hidden");
});

test("a function that is called twice has a name for each call, and an unsupported op stops only what follows", async () => {
  const call = (name, input) =>
    `node { name: "${name}" op: "PartitionedCall" input: "${input}"
      attr { key: "f" value { func { name: "__inference_block_17" } } } }`;
  await writeFile(
    "ram://twice.pbtxt",
    `node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    ${call("PartitionedCall", "x")} ${call("PartitionedCall_1", "PartitionedCall")}
    node { name: "top/odd" op: "NoSuchOp" input: "PartitionedCall_1" }
    node { name: "top/mask" op: "IsNan" input: "x" } node { name: "y" op: "LogicalNot" input: "top/mask" }
    library { function {
      signature { name: "__inference_block_17" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }
      node_def { name: "Square" op: "Square" input: "a" } node_def { name: "Neg" op: "Neg" input: "Square:y:0" }
      ret { key: "b" value: "Neg:y:0" } } }`,
  );
  const load = (...outputs) => tf.loadFrozenGraph("ram://twice.pbtxt", { outputs });
  const { signatures } = await load("block@1", "block@2/Square");
  assertOutputs(signatures.serving_default({ x: 3 }), { "block@1": -9, "block@2/Square": 81 }, "twice");
  await assert.rejects(load("block/Square"), { message: /"block@1\/Square", "block@2\/Square"/ });
  await assert.rejects(load("top"), { code: "UNIMPLEMENTED", message: /NoSuchOp/ });
});
