import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { assertOutputs } from "./load-support.ts";
import {
  constant,
  floats,
  integers,
  ints,
  node,
  placeholder,
  shapeOf,
  strings,
  text,
  texts,
  type,
  writeModel,
} from "./tfjs-support.ts";

const load = async (folder, options) => (await tf.loadGraphModel(folder, options)).signatures.serving_default;
const arraysOf = (results) => Object.fromEntries(Object.entries(results).map(([key, one]) => [key, one.toArray()]));

const dense = () => [
  placeholder("x", "FLOAT", [-1, 2]),
  floats("w", [2, 2], [1, 2, 3, -4]),
  floats("b", [2], [0.5, 1]),
  node("y", "_FusedMatMul", ["x", "w", "b"], { T: type("FLOAT"), fused_ops: texts("BiasAdd", "Relu") }),
];

test("without a signature, the inputs and outputs bear the names of the graph's loose ends", async (t) => {
  const serve = await load(writeModel(t, dense(), { shardSize: 5 }));
  assert.deepEqual(serve.inputs, { x: { dtype: "float32", shape: [null, 2] } });
  assert.deepEqual(serve.outputs, { y: { dtype: "float32", shape: null } });
  assertOutputs(serve({ x: [[1, 1]] }), { y: [[4.5, 0]] }, "dense");
});

test("a signature gives the names, wherever the converter put it, and options replace them", async (t) => {
  const signature = {
    inputs: { features: { name: "x:0" } },
    outputs: { scores: { name: "y:0", dtype: "DT_FLOAT", tensorShape: shapeOf([-1, 2]) } },
  };
  for (const fields of [{ signature }, { userDefinedMetadata: { signature } }]) {
    const folder = writeModel(t, dense(), fields);
    const serve = await load(`${folder}/model.json`);
    assert.deepEqual(serve.outputs, { scores: { dtype: "float32", shape: [null, 2] } });
    assertOutputs(await serve.callAsync({ features: [[1, 0]] }), { scores: [[1.5, 3]] }, "named");
    const part = await load(folder, { outputs: { bias: "b" } });
    assertOutputs(part({ features: [[0, 0]] }), { bias: [0.5, 1] }, "part");
  }
});

test("a tape differentiates through fused ops", async (t) => {
  const serve = await load(writeModel(t, dense()));
  const [x, tape] = [tf.tensor([[1, 1]]), new tf.GradientTape()];
  tape.watch(x);
  const total = tape.record(() => serve({ x }).y.sum());
  assert.deepEqual(tape.gradient(total, [x])[0].toArray(), [[1, 3]]);
});

test("weights are dequantised, and widened to the dtype of their node", async (t) => {
  const quantized = (dtype, scale, min) => ({ quantization: { dtype, scale, min } });
  const weights = [
    constant("byte", "FLOAT", [3], Uint8Array.of(0, 1, 255), quantized("uint8", 0.5, -1)),
    constant("short", "FLOAT", [2], Uint16Array.of(1, 65535), quantized("uint16", 0.25, 2)),
    constant("half", "FLOAT", [3], Uint16Array.of(0x3c00, 0xc100, 0x7c00), quantized("float16")),
    constant("rounded", "INT64", [2], Uint8Array.of(1, 2), quantized("uint8", 1.3, -3)),
    constant("flags", "BOOL", [2], Uint8Array.of(1, 0)),
    constant("double", "DOUBLE", [], Float32Array.of(0.75)),
    floats("empty", [0], []),
    strings("words", ["", "naïve"]),
    integers("long", "INT64", [2], [-1, 2 ** 31 - 1]),
  ];
  const nodes = [...weights, node("sum", "AddV2", ["long", "long"], { T: type("INT64") })];
  const results = (await load(writeModel(t, nodes, { shardSize: 7 }), { outputs: nodes.map(({ name }) => name) }))();
  assert.deepEqual(arraysOf(results), {
    byte: [-1, -0.5, 126.5],
    short: [2.25, 16385.75],
    half: [1, -2.5, Number.POSITIVE_INFINITY],
    rounded: [-2n, 0n],
    flags: [true, false],
    double: 0.75,
    empty: [],
    words: ["", "naïve"],
    long: [-1n, 2n ** 31n - 1n],
    sum: [-2n, 2n ** 32n - 2n],
  });
  assert.deepEqual([results.half.dtype, results.double.dtype], ["float32", "float64"]);
});

test("fused convolutions apply their stages in order", async (t) => {
  const fused = (name, op, inputs, ...stages) =>
    node(name, op, ["x", ...inputs], {
      strides: ints(1, 1, 1, 1),
      padding: text("SAME"),
      fused_ops: texts(...stages),
      leakyrelu_alpha: { f: 0.25 },
    });
  const nodes = [
    placeholder("x", "FLOAT", [1, 1, 1, 2]),
    floats("full", [1, 1, 2, 2], [1, 0, 0, 1]),
    floats("depthwise", [1, 1, 2, 1], [2, 3]),
    floats("b", [2], [1, -1]),
    floats("alpha", [1, 1, 2], [0.1, 0.5]),
    fused("prelu", "_FusedConv2D", ["full", "b", "alpha"], "BiasAdd", "Prelu"),
    fused("leaky", "_FusedConv2D", ["full", "b"], "BiasAdd", "LeakyRelu"),
    fused("capped", "FusedDepthwiseConv2dNative", ["depthwise", "b"], "BiasAdd", "Relu6"),
    fused("unbiased", "FusedDepthwiseConv2dNative", ["depthwise", "alpha"], "NoOp", "Prelu"),
    node("alone", "Prelu", ["x", "alpha"]),
  ];
  const expected = { prelu: [5, -2], leaky: [5, -1], capped: [6, 0], unbiased: [8, -4.5], alone: [4, -1.5] };
  const pixels = Object.fromEntries(Object.entries(expected).map(([key, pixel]) => [key, [[[pixel]]]]));
  assertOutputs((await load(writeModel(t, nodes)))({ x: [[[[4, -3]]]] }), pixels, "fused");
});

