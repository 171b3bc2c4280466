import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { decodeGraphDef, encodeGraphDef } from "millrace/plugin";
import { failsWith, int } from "../../trace/support.ts";
import { valuesOf } from "./support.ts";

const IA = "INVALID_ARGUMENT";
const FLOAT = { value: { case: "type", value: 1 } };
const SCALAR = { value: { case: "shape", value: {} } };

const nodeDef = (name, op, input = [], attr = {}) => ({ name, op, input, attr });
const bytesOf = (node, producer = 100) => encodeGraphDef({ node, versions: { producer } });

/** y is x if that is negative, and otherwise x times the factor. */
function scaler(factor) {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [] });
  const first = graph.addNode("NoOp", [], { name: "first" });
  const y = graph.build(() =>
    tf.cond(
      x.less(0),
      () => x,
      () => x.mul(factor),
    ),
  );
  graph.addNode("Identity", [y], { name: "y", controlInputs: [first], device: "/device:CPU:0" });
  return graph.toGraphDef();
}

test("a GraphDef comes back as it went, and does not share the caller's bytes", () => {
  const bytes = scaler(3);
  const graph = new tf.Graph();
  const added = graph.importGraphDef(bytes);
  assert.deepEqual(added, graph.nodes);
  assert.deepEqual(graph.toGraphDef(), bytes);
  bytes.fill(0);
  assert.deepEqual([graph.tensor("y").shape, graph.node("y").device], [[], "/device:CPU:0"]);
  assert.equal(new tf.Session(graph).run("y", { feeds: { x: 2 } }).item(), 6);
});

test("prefixes and input maps join graphs, whose functions of one name stay apart", () => {
  const graph = new tf.Graph();
  const ready = graph.addNode("NoOp", [], { name: "ready" });
  graph.importGraphDef(scaler(2), { prefix: "a" });
  graph.importGraphDef(scaler(3), { prefix: "b", inputMap: { "x:0": graph.tensor("a/y"), "^first": ready } });
  graph.importGraphDef(scaler(5), { prefix: "c", inputMap: { x: tf.tensor(7) } });
  assert.deepEqual(graph.node("b/y").controlInputs, ["ready"]);
  assert.deepEqual(valuesOf(new tf.Session(graph).run(["a/y", "b/y", "c/y"], { feeds: { "a/x": 1 } })), [2, 6, 35]);
});

test("an import that is refused adds nothing", () => {
  const graph = new tf.Graph();
  graph.placeholder("int32", { name: "y" });
  const before = graph.toGraphDef();
  const x = nodeDef("x", "Placeholder", [], { dtype: FLOAT, shape: SCALAR });
  const refusals = [
    [/already has a node "y"/, scaler(2)],
    [/not a valid GraphDef/, scaler(2).slice(0, 21)],
    [/expected a serialized GraphDef/, "text"],
    [/no node "z"/, scaler(2), { prefix: "p", inputMap: { z: "y" } }],
    [/int32/, scaler(2), { prefix: "p", inputMap: { x: "y" } }],
    [/gives int32 for "x:0"/, bytesOf([x]), { inputMap: { x: "y" } }],
    [/"a b"/, bytesOf([nodeDef("a b", "NoOp")])],
    [/no node "y"/, bytesOf([nodeDef("a", "Neg", ["y"])])],
    [/cycle/, bytesOf([nodeDef("a", "NoOp", ["^b"]), nodeDef("b", "NoOp", ["^a"])])],
    [/no tensor "x:1"/, bytesOf([x, nodeDef("a", "Neg", ["x:1"])])],
    [/node "a".*rank/, bytesOf([x, nodeDef("a", "MatMul", ["x", "x"])])],
  ];
  for (const [message, bytes, options] of refusals) failsWith(IA, message, () => graph.importGraphDef(bytes, options));
  assert.deepEqual(graph.toGraphDef(), before);
});

test("an unsupported node fails only the runs that need it, and its output can be fed", () => {
  const graph = new tf.Graph();
  const nodes = [nodeDef("negated", "Neg", ["read:1"], { T: FLOAT }), nodeDef("read", "ReadFromNowhere")];
  graph.importGraphDef(bytesOf(nodes));
  const session = new tf.Session(graph);
  assert.deepEqual([graph.tensor("negated").dtype, graph.tensor("negated").rank], ["float32", null]);
  failsWith("UNIMPLEMENTED", /ReadFromNowhere/, () => session.run("negated"));
  assert.deepEqual(session.run("negated", { feeds: { "read:1": [1, 2] } }).toArray(), [-1, -2]);
  assert.equal(decodeGraphDef(graph.toGraphDef()).node[1].op, "ReadFromNowhere");
});

test("an old GraphDef's placeholder with an empty shape takes any", () => {
  const graph = new tf.Graph();
  const x = nodeDef("x", "Placeholder", [], { dtype: FLOAT, shape: SCALAR });
  graph.importGraphDef(bytesOf([x], 21), { prefix: "old" });
  graph.importGraphDef(bytesOf([x], 22), { prefix: "new" });
  assert.deepEqual([graph.tensor("old/x").rank, graph.tensor("new/x").rank], [null, 0]);
});

test("the gradient of a list whose elements differ in shape survives export", () => {
  const f = (x) => {
    const array = new tf.TensorArray("float32", { size: 1 }).write(int(0), x.mul([1, 1, 1]));
    return array
      .read(int(0))
      .sum()
      .add(
        array
          .write(int(0), x.mul([1, 1]))
          .read(int(0))
          .square()
          .sum(),
      );
  };
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [] });
  const gradient = graph.nameOf(graph.addGradients([graph.build(() => f(x))], [x])[0]);
  const copy = new tf.Graph();
  copy.importGraphDef(graph.toGraphDef());
  assert.equal(new tf.Session(copy).run(gradient, { feeds: { x: 2 } }).item(), 11);
});
