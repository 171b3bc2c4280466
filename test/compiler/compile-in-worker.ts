// Traces a model and compiles it for the back ends of another thread. It runs none of the programs.

import { parentPort, workerData } from "node:worker_threads";
import { compile } from "../../src/compiler/program/compile.ts";
import { finish } from "../../src/core/sliced.ts";
import { build, tokens } from "./models.ts";

const { name, jobs } = workerData;
const { segment } = build(name).inputsFor(tokens());
const noTarget = () => {
  throw new Error("This model needs no target to compile.");
};
parentPort.postMessage(jobs.map(({ types, options }) => finish(compile(segment, types, options, noTarget))));
