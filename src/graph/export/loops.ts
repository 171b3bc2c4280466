// TensorFlow's gradient of a While takes its first two variables for a count of iterations and their limit. A loop
// without them would run there, but give wrong gradients. So each loop gains the two when it is saved.

import { toIntegers } from "../../core/convert.ts";
import { currentContext } from "../../core/dispatch.ts";
import type { Graph } from "../../core/graph.ts";
import type { Tensor } from "../../core/tensor.ts";
import { executeNode, type NodeRunner, replay } from "../replay.ts";
import { GraphTracer } from "../tracer.ts";

const NO_LIMIT = -1;

export const isLoop = ({ name }: { readonly name: string }): boolean => name === "While" || name === "StatelessWhile";

/** A copy of `graph` that takes the two first. `leading` gives the results to put before its own. */
function takingCount(graph: Graph, leading: (count: Tensor, limit: Tensor) => Tensor[]): Graph {
  const tracer = new GraphTracer(graph.name);
  const [count, limit] = ["count", "limit"].map((name) => tracer.parameter({ dtype: "int32", shape: [] }, name));
  const own = graph.parameters.map(({ type, name }) => tracer.parameter(type, name));
  return tracer.trace(() => [...leading(count, limit), ...replay(graph, own, countingLoops)]).graph;
}

function withCountedLoops(graph: Graph): Graph {
  const tracer = new GraphTracer(graph.name);
  const inputs = graph.parameters.map(({ type, name }) => tracer.parameter(type, name));
  return tracer.trace(() => replay(graph, inputs, countingLoops)).graph;
}

/** Replays a node so that every loop within it, at any depth, has the two variables. */
export const countingLoops: NodeRunner = (node, inputs) => {
  const { op, name } = node;
  const attrs = { ...node.attrs };
  if (!isLoop(op)) {
    for (const [key, { kind, isList }] of Object.entries(op.attrs)) {
      if (kind !== "func") continue;
      attrs[key] = isList ? (attrs[key] as Graph[]).map(withCountedLoops) : withCountedLoops(attrs[key] as Graph);
    }
    return executeNode({ ...node, attrs }, inputs);
  }
  const cond = takingCount(attrs.cond as Graph, () => []);
  const body = takingCount(attrs.body as Graph, (count, limit) => [count.add(1), limit]);
  const output_shapes = body.parameters.map(({ type }) => type.shape);
  const widened = { ...attrs, cond, body, output_shapes, T: undefined };
  return currentContext()
    .execute(op, [toIntegers(0), toIntegers(NO_LIMIT), ...inputs], widened, name)
    .slice(2);
};
