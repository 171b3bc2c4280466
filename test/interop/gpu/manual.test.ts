// The manual's samples that need a GPU.

import { test } from "node:test";
import { testedGpuEnvironment } from "../../../scripts/peers.ts";
import { programsThatNeed } from "../../product/docs/pages.ts";
import { runProgram } from "../../product/docs/project.ts";

const environment = testedGpuEnvironment();

for (const program of programsThatNeed("gpu")) test(program.name, (t) => runProgram(t, program, { environment }));
