// The manual's samples that use TensorFlow.js.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { programsThatNeed } from "../../product/docs/pages.ts";
import { runProgram } from "../../product/docs/project.ts";
import { typeErrors } from "../../product/docs/type-errors.ts";
import { packagesFolder } from "./peers.ts";

const programs = programsThatNeed("tfjs");
const scope = join(packagesFolder, "node_modules/@tensorflow");

test("they have the right types", () => {
  assert.deepEqual(typeErrors(programs, { "@tensorflow/tfjs": [join(scope, "tfjs/dist/index.d.ts")] }), []);
});

for (const program of programs) {
  test(program.name, (t) => runProgram(t, program, { packages: { "@tensorflow": scope } }));
}
