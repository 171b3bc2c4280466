import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import * as io from "../../src/io/index.ts";
import { signed } from "../formats/save-support.ts";

const passThrough = () => tf.registerGradient("Square", ([dy]) => [dy], { override: true });
const slopeOf = ({ signatures }) =>
  tf
    .grad((x) => signatures.serving_default({ x }).y)(tf.tensor(3))
    .item();

test("a model that was saved under an override differentiates only under one", async (t) => {
  const undo = passThrough();
  const body = (x) => ({
    y: tf.cond(
      x.greater(0),
      () => x.square().mul(2),
      () => x,
    ),
  });
  const signatures = { serving_default: signed(body, { name: "x", dtype: "float32", shape: [] }) };
  await tf.saveSavedModel("ram://overridden", { signatures }).finally(undo);
  const model = await tf.loadSavedModel("ram://overridden");
  assert.equal(model.signatures.serving_default({ x: 3 }).y.item(), 18);
  assert.throws(() => slopeOf(model), { code: "NOT_FOUND", message: /Give Square one with registerGradient/ });
  t.after(passThrough());
  assert.equal(slopeOf(model), 2);
});

test("Python's override with Identity is followed", async () => {
  const float = "value { type: DT_FLOAT }";
  await io.writeFile(
    "ram://rounded.pbtxt",
    `node { name: "x" op: "Placeholder" attr { key: "dtype" ${float} } }
     node { name: "y" op: "Round" input: "x" attr { key: "T" ${float} }
            attr { key: "_gradient_op_type" value { s: "Identity" } } }`,
  );
  assert.equal(slopeOf(await tf.loadFrozenGraph("ram://rounded.pbtxt")), 1);
});
