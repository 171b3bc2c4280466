// The manual's samples that need a GPU, on a software adapter.

import { test } from "node:test";
import { softwareGpuEnvironment } from "../../../scripts/peers.ts";
import { programsThatNeed } from "../../product/docs/pages.ts";
import { runProgram } from "../../product/docs/project.ts";

const environment = softwareGpuEnvironment();

for (const program of programsThatNeed("gpu")) test(program.name, (t) => runProgram(t, program, { environment }));
