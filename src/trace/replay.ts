// Calls a graph's ops again, on the current interpreter. Under a tracer this inlines the graph, with shapes inferred anew.

import { currentInterpreter } from "../core/dispatch.ts";
import type { Edge, OpGraph, OpNode } from "../core/graph.ts";
import type { Tensor } from "../core/tensor.ts";

/** Gives the outputs of a node from its inputs. */
export type NodeRunner = (node: OpNode, inputs: readonly Tensor[]) => readonly Tensor[];

export const executeNode: NodeRunner = (node, inputs) =>
  currentInterpreter().execute(node.op, inputs, node.attrs, node.name);

/** Returns a look-up of the tensor that stands for each edge. `outside` gives those that the nodes do not make. */
export function replayNodes(
  nodes: readonly OpNode[],
  outside: (edge: Edge) => Tensor,
  run = executeNode,
): (edge: Edge) => Tensor {
  const made = new Map<OpNode | undefined, readonly Tensor[]>();
  const tensorOf = (edge: Edge): Tensor => made.get(edge.node)?.[edge.index] ?? outside(edge);
  for (const node of nodes) made.set(node, run(node, node.inputs.map(tensorOf)));
  return tensorOf;
}

export function replay(graph: OpGraph, inputs: readonly Tensor[], run = executeNode): Tensor[] {
  return graph.results.map(replayNodes(graph.nodes, (parameter) => inputs[parameter.index], run));
}
