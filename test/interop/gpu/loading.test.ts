// Models that prepare themselves with tables, strings and arithmetic, while the GPU is the default device.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import { fixture } from "../../formats/load-support.ts";
import { scratchFolder } from "../../io/support.ts";
import "./adapter.ts";

tf.setDefaultDevice(await tf.initGpu());

const types = (named) => Object.entries(named).map(([name, dtype]) => [name, `type: DT_${dtype}`]);

function node(name, op, inputs, attrs) {
  const fields = attrs.map(([key, value]) => `attr { key: "${key}" value { ${value} } }`);
  return `node { name: "${name}" op: "${op}" ${inputs.map((input) => `input: "${input}"`).join(" ")} ${fields.join(" ")} }`;
}

const float = (name, value) =>
  node(name, "Const", [], [...types({ dtype: "FLOAT" }), ["value", `tensor { dtype: DT_FLOAT float_val: ${value} }`]]);

/** Its init op fills a table from the text of each number below 5,000 to that number's square. */
function writeSquares(folder) {
  const nodes = [
    ...Object.entries({ zero: 0, one: 1, count: 5000, missing: -1 }).map(([name, value]) => float(name, value)),
    node("numbers", "Range", ["zero", "count", "one"], types({ Tidx: "FLOAT" })),
    node("integers", "Cast", ["numbers"], types({ SrcT: "FLOAT", DstT: "INT64" })),
    node("keys", "AsString", ["integers"], types({ T: "INT64" })),
    node("squares", "Square", ["numbers"], types({ T: "FLOAT" })),
    node("table", "HashTableV2", [], types({ key_dtype: "STRING", value_dtype: "FLOAT" })),
    node("init", "LookupTableImportV2", ["table", "keys", "squares"], types({ Tin: "STRING", Tout: "FLOAT" })),
    node("text", "Placeholder", [], types({ dtype: "STRING" })),
    node("found", "LookupTableFindV2", ["table", "text", "missing"], types({ Tin: "STRING", Tout: "FLOAT" })),
    node("y", "Neg", ["found"], types({ T: "FLOAT" })),
  ];
  const port = (name, dtype) =>
    `{ key: "${name}" value { name: "${name}:0" dtype: DT_${dtype} tensor_shape { unknown_rank: true } } }`;
  writeFileSync(
    join(folder, "saved_model.pbtxt"),
    `saved_model_schema_version: 1
    meta_graphs {
      meta_info_def { tags: "serve" }
      graph_def { ${nodes.join("\n")} }
      collection_def { key: "saved_model_main_op" value { node_list { value: "init" } } }
      signature_def { key: "serving_default" value { inputs ${port("text", "STRING")} outputs ${port("y", "FLOAT")} } }
    }`,
  );
  return folder;
}

async function assertSquares({ signatures }) {
  const { y } = await signatures.serving_default.callAsync({ text: ["7", "99", "seven"] });
  assert.deepEqual([...(await y.data())], [-49, -9801, 1]);
  assert.match(y.device, /GPU/);
}

test("an init op may fill a table from what it computes, and the model then runs on the GPU and is saved", async (t) => {
  const model = await tf.loadSavedModel(writeSquares(scratchFolder(t)));
  await assertSquares(model);
  await tf.saveSavedModel("ram://squares", model);
  await assertSquares(await tf.loadSavedModel("ram://squares"));
});

test("so it may under a signal, when its ops are run one by one", async (t) => {
  const { signal } = new AbortController();
  await assertSquares(await tf.loadSavedModel(writeSquares(scratchFolder(t)), { signal }));
});

test("a partitioned variable that was changed on the GPU is saved", async () => {
  const model = await tf.loadSavedModel(fixture("v1"));
  const floatsOf = ({ variables }) => variables.filter(({ dtype }) => dtype === "float32");
  const valuesOf = (loaded) => Promise.all(floatsOf(loaded).map((variable) => variable.data()));
  for (const variable of floatsOf(model)) variable.assign(variable.add(1));
  await tf.saveSavedModel("ram://partitioned", model);
  assert.deepEqual(await valuesOf(await tf.loadSavedModel("ram://partitioned")), await valuesOf(model));
});
