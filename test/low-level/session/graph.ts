import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import * as tf from "millrace";
import { failsWith, int } from "../../trace/support.ts";
import { valuesOf } from "./support.ts";

const IA = "INVALID_ARGUMENT";
const namesIn = (graph) => graph.nodes.map((node) => node.name);

test("adding a node infers its outputs, and the node can be looked up", () => {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [null, 3] });
  const w = graph.constant(tf.ones([4, 3]), { name: "w" });
  const first = graph.addNode("NoOp");
  const options = { name: "product", attrs: { transpose_b: true }, device: "/cpu:1", controlInputs: [first, "w"] };
  const node = graph.addNode("MatMul", [x, w], options);

  assert.deepEqual([node.outputs[0].dtype, node.outputs[0].shape], ["float32", [null, 4]]);
  assert.deepEqual([node.op, node.device], ["MatMul", "/device:CPU:1"]);
  assert.deepEqual(
    [node.inputs, node.controlInputs],
    [
      ["x:0", "w:0"],
      ["NoOp", "w"],
    ],
  );
  assert.deepEqual(
    ["transpose_a", "transpose_b", "T"].map((name) => node.attr(name)),
    [false, true, "float32"],
  );
  assert.deepEqual(graph.node("x").attr("shape"), [null, 3]);
  failsWith(IA, /no attribute constructor/, () => node.attr("constructor"));
  assert.equal(graph.node("product"), node);
  assert.equal(graph.node("absent"), undefined);
  assert.equal(graph.tensor("product:0"), node.outputs[0]);
  assert.equal(graph.nameOf(x), "x:0");
  assert.deepEqual(namesIn(graph), ["x", "w", "NoOp", "product"]);
  assert.equal(inspect(node), 'MatMul (node "product")');
  assert.deepEqual([tf.Graph.name, inspect(graph)], ["Graph", "Graph of 4 nodes"]);
});

test("inference follows constants and partial shapes, but not a placeholder's default", () => {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { shape: [null, 2, 3] });
  const [same, flat] = graph.build(() => [
    tf.zeros(tf.shape(x)),
    x.reshape(graph.constant(int([-1, 3])).mul(int([1, 2]))),
  ]);
  assert.deepEqual(
    [same.shape, flat.shape],
    [
      [null, 2, 3],
      [null, 6],
    ],
  );
  const sizes = graph.addNode("PlaceholderWithDefault", [int([2, 2])], { attrs: { shape: [2] } }).outputs[0];
  assert.deepEqual(graph.build(() => tf.zeros(sizes)).shape, [null, null]);
  assert.equal(graph.placeholder("int32").rank, null);
});

test("a node that is refused leaves nothing behind", () => {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [2, 3] });
  const foreign = new tf.Graph().placeholder("float32");
  const refusals = [
    [/already has a node "x"/, () => graph.addNode("Neg", [1], { name: "x" })],
    [/no op named "Absent"/, () => graph.addNode("Absent")],
    [/int32/, () => graph.addNode("AddV2", [x, int(1)])],
    [/\[2, 3\]/, () => graph.addNode("MatMul", [x, x])],
    [/"a b"/, () => graph.addNode("Neg", [x], { name: "a b" })],
    [/unknown attribute "axis"/, () => graph.addNode("Neg", [x], { attrs: { axis: 1 } })],
    [/dtype is required/, () => graph.addNode("Placeholder")],
    [/not an output of a node of this graph/, () => graph.addNode("Neg", [foreign])],
    [/no node named "y"/, () => graph.addNode("NoOp", [], { controlInputs: ["y"] })],
    [/not a device name/, () => graph.addNode("NoOp", [], { device: "CPU:1" })],
    [/graph.variable/, () => graph.build(() => x.neg().mul(tf.variable(1)))],
    [/must be synchronous/, () => graph.build(async () => x.neg())],
    [/unknown option/, () => graph.placeholder("float32", { dims: [] })],
    [/has 1 outputs/, () => graph.tensor("x:1")],
    [/has no value/, () => x.toArray()],
  ];
  for (const [message, refused] of refusals) failsWith(IA, message, refused);
  assert.deepEqual(namesIn(graph), ["x"]);
});

test("ops in a callback become nodes, with its prefix, device and control inputs", () => {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x" });
  const y = graph.build(
    () => graph.build(() => tf.withDevice("/device:CPU:1", () => x.add(1).add(2)), { prefix: "inner" }),
    { prefix: "outer", device: "/job:localhost", controlInputs: [graph.addNode("NoOp")] },
  );
  const node = graph.node("outer/inner/AddV2_1");
  assert.equal(node.outputs[0], y);
  assert.deepEqual([node.device, node.controlInputs], ["/job:localhost/device:CPU:1", ["NoOp"]]);
  assert.deepEqual(new tf.Session(graph).run(y, { feeds: { x: [1, 2] } }).toArray(), [4, 5]);
});

test("tapes, scopes and traced functions work inside a callback", () => {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [] });
  const cube = tf.function((value) => value.square().mul(value));
  const results = tf.scope(() => graph.build(() => [tf.grad(cube)(x), tf.add(1, 2), tf.shape(x)]));
  assert.deepEqual(valuesOf(new tf.Session(graph).run(results, { feeds: { x: 2 } })), [12, 3, []]);
});

test("a node may take a function", () => {
  const f = tf
    .function((value) => value.square(), { inputSignature: [{ dtype: "float32", shape: [] }] })
    .toGraphFunction();
  const graph = new tf.Graph();
  const node = graph.addNode("PartitionedCall", [3], { attrs: { f, Tout: ["float32"] } });
  assert.match(node.attr("f"), /^__inference_/);
  assert.equal(new tf.Session(graph).run(node.outputs[0]).item(), 9);
});

test("ops on state keep the order of one callback, and a group runs them all", () => {
  const graph = new tf.Graph();
  const [a, b] = [graph.variable(1), graph.variable(10)];
  const step = graph.group(() => {
    a.assign(a.mul(2));
    b.assignAdd(a);
  });
  const [before, after] = graph.build(() => [a.read(), a.assignAdd(100).read()]);
  const session = new tf.Session(graph);
  session.run([], { targets: graph.initializers });
  session.run([], { targets: [step] });
  assert.deepEqual(valuesOf(session.run([before, b])), [2, 12]);
  assert.deepEqual(valuesOf(session.run([before, after])), [2, 102]);
});
