import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { GraphImporter } from "../../../src/graphdef/import/importer.ts";
import { failsWith, int } from "../../trace/support.ts";
import { rejectsWith, valuesOf } from "./support.ts";

const IA = "INVALID_ARGUMENT";

function example() {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [null] });
  const other = graph.placeholder("float32", { name: "other" });
  const [doubled, sum] = graph.build(() => {
    const twice = x.mul(2);
    return [twice, twice.sum(), other.neg()];
  });
  return { graph, x, doubled, sum, session: new tf.Session(graph) };
}

test("fetches keep their structure, and feeds are given by name or by tensor", async () => {
  const { x, doubled, sum, session } = example();
  for (const feeds of [
    { x: [1, 2] },
    { "x:0": tf.tensor([1, 2]) },
    [[x, [1, 2]]],
    new Map([[x, Float32Array.of(1, 2)]]),
  ]) {
    assert.equal(session.run(sum, { feeds }).item(), 6);
    const { list, named } = await session.runAsync({ list: [doubled, sum], named: "Sum:0" }, { feeds });
    assert.deepEqual(valuesOf([...list, named]), [[2, 4], 6, 6]);
  }
});

test("a run executes only what its fetches and targets need", () => {
  const { graph, doubled, sum, session } = example();
  const count = graph.variable(0);
  const increment = graph.addNode("AssignAddVariableOp", [count, 1]);
  const failure = graph.addNode("Assert", [false, "never"]);
  const [after] = graph.addNode("Identity", [5], { controlInputs: [increment] }).outputs;
  session.run([], { targets: graph.initializers });
  assert.equal(session.run(sum, { feeds: [[doubled, [1, 1, 1]]] }).item(), 3);
  assert.equal(session.run(count).item(), 0);
  session.run([], { targets: [increment, increment.name] });
  assert.deepEqual([session.run(after).item(), session.run(count).item()], [5, 2]);
  failsWith(IA, /never/, () => session.run(after, { targets: [failure] }));
  assert.equal(session.run(count).item(), 2);
});

test("a node that is added later is seen, and a request is traced once", (t) => {
  const { graph, x, sum, session } = example();
  const imports = t.mock.method(GraphImporter.prototype, "run");
  assert.equal(session.run(sum, { feeds: { x: [1] } }).item(), 2);
  const later = graph.build(() => sum.add(1));
  assert.equal(session.run(later, { feeds: { x: [1] } }).item(), 3);
  assert.equal(session.run("Sum", { feeds: [[x, [1, 2, 3]]] }).item(), 12);
  assert.equal(imports.mock.callCount(), 2);
  const { entries } = tf.profile(() => session.run(later, { feeds: { x: new Float32Array(100) } }));
  assert.equal(entries.length, 1, "the ops are fused");
});

test("a bad request is INVALID_ARGUMENT", async () => {
  const { graph, x, sum, session } = example();
  const refusals = [
    [/node "x".*nothing feeds it/, sum, {}],
    [/expected float32 \[\?\], but got int32/, sum, { feeds: { x: int([1]) } }],
    [/expected float32 \[\?\], but got float32 \[\]/, sum, { feeds: { x: 1 } }],
    [/"x:0" is fed twice/, sum, { feeds: { x: [1], "x:0": [1] } }],
    [/"x:0" is both fed and fetched/, [x], { feeds: { x: [1] } }],
    [/nothing to do/, [], { feeds: { x: [1] } }],
    [/no node named "y"/, "y", {}],
    [/no tensor "x:1"/, "x:1", {}],
    [/make it a target/, graph.node("x"), {}],
    [/not an output/, tf.tensor(1), {}],
    [/feeds must be/, sum, { feeds: [x, [1]] }],
    [/targets must be an array/, sum, { targets: "x" }],
    [/unknown option/, sum, { fetches: [] }],
  ];
  for (const [message, fetches, options] of refusals) {
    failsWith(IA, message, () => session.run(fetches, options));
    await assert.rejects(session.runAsync(fetches, options), rejectsWith(IA, message));
  }
  await assert.rejects(session.runAsync(sum, { timeoutMs: -1 }), rejectsWith(IA, /timeoutMs/));
  failsWith(IA, /expected a Graph/, () => new tf.Session({}));
});

test("a disposed session is CANCELLED, and its results stay valid", async () => {
  const { graph, session } = example();
  const variable = graph.variable([1, 2]);
  session.run([], { targets: graph.initializers });
  const value = session.run(variable);
  session.dispose();
  session.dispose();
  failsWith("CANCELLED", /disposed/, () => session.run(variable));
  await assert.rejects(session.runAsync(variable), rejectsWith("CANCELLED", /disposed/));
  assert.deepEqual(value.toArray(), [1, 2]);
});

test("a timeout stops a loop that would never end", async () => {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape: [] });
  const [never] = graph.build(() =>
    tf.whileLoop(
      (value) => value.less(2),
      (value) => [value.sin()],
      [x],
    ),
  );
  const run = new tf.Session(graph).runAsync(never, { feeds: { x: 1 }, timeoutMs: 20 });
  await assert.rejects(run, { code: "DEADLINE_EXCEEDED" });
});

test("a run goes to the device that its nodes name, which must exist", () => {
  const graph = new tf.Graph();
  const [near, far] = ["/device:CPU:1", "/device:GPU:7"].map((device) => graph.build(() => tf.add(1, 2), { device }));
  assert.match(new tf.Session(graph).run(near).device, /CPU:1$/);
  failsWith(IA, /node "AddV2_1.*no device \/device:GPU:7/, () => new tf.Session(graph).run(far));
  const context = new tf.Context({ softPlacement: true });
  assert.equal(
    context.run(() => new tf.Session(graph).run(far).item()),
    3,
  );
  context.dispose();
});
