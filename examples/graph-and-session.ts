// Builds a graph that fits a line, exports it, and trains the copy in a session that takes its batches from a queue.

import assert from "node:assert/strict";
import * as tf from "millrace";

const graph = new tf.Graph();
const attrs = { component_types: ["float32"] };
const [queue] = graph.addNode("FIFOQueueV2", [], { attrs: { ...attrs, shapes: [[3]], capacity: 2 } }).outputs;
graph.addNode("QueueEnqueueV2", [queue, graph.placeholder("float32", { name: "batch" })], { name: "enqueue" });
const [x] = graph.addNode("QueueDequeueV2", [queue], { attrs }).outputs;

const slope = graph.variable(0, { name: "slope" });
const loss = graph.build(() => x.mul(slope).sub(x.mul(3)).square().mean());
const [gradient] = graph.addGradients([loss], [slope]);
graph.group(() => slope.assignSub((gradient as tf.Tensor).mul(0.1)), { name: "train" });
graph.addNode("Identity", [slope], { name: "result" });
graph.addNode("NoOp", [], { name: "initialize", controlInputs: graph.initializers });

// TensorFlow can run these bytes too.
const copy = new tf.Graph();
copy.importGraphDef(graph.toGraphDef());

const session = new tf.Session(copy);
session.run([], { targets: ["initialize"] });

async function repeat(options: tf.SessionRunOptions): Promise<void> {
  for (let step = 0; step < 20; step++) await session.runAsync([], options);
}
await Promise.all([repeat({ targets: ["train"] }), repeat({ targets: ["enqueue"], feeds: { batch: [1, 2, 3] } })]);

const fitted = session.run("result").item();
console.log(`slope ${fitted}`);
assert.ok(Math.abs(fitted - 3) < 1e-4);
session.dispose();