test("bytes may be arrays of numbers, dtypes numbers, and floats as large as Python prints them", async (t) => {
  const nodes = [
    node("x", "Placeholder", [], { dtype: { type: 1 }, shape: { shape: { dim: [{ size: 1 }] } } }),
    node("largest", "Const", [], { dtype: { type: 1 }, value: { tensor: { dtype: 1, floatVal: [3.4028235e38] } } }),
    node("y", "Maximum", ["x", "largest"], { note: { s: [] }, _class: { list: { s: [[65]], i: [] } } }),
    node("shown", "AsString", ["x"], { precision: { i: 1 }, width: { i: "4" }, fill: { s: [48] } }),
  ];
  const results = (await load(writeModel(t, nodes)))({ x: [2] });
  assert.deepEqual(arraysOf(results), { y: [Math.fround(3.4028235e38)], shown: ["02.0"] });
});

test("a loop of TensorFlow 2 finds the constants of its functions in the shards", async (t) => {
  const define = (name, result, nodeDef) => ({
    signature: { name, inputArg: [{ name: "n", type: "DT_INT64" }], outputArg: [{ name: "out", type: result }] },
    nodeDef,
    ret: { out: "last:z:0" },
  });
  const functions = [
    define("test", "DT_BOOL", [integers("test/k", "INT64", [], [100]), node("last", "Less", ["n", "test/k:output:0"])]),
    define("body", "DT_INT64", [integers("body/k", "INT64", [], [3]), node("last", "Mul", ["n", "body/k:output:0"])]),
  ];
  const loop = node("y", "StatelessWhile", ["x"], {
    cond: { func: { name: "test" } },
    body: { func: { name: "body" } },
  });
  const serve = await load(writeModel(t, [placeholder("x", "INT64", []), loop], { functions }));
  assert.equal(serve({ x: 2 }).y.item(), 162n);
});

test("a loop of TensorFlow 1 runs", async (t) => {
  const nodes = [
    placeholder("x", "FLOAT", []),
    node("enter", "Enter", ["x"], { frame_name: text("loop") }),
    node("merge", "Merge", ["enter", "next"]),
    Object.assign(floats("limit", [], [100]), { input: ["^merge"] }),
    node("less", "Less", ["merge", "limit"]),
    node("test", "LoopCond", ["less"]),
    node("switch", "Switch", ["merge", "test"]),
    node("square", "Square", ["switch:1"]),
    node("next", "NextIteration", ["square"]),
    node("exit", "Exit", ["switch"]),
    node("y", "Identity", ["exit"]),
  ];
  assert.equal((await load(writeModel(t, nodes)))({ x: 2 }).y.item(), 256);
});

test("a lowered If runs the effects of the branch that it takes, and no others", async (t) => {
  const nodes = [
    placeholder("x", "FLOAT", []),
    placeholder("negates", "BOOL", []),
    node("switch", "Switch", ["x", "negates"]),
    node("negated", "Neg", ["switch:1"]),
    node("check", "CheckNumerics", ["switch"], { message: text("else") }),
    node("merge", "Merge", ["negated", "switch", "^check"]),
    node("y", "Identity", ["merge"]),
  ];
  const serve = await load(writeModel(t, nodes));
  assert.equal(serve({ x: 2, negates: false }).y.item(), 2);
  assert.equal(serve({ x: Number.POSITIVE_INFINITY, negates: true }).y.item(), Number.NEGATIVE_INFINITY);
  assert.throws(() => serve({ x: Number.POSITIVE_INFINITY, negates: false }), /else/);
});

const table = () => node("table", "HashTableV2", [], { key_dtype: type("STRING"), value_dtype: type("INT64") });
const initializer = () => ({
  node: [
    table(),
    strings("keys", ["a", "b"]),
    integers("ids", "INT64", [2], [7, 8]),
    node("fill", "LookupTableImportV2", ["table", "keys", "ids"]),
  ],
});
const lookUp = (source) => [
  source,
  placeholder("words", "STRING", [-1]),
  integers("absent", "INT64", [], [-1]),
  node("found", "LookupTableFindV2", [source.name, "words", "absent"], { Tout: type("INT64") }),
];

test("the initializer fills a table that the graph names", async (t) => {
  const serve = await load(writeModel(t, lookUp(table()), { modelInitializer: initializer() }));
  assert.deepEqual(serve({ words: ["b", "c", "a"] }).found.toArray(), [8n, -1n, 7n]);
});

test("the initializer fills a table that the graph takes as an input", async (t) => {
  const folder = writeModel(t, lookUp(placeholder("unknown", "RESOURCE", [])), {
    modelInitializer: initializer(),
    initializerSignature: { outputs: { "table:0": { name: "table:0", dtype: "DT_RESOURCE", resourceId: 0 } } },
    signature: { inputs: { words: { name: "words:0" }, "unknown:0": { name: "unknown:0", resourceId: 0 } } },
  });
  const { signal } = new AbortController();
  for (const serve of [await load(folder), await load(folder, { inputs: ["words"], signal })]) {
    assert.deepEqual(Object.keys(serve.inputs), ["words"]);
    assert.deepEqual(serve({ words: ["b", "c"] }).found.toArray(), [8n, -1n]);
  }
});
