// A program is plain data: another thread can make it, and it depends on nothing but the compiler's arguments.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Worker } from "node:worker_threads";
import { printProgram } from "../../src/compiler/program/print.ts";
import { finish } from "../../src/core/sliced.ts";
import { runTask } from "../../src/core/task.ts";
import * as tf from "../../src/index.ts";
import { compileFor, inputTypesOf } from "../../src/runtime/compile-for.ts";
import { LoadedProgram } from "../../src/runtime/loaded-program.ts";
import { Workspace } from "../../src/runtime/workspace.ts";
import { backendNamed, generatedNames, onTarget } from "../support/backends.ts";
import { build, MODELS, tokens } from "./models.ts";

const TARGETS = [...generatedNames, "reference"];

const WORKER = new URL("compile-in-worker.ts", import.meta.url);
/** When this runs from source on Node 20, a worker does not inherit the loader of TypeScript. */
const LOADER = WORKER.pathname.endsWith(".ts") ? '(await import("tsx/esm/api")).register();' : "";
const WORKER_CODE = `(async () => { ${LOADER} await import(${JSON.stringify(WORKER.href)}); })();`;

function compileHere(backend, { segment, inputs }) {
  return finish(compileFor(backend, "CPU", segment, inputTypesOf(inputs, segment.hostPositions)));
}

async function compileInWorker(name) {
  const { segment, inputs } = build(name).inputsFor(tokens());
  const types = inputTypesOf(inputs, segment.hostPositions);
  const jobs = TARGETS.map((target) => ({
    types,
    options: { capabilities: backendNamed(target).capabilities, foldsConstants: true, fusesOps: true },
  }));
  const env = { ...process.env, MILLRACE_TARGET: "reference" };
  const worker = new Worker(WORKER_CODE, { eval: true, workerData: { name, jobs }, env });
  const [programs] = await once(worker, "message");
  return programs;
}

/** Of the results of three calls, and then of the variables. */
function bitsOfCalls(model, run) {
  const results = [7, 0, 8].map((last) => run(tokens(last)));
  return [...results, ...model.variables().map((variable) => variable.read())].map((x) => x.storage.bytes().slice());
}

for (const name of Object.keys(MODELS)) {
  test(`a ${name} that a worker has compiled runs on the main thread to equal bits`, async () => {
    const programs = await compileInWorker(name);
    for (const [at, target] of TARGETS.entries()) {
      onTarget(target, () => {
        const usual = build(name);
        const expected = bitsOfCalls(usual, usual.traced);
        const model = build(name);
        const loaded = new LoadedProgram(programs[at], new Workspace(backendNamed(target, 3)));
        const actual = bitsOfCalls(model, (ids) => runTask(loaded.run(model.inputsFor(ids).inputs))[0]);
        assert.deepEqual(actual, expected, target);
        assert.notDeepEqual(actual[0], actual[1]);
      });
    }
  });

  test(`the program of a ${name} is the same whatever was compiled before, and at any thread count`, async () => {
    const [fromWorker] = await compileInWorker(name);
    const call = build(name).inputsFor(tokens());
    // A strict comparison also tells an instance of a class from its clone.
    for (const threads of [1, 2, 5]) assert.deepEqual(compileHere(backendNamed(TARGETS[0], threads), call), fromWorker);
  });
}

test("a check still fails with its message after a clone", () => {
  const backend = backendNamed(TARGETS[0]);
  onTarget(TARGETS[0], () => {
    const call = build("transformer").inputsFor(tokens(10));
    const loaded = new LoadedProgram(structuredClone(compileHere(backend, call)), new Workspace(backend));
    const message = /node ".*"\): indices\[1,4\] = 10 is not in \[0, 10\)/;
    assert.throws(() => runTask(loaded.run(call.inputs)), { code: "INVALID_ARGUMENT", message });
  });
});

test("a program is refused by a back end that it was not compiled for", () => {
  const program = compileHere(backendNamed("reference"), build("transformer").inputsFor(tokens()));
  const load = () => new LoadedProgram(program, new Workspace(backendNamed(TARGETS[0])));
  assert.throws(load, { code: "INTERNAL", message: /compiled for another back end/ });
});

test("a program prints its inputs, stages, checks and kernels", () => {
  const text = printProgram(compileHere(backendNamed(TARGETS[0]), build("transformer").inputsFor(tokens())));
  assert.match(text, /^\$\d+ = input int32 \[2, 5\]$/m);
  assert.match(text, /^prepare when \[\$\d+.*\n(.*\n)+main, with an arena of [1-9]\d* bytes:$/m);
  assert.match(text, /^ {2}k\d+\(\$.*\) for .*MatMul/m);
  assert.match(text, /^fail with INVALID_ARGUMENT/m);
  assert.match(text, /^return \$\d+ as float32 \[2, 5, 300\]$/m);
  assert.match(text, /^k0: for i0 </m);
});

test("a NaN keeps its sign and payload through a kernel's text", () => {
  for (const target of generatedNames) {
    for (const bits of [0x7fc00001, -1, 0x7fc00000]) {
      const nan = () => tf.bitcast(tf.tensor(bits, { dtype: "int32" }), "float32");
      const filled = onTarget(target, () => tf.function(() => tf.broadcastTo(nan(), [300]))());
      assert.equal(new Int32Array(filled.storage.bytes().slice().buffer)[299], bits, target);
    }
  }
});

test("a constant string is not spelt out in the text of a kernel", () => {
  const long = "x".repeat(100_000);
  const pair = tf.function((first) => tf.stack([first, tf.tensor(long)]));
  const first = tf.tensor("a");
  assert.deepEqual(pair(first).toArray(), ["a", long]);
  assert.ok(tf.profile(() => pair(first)).plan().length < 1000);
});
