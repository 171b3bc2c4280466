// Graphs that TensorFlow's exporters do not write, as text.

import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { writeFile } from "../../src/io/index.ts";

const node = (name, op, inputs = [], attrs = {}, field = "node") => {
  const entries = Object.entries(attrs).map(([key, value]) => `attr { key: "${key}" value { ${value} } }`);
  return `${field} { name: "${name}" op: "${op}" input: ${JSON.stringify(inputs)} ${entries.join(" ")} }\n`;
};
const X = node("x", "Placeholder", [], { dtype: "type: DT_FLOAT" });
const constant = (name, dtype, tensor) =>
  node(name, "Const", [], { dtype: `type: ${dtype}`, value: `tensor { dtype: ${dtype} ${tensor} }` });

/** A function from "a" to the node "last". */
const functionOf = (name, ...nodes) => `function {
  signature { name: "${name}" input_arg { name: "a" type: DT_FLOAT } output_arg { name: "b" type: DT_FLOAT } }
  ${nodes.map(([own, op, inputs, attrs]) => node(own, op, inputs, attrs, "node_def")).join("")}
  ret { key: "b" value: "last:${nodes.at(-1)[4] ?? "b"}:0" } }`;

async function run(text, inputs = { x: 3 }) {
  await writeFile("ram://graph.pbtxt", text);
  const model = await tf.loadFrozenGraph("ram://graph.pbtxt", { inputs: Object.keys(inputs), outputs: ["y"] });
  return model.signatures.serving_default(inputs).y.toArray();
}

test("a chain of nodes may be far longer than the stack is deep, and in any order", async () => {
  const length = 20_000;
  const chain = Array.from({ length }, (_, at) => node(`n${at}`, "Identity", [at ? `n${at - 1}` : "x"]));
  assert.equal(await run(node("y", "Neg", [`n${length - 1}`]) + chain.reverse().join("") + X), -3);
});

test("a function may be called as an op, with attributes", async () => {
  const leaky = functionOf("Leaky", ["last", "LeakyRelu", ["a"], { alpha: 'placeholder: "slope"' }, "activations"]);
  assert.equal(await run(`${X}${node("y", "Leaky", ["x"], { slope: "f: 0.5" })} library { ${leaky} }`, { x: -4 }), -2);
});

test("control edges order updates, whatever the order of the file", async () => {
  const graph = [
    node("y", "AddV2", ["v", "x", "^add"]),
    node("add", "AssignAdd", ["v", "x", "^set"]),
    node("set", "Assign", ["v", "x"]),
    node("v", "VariableV2", [], { dtype: "type: DT_FLOAT", shape: "shape {}" }),
  ];
  assert.equal(await run(graph.join("") + X), 9);
});

test("a short list of values repeats its last, and halves are bit patterns", async () => {
  const shape = "tensor_shape { dim { size: 3 } }";
  for (const [dtype, values, expected] of [
    ["DT_FLOAT", "float_val: [1, 2]", [1, 2, 2]],
    ["DT_INT64", "", [0n, 0n, 0n]],
    ["DT_HALF", "half_val: 15360", [1, 1, 1]],
    ["DT_BOOL", "bool_val: [false, true]", [false, true, true]],
    ["DT_STRING", 'tensor_content: "\\001\\000\\002abc"', ["a", "", "bc"]],
  ]) {
    assert.deepEqual(await run(constant("y", dtype, `${shape} ${values}`), {}), expected);
  }
});

test("text may hold comments, and fields that Millrace has no use for", async () => {
  const unknown = 'debug_info { files: "a } b" "c"; nested < list: [1, 2] > } # node {\n version: 3,';
  assert.equal(await run(X + unknown + node("y", "Neg", ["x"], { from_the_future: "b: true" })), -3);
});

const twice = (level) =>
  functionOf(`f${level}`, ["first", `f${level + 1}`, ["a"]], ["last", `f${level + 1}`, ["first:b:0"]]);
const doubling = Array.from({ length: 40 }, (_, level) => twice(level)).join("");

for (const [what, text, code, message] of [
  ["a cycle", node("y", "Neg", ["z"]) + node("z", "Neg", ["y"]), "INVALID_ARGUMENT", /cycle through "[yz]"/],
  ["a missing node", node("y", "Neg", ["z"]), "INVALID_ARGUMENT", /no node named "z"/],
  ["a missing output", node("z", "Neg", ["x"]) + node("y", "Neg", ["z:1"]), "INVALID_ARGUMENT", /no tensor "z:1"/],
  ["a repeated name", X + node("y", "Neg", ["x"]), "INVALID_ARGUMENT", /two nodes named "x"/],
  ["an unfed placeholder", node("y", "Placeholder"), "INVALID_ARGUMENT", /node "y".*nothing feeds it/],
  ["a wrong number of inputs", node("y", "AddV2", ["x"]), "INVALID_ARGUMENT", /node "y": AddV2/],
  ["a Merge of no branches", node("y", "Merge", ["x", "x"]), "UNIMPLEMENTED", /Merge \(node "y"\)/],
  ["a result from inside a branch", node("y", "Switch", ["x", "x"]), "UNIMPLEMENTED", /outside the branch/],
  [
    "a constant of the wrong size",
    constant("y", "DT_FLOAT", 'tensor_content: "abc"'),
    "INVALID_ARGUMENT",
    /3 bytes of tensor_content/,
  ],
  [
    "recursion",
    `${node("y", "f", ["x"])} library { ${functionOf("f", ["last", "f", ["a"]])} }`,
    "INVALID_ARGUMENT",
    /function f calls itself/,
  ],
  [
    "calls that double without end",
    `${node("y", "f0", ["x"])} library { ${doubling} ${functionOf("f40", ["last", "Identity", ["a"], {}, "output"])} }`,
    "RESOURCE_EXHAUSTED",
    /once its calls are inlined/,
  ],
]) {
  test(`a graph with ${what} is refused`, () => assert.rejects(run(X + text), { code, message }));
}
