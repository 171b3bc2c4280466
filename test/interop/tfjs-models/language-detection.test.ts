// VS Code's language detector has strings, a loop, sparse ops and a table. The peer is the TensorFlow.js that its
// package bundles, since TensorFlow.js 4.22 fails on this model.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import * as tf from "millrace";
import { npmPackages } from "../../../scripts/peers.ts";

const PACKAGE = "@vscode/vscode-languagedetection";

// All are ASCII, because on other text TensorFlow.js departs from TensorFlow.
const PROGRAMS = {
  py: "import os\n\ndef walk(root):\n    for name in os.listdir(root):\n        if name is None:\n            continue\n        yield name\n\nif __name__ == '__main__':\n    print(list(walk('.')))\n",
  go: 'package main\n\nimport "fmt"\n\nfunc main() {\n\tvalues := make([]int, 0)\n\tfor i := range values {\n\t\tfmt.Println(i)\n\t}\n\tif err != nil {\n\t\treturn nil, err\n\t}\n}\n',
  sql: "SELECT name, COUNT(*) AS total FROM orders INNER JOIN people ON people.id = orders.person_id\nWHERE city = 'Paris' GROUP BY name;\nINSERT INTO totals (name) VALUES ('a');\nCREATE TABLE t (id INT NOT NULL);\n",
};

test("a batch of programs gets the scores that TensorFlow.js gives each", async () => {
  const folder = join(npmPackages("vscode-languagedetection-1.0.23", [`${PACKAGE}@1.0.23`]), "node_modules", PACKAGE);
  const { ModelOperations } = createRequire(import.meta.url)(folder);
  const peer = new ModelOperations();
  const model = await tf.loadGraphModel(join(folder, "model"));
  const { scores, classes } = model.signatures.serving_default({ inputs: Object.values(PROGRAMS) });
  for (const [row, [language, program]] of Object.entries(PROGRAMS).entries()) {
    const [names, ours] = [classes.toArray()[row], scores.toArray()[row]];
    const expected = await peer.runModel(program);
    assert.deepEqual(names.toSorted(), expected.map(({ languageId }) => languageId).sort());
    for (const { languageId, confidence } of expected) {
      const score = ours[names.indexOf(languageId)];
      assert.ok(Math.abs(score - confidence) <= 1e-4 * confidence, `${languageId} has ${score}, not ${confidence}`);
    }
    assert.equal(names[ours.indexOf(Math.max(...ours))], language);
  }
});
