import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { decodeGraphDef, encodeGraphDef, loadPlugin } from "millrace/plugin";
import { FUNCTIONS, POINT, rejectsWith } from "../low-level/session/support.ts";
import { assertClose, failsWith, int, op } from "../trace/support.ts";
import { install, pluginOf } from "./support.ts";

const plugIn = (t, optimizer) =>
  install(t, { initGraph: () => ({ deviceType: "CPU", optimize: (bytes) => bytes, ...optimizer }) });

const editing = (edit) => (bytes, item) => {
  const graphDef = decodeGraphDef(bytes);
  return encodeGraphDef({ ...graphDef, node: graphDef.node.flatMap((node) => edit(node, item)) });
};
const replacing = (from, to) => editing((node) => (node.op === from ? { ...node, op: to } : node));

test("traced functions, sessions and loaded models are optimised, once each, and single ops are not", async (t) => {
  const f = tf.function((x) => x.neg(), { inputSignature: [{ dtype: "float32", name: "x" }] });
  await tf.saveSavedModel("ram://negate", { signatures: { f } });
  const { signatures } = await tf.loadSavedModel("ram://negate");
  const graph = new tf.Graph();
  const y = graph.build(() => graph.placeholder("float32", { name: "x" }).neg());
  const session = new tf.Session(graph);
  assert.equal(f(3).item(), -3);

  const optimize = t.mock.fn(replacing("Neg", "Square"));
  await plugIn(t, { optimize });
  const feeds = { x: 3 };
  const results = [f(3), await f.callAsync(3), session.run(y, { feeds }), await session.runAsync(y, { feeds })];
  results.push(signatures.f(feeds).output_0, (await signatures.f.callAsync(feeds)).output_0, tf.negative(3));
  assert.deepEqual(
    results.map((result) => result.item()),
    [9, 9, 9, 9, 9, 9, -3],
  );
  assert.equal(optimize.mock.callCount(), 3);
});

test("a graph that comes back unchanged gives the same values, gradients and effects", async (t) => {
  const tripled = tf.customGradient((x) => ({ value: x.sum(), gradient: (dy) => dy.mul(tf.fill([2, 2], 3)) }));
  const answers = () =>
    [...Object.values(FUNCTIONS), tripled].flatMap((f) =>
      [tf.function(f), tf.grad(tf.function(f))].map((g) => g(tf.tensor(POINT))),
    );
  const expected = answers();
  await plugIn(t, { optimize: editing((node) => node) });
  for (const [at, answer] of answers().entries()) assertClose(answer, expected[at]);
  const count = tf.variable(1);
  const [before] = tf.function(() => [count.read(), count.assignAdd(1).assign(count.mul(5))])();
  assert.deepEqual([before.item(), count.item()], [1, 10]);
});

test("an optimizer can ask for nodes to preserve, inferred types and op definitions", async (t) => {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [null, 3] });
  const [y] = graph.addNode("MatMul", [x, tf.ones([3, 2])], { name: "y" }).outputs;
  const chosen = graph.build(() =>
    tf.cond(
      x.sum().less(0),
      () => x,
      () => x.neg(),
    ),
  );
  const check = graph.addNode("Assert", [graph.build(() => chosen.sum().less(0)), "positive"], { name: "check" });
  graph.addNode("Neg", [x], { name: "unused" });
  const events = [];
  await plugIn(t, {
    create: () => events.push("create") && "state",
    destroy: (state) => events.push(`destroy ${state}`),
    optimize(bytes, item, state) {
      events.push(`optimize ${state}`);
      const { node, library } = decodeGraphDef(bytes);
      assert.ok(!node.some(({ name }) => name === "unused"));
      assert.deepEqual([item.fetchNodes, item.nodesToPreserve], [["y"], ["x", "y", "check"]]);
      assert.deepEqual(
        item.inputTypes("y").map(({ shape }) => shape),
        [
          [null, 3],
          [3, 2],
        ],
      );
      assert.deepEqual(item.outputTypes("y"), [{ dtype: "float32", shape: [null, 2] }]);
      assert.deepEqual(item.lookUpOp("MatMul"), tf.getOpDefinition("MatMul"));
      assert.deepEqual(item.lookUpOp(library.function[0].signature.name).outputs, [
        { name: "result", dtype: "float32" },
      ]);
      for (const ask of [item.lookUpOp, item.outputTypes]) failsWith("NOT_FOUND", /"absent"/, () => ask("absent"));
      assert.equal(
        tf
          .function((value) => value.neg())(tf.tensor(1))
          .item(),
        -1,
      );
      return bytes;
    },
  });
  assert.deepEqual(new tf.Session(graph).run(y, { feeds: { x: [[1, 2, 3]] }, targets: [check] }).toArray(), [[6, 6]]);
  assert.deepEqual(events, ["create", "optimize state", "destroy state"]);
});

