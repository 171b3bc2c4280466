import assert from "node:assert/strict";
import { test } from "node:test";
import * as tf from "millrace";
import { assertClose, failsWith, int, op } from "../../trace/support.ts";
import { FUNCTIONS, POINT, valuesOf } from "./support.ts";

function graphOf(f, shape = []) {
  const graph = new tf.Graph();
  const x = graph.placeholder("float32", { name: "x", shape });
  const [y] = graph.addNode("Identity", [graph.build(() => f(x))], { name: "y" }).outputs;
  return { graph, x, y, at: (value, fetches) => new tf.Session(graph).run(fetches, { feeds: { x: value } }) };
}

for (const [name, f] of Object.entries(FUNCTIONS)) {
  test(`two orders of the gradient of ${name} are a tape's, in a built graph and in an imported one`, () => {
    const squared = (x) => tf.grad(f)(x).square().sum();
    const expected = [f, tf.grad(f), tf.grad(squared)].map((g) => g(tf.tensor(POINT)));
    const { graph } = graphOf(f, [null, 2]);
    const copy = new tf.Graph();
    copy.importGraphDef(graph.toGraphDef());
    for (const one of [graph, copy]) {
      const session = new tf.Session(one);
      assertClose(session.run("y", { feeds: { x: POINT } }), expected[0]);
      const [first] = one.addGradients(["y"], ["x"]);
      const [second] = one.addGradients([one.build(() => first.square().sum())], ["x"]);
      session.run(["y", first, second], { feeds: { x: POINT } }).forEach((got, at) => {
        assertClose(got, expected[at]);
      });
    }
  });
}

test("the gradient is that of the sum of the ys, each from its own start", () => {
  const { graph, x, y, at } = graphOf((value) => value.square());
  const z = graph.build(() => x.mul(10));
  const gradients = [undefined, [3, null], [null, z]].flatMap((outputGradients) =>
    graph.addGradients([y, z], [x], { outputGradients }),
  );
  assert.deepEqual(valuesOf(at(2, gradients)), [14, 22, 204]);
  assert.deepEqual(valuesOf(at(2, graph.addGradients([y], [y, "Square", x]))), [1, 1, 4]);
  failsWith("INVALID_ARGUMENT", /2 ys but 1/, () => graph.addGradients([y, z], [x], { outputGradients: [1] }));
  failsWith("INVALID_ARGUMENT", /must be float32 \[\]/, () => graph.addGradients([y], [x], { outputGradients: [[1]] }));
});

test("new nodes go under a prefix that no node has", () => {
  const { graph, x, y } = graphOf((value) => value.square());
  const prefixOf = (options) => {
    const { length } = graph.nodes;
    graph.addGradients([y], [x], options);
    return graph.nodes.slice(length).map(({ name }) => name);
  };
  const expectPrefix = (prefix, options) =>
    assert.deepEqual(
      prefixOf(options).filter((name) => !name.startsWith(prefix)),
      [],
    );
  expectPrefix("gradients/");
  expectPrefix("gradients_1/");
  for (const prefix of ["p", "p_1", "p/sub"]) expectPrefix(`${prefix}/`, { prefix });
  assert.ok(graph.nodes.some(({ name }) => name.startsWith("p/sub/")));
  for (const prefix of ["p", "x", "gradients", "p/sub"])
    failsWith("INVALID_ARGUMENT", /in use/, () => prefixOf({ prefix }));
  failsWith("INVALID_ARGUMENT", /"a b"/, () => prefixOf({ prefix: "a b" }));
});

test("an x that the ys do not use is refused, and one with no differentiable path gets null", () => {
  for (const block of [tf.stopGradient, tf.floor, (x) => x.cast("int32").cast("float32")]) {
    const { graph, x, y } = graphOf((value) => block(value.exp()).square());
    assert.deepEqual(graph.addGradients([y], [x]), [null]);
    const stranger = graph.placeholder("float32", { name: "stranger" });
    failsWith("INVALID_ARGUMENT", /do not depend on "stranger:0"/, () => graph.addGradients([y], [x, stranger]));
  }
});

test("an op with no gradient is NOT_FOUND, and the graph stays as it was", () => {
  const { graph, x, y } = graphOf((value) => FUNCTIONS.loop(op("Snapshot", [value])), [2, 2]);
  const before = graph.toGraphDef();
  failsWith("NOT_FOUND", /Snapshot has no gradient/, () => graph.addGradients([y], [x]));
  assert.deepEqual(graph.toGraphDef(), before);
  assert.notEqual(graph.addGradients([y], ["Snapshot"])[0], null);
});

test("registered and custom gradients are followed, and one that was lost in export is NOT_FOUND", (t) => {
  t.after(tf.registerGradient("Snapshot", ([dy]) => [dy.mul(7)]));
  const tripled = tf.customGradient((x) => ({ value: x, gradient: (dy) => dy.mul(3) }));
  const { graph, x, y, at } = graphOf((value) => tripled(op("Snapshot", [value])));
  const copy = new tf.Graph();
  copy.importGraphDef(graph.toGraphDef());
  assert.equal(at(1, graph.addGradients([y], [x])[0]).item(), 21);
  failsWith("NOT_FOUND", /custom gradient/, () => copy.addGradients(["y"], ["x"]));
});

test("a loop that is differentiated still runs once, and variables get gradients", () => {
  const graph = new tf.Graph();
  const [weight, runs] = [graph.variable(2), graph.variable(0)];
  const step = (count, power) => {
    runs.assignAdd(1);
    return [count.add(1), power.mul(weight)];
  };
  const [, cube] = graph.build(() => tf.whileLoop((count) => count.less(3), step, [int(0), tf.tensor(1)]));
  const [gradient] = graph.addGradients([cube], [weight]);
  const session = new tf.Session(graph);
  session.run([], { targets: graph.initializers });
  assert.deepEqual(valuesOf(session.run([cube, gradient, runs])), [8, 12, 3]);
});

test("a constant axis that a gradient was made for can no longer be fed", () => {
  const graph = new tf.Graph();
  const x = graph.constant(POINT);
  const [axis, rows] = [graph.constant(int(0), { name: "axis" }), graph.constant(int([0]), { name: "rows" })];
  const y = graph.build(() => op("Sum", [tf.gather(x, rows), axis.add(0)]).mul([1, 2]));
  const session = new tf.Session(graph);
  assert.deepEqual(session.run(y, { feeds: { axis: 1 } }).toArray(), [-0.5, -1]);
  const [gradient] = graph.addGradients([y], [x]);
  failsWith("INVALID_ARGUMENT", /"axis:0" cannot be fed/, () => session.run(gradient, { feeds: { axis: 1 } }));
  assert.deepEqual(session.run(gradient, { feeds: { rows: [1] } }).toArray(), [
    [0, 0],
    [1, 2],
  ]);
});
