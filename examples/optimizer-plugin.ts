// A graph optimizer that removes the numerical checks from every graph that runs on the CPU.

import assert from "node:assert/strict";
import * as tf from "millrace";
import { decodeGraphDef, encodeGraphDef, type GraphOptimizer, loadPlugin } from "millrace/plugin";

const checkRemover: GraphOptimizer = {
  deviceType: "CPU",
  optimize(bytes, item) {
    const graphDef = decodeGraphDef(bytes);
    for (const node of graphDef.node.filter(({ op }) => op === "CheckNumerics")) {
      console.log(`removing ${node.name}, of shape [${item.outputTypes(node.name)[0].shape}]`);
      // It may be among the nodes to preserve, so it keeps its name.
      node.op = "Identity";
      node.attr = { T: node.attr.T };
    }
    return encodeGraphDef(graphDef);
  },
};

const logarithm = tf.function((x: tf.Tensor) => tf.executeOp("CheckNumerics", [x.log()], { message: "log" })[0]);
const x = tf.tensor([1, 0]);
assert.throws(() => logarithm(x), { code: "INVALID_ARGUMENT" });

await loadPlugin({ name: "check-remover", version: "0.0.1", initGraph: () => checkRemover });
assert.deepEqual(logarithm(x).toArray(), [0, Number.NEGATIVE_INFINITY]);
