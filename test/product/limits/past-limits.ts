// Goes past each limit, and prints how that ended. refusals.test.ts runs it with a small heap.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { create, toBinary } from "@bufbuild/protobuf";
import * as tf from "millrace";
import { FunctionDefLibrarySchema, FunctionDefSchema, GraphDefSchema } from "../../../src/proto/graph_pb.ts";
import { DataType } from "../../../src/proto/tensor_pb.ts";
import { constant, node } from "./support.ts";

const [folder] = process.argv.slice(2);
const one = tf.tensor(1);
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));
const nested = (depth) => times(depth, () => 0).reduce((inner) => [inner], 1);

/** Each function calls the one before it so many times. */
function tower(height, calls) {
  const argument = (name) => [{ name, type: DataType.DT_FLOAT }];
  return times(height, (level) => ({
    signature: { name: `f${level}`, inputArg: argument("x"), outputArg: argument("y") },
    nodeDef: times(calls, (at) => node(`n${at}`, level ? `f${level - 1}` : "Neg", [at ? `n${at - 1}:y:0` : "x"])),
    ret: { y: `n${calls - 1}:y:0` },
  }));
}

function importTower(functions) {
  const library = toBinary(FunctionDefLibrarySchema, create(FunctionDefLibrarySchema, { function: functions }));
  return tf.importFunctionDef(toBinary(FunctionDefSchema, create(FunctionDefSchema, functions.at(-1))), { library });
}

function mlirTower(height, calls) {
  const type = "(tensor<f32>) -> tensor<f32>";
  const step = (level, at) =>
    level === 0
      ? `%${at + 1} = "tf.Neg"(%${at}) : ${type}`
      : `%${at + 1} = "tf.PartitionedCall"(%${at}) {f = @f${level - 1}} : ${type}`;
  const functions = times(
    height,
    (level) => `func.func ${level < height - 1 ? "private" : ""} @f${level}(%0: tensor<f32>) -> tensor<f32> {
      ${times(calls, (at) => step(level, at)).join("\n")}
      return %${calls} : tensor<f32>
    }`,
  );
  return tf.importMlir(`module { ${functions.join("\n")} }`);
}

async function runFile(name, contents) {
  writeFileSync(join(folder, name), contents);
  return (await tf.loadFrozenGraph(join(folder, name), { outputs: ["y"] })).signatures.serving_default();
}

const bytesOf = (graphDef) => toBinary(GraphDefSchema, create(GraphDefSchema, graphDef));
const runGraph = (graphDef) => runFile("graph.pb", bytesOf(graphDef));

function graphOfTower(functions) {
  const nodes = [constant("x", DataType.DT_FLOAT, { floatVal: [1] }), node("y", `f${functions.length - 1}`, ["x"])];
  return { node: nodes, library: { function: functions } };
}

function runInSession(graphDef) {
  const graph = new tf.Graph();
  graph.importGraphDef(bytesOf(graphDef));
  return new tf.Session(graph).run("y:0");
}

function runConstant(sizes, dtype = DataType.DT_FLOAT) {
  const tensorShape = { dim: sizes.map((size) => ({ size: BigInt(size) })) };
  return runGraph({ node: [constant("y", dtype, { floatVal: [1], tensorShape })] });
}

const branches = (depth, x) =>
  depth === 0
    ? x
    : tf.cond(
        x.greater(0),
        () => branches(depth - 1, x),
        () => x,
      );
const recursive = tf.function((x) => recursive(x.neg()));

const CASES = {
  rank: () => tf.zeros(times(255, () => 1)),
  "rank in a graph": () => runConstant(times(255, () => 1)),
  elements: () => tf.zeros([2 ** 16, 2 ** 16]),
  "elements in a trace": () => tf.function((x) => tf.matMul(x, x, { transposeB: true }))(tf.ones([2 ** 16, 2])),
  "elements in a graph": () => runConstant([2 ** 20, 2 ** 20]),
  strings: () => tf.fill([2 ** 30], "a"),
  "strings from a host routine": () => tf.executeOp("AsString", [tf.zeros([2 ** 25 + 1], { dtype: "bool" })]),
  "strings in a graph": () => runConstant([2 ** 30], DataType.DT_STRING),
  "a constant over the budget": async () => {
    const tensorShape = { dim: [{ size: 2n ** 30n }] };
    const graphDef = create(GraphDefSchema, {
      node: [constant("y", DataType.DT_FLOAT, { floatVal: [1], tensorShape })],
    });
    writeFileSync(join(folder, "large.pb"), toBinary(GraphDefSchema, graphDef));
    const model = await tf.loadFrozenGraph(join(folder, "large.pb"), { outputs: ["y"] });
    return tf.withRunOptions({ memoryBudget: 2 ** 20 }, () => model.signatures.serving_default());
  },
  "a nested literal": () => tf.tensor(nested(100_000)),
  "nested arguments": () => tf.function(() => one)(nested(100_000)),
  "nested branches": () => tf.function((x) => branches(10_000, x))(one),
  "a function that calls itself": () => recursive(one),
  "nodes in a graph": () => runGraph(graphOfTower(tower(40, 2))),
  "nodes in a session": () => runInSession(graphOfTower(tower(40, 2))),
  "nodes in a FunctionDef": () => importTower(tower(40, 2)),
  "nodes in MLIR": () => mlirTower(40, 2),
  "calls in a graph": () => runGraph(graphOfTower(tower(1000, 1))),
  "calls in a session": () => runInSession(graphOfTower(tower(1000, 1))),
  "calls in a FunctionDef": () => importTower(tower(1000, 1)),
  "calls in MLIR": () => mlirTower(1000, 1),
  "nested MLIR": () => tf.importMlir(`module attributes {a = ${"[".repeat(100_000)}} {}`),
  "nested text": () =>
    runFile("graph.pbtxt", `node { ${"attr { value { func { ".repeat(10_000)}${"} } } ".repeat(10_000)} }`),
};

const endings = {};
for (const [name, run] of Object.entries(CASES)) {
  try {
    await run();
    endings[name] = "no error";
  } catch (error) {
    endings[name] = `${error.code} ${error.message.slice(-200)}`;
  }
}
console.log(JSON.stringify({ endings, peakMegabytes: process.resourceUsage().maxRSS / 1024 }));