test("there is one optimizer for a type of device, and it sees no other's graphs", async (t) => {
  const optimizer = { deviceType: "OTHER", optimize: assert.fail, passes: { remapping: "off" } };
  await plugIn(t, optimizer);
  await assert.rejects(loadPlugin(pluginOf({ initGraph: () => optimizer })), rejectsWith("ALREADY_EXISTS", /OTHER/));
  const [f, x] = [tf.function((value) => value.exp().neg()), tf.ones([500])];
  assert.equal(tf.profile(() => f(x)).entries.length, 1);
});

test("each switch turns its pass off, and changes no answer", async (t) => {
  const weights = tf.range(0, 400).cast("float32").div(400).reshape([20, 20]);
  const x = tf.ones([20, 20]);
  const sine = (count, value) => [count.add(1), value.sin()];
  const cases = {
    constantFolding: [(input) => tf.matMul(weights, weights).add(input), ({ nodes }) => /MatMul/.test(nodes)],
    remapping: [
      (input) => tf.matMul(input, weights).exp().neg(),
      ({ nodes }) => /Exp/.test(nodes) && nodes.length === 1,
    ],
    loopOptimization: [
      (input) => tf.whileLoop((count) => count.less(8), sine, [int(0), input])[1],
      ({ nodes, calls }) => /Sin/.test(nodes) && calls === 8,
    ],
  };
  for (const [pass, [body, showsItOff]] of Object.entries(cases)) {
    for (const position of ["default", "on", "off"]) {
      const { uninstall } = await plugIn(t, { passes: { [pass]: position } });
      const f = tf.function(body);
      assert.equal(tf.profile(() => f(x)).entries.some(showsItOff), position === "off", `${pass} ${position}`);
      assertClose(f(x), body(x));
      await uninstall();
    }
  }
});

test("an optimizer that fails is named and switched off", async (t) => {
  const toFloat64 = (node) =>
    node.op === "Cast" ? { ...node, attr: { DstT: { value: { case: "type", value: 2 } } } } : node;
  const faults = [
    ["UNKNOWN", /oops/, () => assert.fail("oops")],
    ["INVALID_ARGUMENT", /expected a serialized GraphDef/, () => {}],
    ["INVALID_ARGUMENT", /promise/, async () => assert.fail("late")],
    ["INVALID_ARGUMENT", /not a valid GraphDef/, (bytes) => bytes.slice(0, 9)],
    ["INVALID_ARGUMENT", /removed node "Cast"/, editing((node) => (node.op === "Cast" ? [] : node))],
    ["INVALID_ARGUMENT", /from int32 \[\] to float64 \[\]/, editing(toFloat64)],
    ["UNIMPLEMENTED", /Absent/, replacing("Neg", "Absent")],
  ];
  const f = tf.function((x) => x.neg().cast("int32"));
  for (const [code, message, optimize] of faults) {
    await plugIn(t, { optimize });
    failsWith(code, new RegExp(`optimizer of plugin "acme".*${message.source}`), () => f(tf.tensor(2)));
    assert.equal(f(tf.tensor(2)).item(), -2);
  }
});

test("a function that opens a resource by name is left as it is", async (t) => {
  await plugIn(t, { optimize: assert.fail });
  const attrs = { component_types: ["float32"], shared_name: "q" };
  assert.equal(
    tf
      .function(() => op("QueueSizeV2", [op("FIFOQueueV2", [], attrs)]))()
      .item(),
    0,
  );
});
