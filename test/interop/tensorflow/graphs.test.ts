// TensorFlow runs Millrace's GraphDefs and Millrace runs TensorFlow's. A job is a GraphDef and a list of runs in one
// session, each of which must give the same values or the same status in both.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as tf from "millrace";
import { tensorflowPython } from "../../../scripts/peers.ts";
import { STATUS_CODES } from "../../../src/core/errors.ts";
import { scratchFolder } from "../../io/support.ts";
import { addQueue, FUNCTIONS, POINT } from "../../low-level/session/support.ts";
import { assertClose } from "../../trace/support.ts";

const feeds = { "x:0": POINT };
const jobs = [];

function addJob(name, graph, runs, more) {
  jobs.push({ name, graphDef: Buffer.from(graph.toGraphDef()).toString("base64"), runs, ...more });
}

function open({ graphDef }) {
  const graph = new tf.Graph();
  graph.importGraphDef(Buffer.from(graphDef, "base64"));
  return new tf.Session(graph);
}

function assertSameAnswers(job, answers) {
  const session = open(job);
  for (const [at, { fetches = [], ...options }] of job.runs.entries()) {
    const { values = [], code, message } = answers[at];
    const run = () => session.run(fetches, options);
    if (code) assert.throws(run, { code: STATUS_CODES[code] }, `run ${at}: TensorFlow says ${message}`);
    const results = code ? [] : run();
    for (const [item, value] of values.entries())
      assertClose(results[item].cast("float32"), tf.tensor(value).cast("float32"));
  }
}

for (const [name, f] of Object.entries(FUNCTIONS)) {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [null, 2] });
  graph.addNode("Identity", [graph.build(() => f(x))], { name: "y" });
  addJob(name, graph, [{ fetches: ["their_gradient:0"], feeds }], { differentiates: true });
  const [first] = graph.addGradients(["y"], [x], { prefix: "first" });
  const [second] = graph.addGradients([graph.build(() => first.square().sum())], [x]);
  const runs = [first, second].map((gradient) => ({ fetches: ["y:0", graph.nameOf(gradient)], feeds }));
  addJob(`${name}, with two orders of gradients`, graph, runs);
}

{
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x" });
  const weights = graph.variable([[1], [-1]]);
  const loss = graph.build(() => tf.matMul(x, weights).sub(1).square().mean());
  const [gradient] = graph.addGradients([loss], [weights]);
  const step = { targets: [graph.group(() => weights.assignSub(gradient.mul(0.1))).name], feeds };
  const look = { fetches: [graph.nameOf(loss)], feeds };
  const initialize = { targets: graph.initializers.map(({ name }) => name) };
  addJob("training", graph, [look, initialize, look, step, step, look, { fetches: look.fetches }]);
}

{
  const graph = new tf.Graph();
  addQueue(graph, { shape: [2], capacity: 5 });
  const does = (name, given) => ({ targets: [`${name}_0`], feeds: given });
  const gives = (name, given) => ({ fetches: [`${name}_0:0`], feeds: given });
  const enqueue = (value) => does("fifo_queue_enqueue", { "arg_tensor_enqueue_0:0": value });
  const many = does("enqueue_many", { "batch_0:0": POINT });
  const looks = ["size", "is_closed", "fifo_queue_dequeue", "dequeue_many"].map((name) => gives(name));
  const filling = [enqueue([7, 8]), enqueue([7]), many, many, ...looks, many, does("close"), enqueue([7, 8])];
  addJob("a queue", graph, [
    ...filling,
    ...looks,
    gives("dequeue_many"),
    gives("dequeue_up_to"),
    ...looks,
    does("close"),
  ]);
}

function askTensorFlow() {
  const [requests, answers] = ["jobs.json", "answers.json"].map((name) => join(scratchFolder({ after }), name));
  writeFileSync(requests, JSON.stringify(jobs));
  const script = fileURLToPath(new URL("graphs.py", import.meta.url));
  execFileSync(tensorflowPython(), [script, requests, answers], { stdio: "pipe" });
  return JSON.parse(readFileSync(answers, "utf8"));
}

const { ours, theirs } = askTensorFlow();

for (const [at, job] of jobs.entries()) {
  if (!job.differentiates) test(`TensorFlow runs our graph: ${job.name}`, () => assertSameAnswers(job, ours[at]));
  else {
    test(`TensorFlow differentiates our graph: ${job.name}`, () => {
      const [{ values, message }] = ours[at];
      assert.ifError(message);
      assertClose(tf.grad(FUNCTIONS[job.name])(tf.tensor(POINT)), tf.tensor(values[0]));
    });
  }
}

for (const job of theirs) {
  test(`we run TensorFlow's graph: ${job.name}`, () => assertSameAnswers(job, job.answers));
  if (!job.runs[0].fetches?.includes("gradient:0")) continue;
  test(`we differentiate TensorFlow's graph: ${job.name}`, () => {
    const session = open(job);
    const [gradient] = session.graph.addGradients(["y"], ["x"]);
    job.runs.forEach((run, at) => {
      assertClose(session.run(gradient, { feeds: run.feeds }), tf.tensor(job.answers[at].values[1]));
    });
  });
}

test("a gradient through Switch and Merge is NOT_FOUND, and one of a reference variable is found", () => {
  const named = (name) => open(theirs.find((job) => job.name === name));
  assert.throws(() => named("Switch and Merge").graph.addGradients(["y"], ["x"]), { code: "NOT_FOUND" });
  const session = named("reference variables");
  session.run([], { targets: ["init"] });
  const [gradient] = session.graph.addGradients(["loss"], ["w"]);
  assertClose(session.run(gradient, { feeds }), tf.tensor([[1.75], [-0.3125]]));
});
