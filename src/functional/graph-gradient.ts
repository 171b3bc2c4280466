// The gradient of a whole graph, as another graph.
//
// The forward graph also returns what cannot or should not be computed again: the results of stateful and costly ops.
// The backward graph takes the forward inputs and results, and computes the cheap rest again, fused into its own work.
// It is an ordinary graph of those tensors, so it can be differentiated in turn.

import { backprop } from "../autodiff/backprop.ts";
import { Recorder } from "../autodiff/recorder.ts";
import { getOrCreate } from "../core/arrays.ts";
import { currentContext } from "../core/dispatch.ts";
import { failedPrecondition } from "../core/errors.ts";
import type { Edge, Graph } from "../core/graph.ts";
import type { Tensor } from "../core/tensor.ts";
import { executeNode, type NodeRunner, replay } from "../graph/replay.ts";
import { GraphTracer } from "../graph/tracer.ts";

const keepingGraphs = new WeakMap<Graph, Graph>();

/** The same graph, with what its gradient needs as further results. */
export function keepingGraph(graph: Graph): Graph {
  return getOrCreate(keepingGraphs, graph, () => {
    const tracer = new GraphTracer(`${graph.name}_forward`);
    const inputs = graph.parameters.map(({ type, name, stable }) => tracer.parameter(type, name, stable));
    const kept: Tensor[] = [];
    const runAndKeep: NodeRunner = (node, operands) => {
      const { op, attrs, name } = node;
      const call = op.keepForGradient?.(operands, attrs) ?? { inputs: operands, attrs };
      const outputs = currentContext().execute(op, call.inputs, call.attrs, name);
      if (op.costly || op.keepForGradient || op.stateUse(attrs)) kept.push(...outputs);
      return outputs;
    };
    const keeping = tracer.trace(() => {
      const results = replay(graph, inputs, runAndKeep);
      const returned = new Set(results);
      return [...results, ...kept.filter((tensor) => !returned.has(tensor))];
    }).graph;
    keepingGraphs.set(keeping, keeping);
    return keeping;
  });
}

export interface GraphCall {
  readonly inputs: readonly Tensor[];
  /** All the results of the keeping graph. */
  readonly results: readonly Tensor[];
}

/**
 * Calls, in the current context, the ops that differentiate one call of a keeping graph.
 * Inputs that `needed` does not mark, or that no result with a gradient depends on, get null.
 */
export function differentiateGraph(
  graph: Graph,
  { inputs, results }: GraphCall,
  resultGradients: readonly (Tensor | null)[],
  needed: readonly boolean[],
): (Tensor | null)[] {
  const known = new Map<Edge, Tensor>(graph.results.map((edge, at) => [edge, results[at]]));
  const recorder = new Recorder(false);
  const sources = inputs.filter((_, at) => needed[at]);
  for (const source of sources) recorder.watch(source);

  const recall: NodeRunner = (node, operands) => {
    const { op, attrs } = node;
    const kept = node.outputs.flatMap((edge) => known.get(edge) ?? []);
    const isKept = kept.length === node.outputs.length && op.name !== "Const";
    if (!isKept && op.stateUse(attrs)) {
      throw failedPrecondition(
        `${op.name} in ${graph.name} uses state, and its results were not kept for the gradient.`,
      );
    }
    const outputs = isKept ? kept : executeNode(node, operands);
    if (recorder.wants(operands)) recorder.add({ op, inputs: operands, outputs, attrs });
    return outputs;
  };
  const targets = replay(graph, inputs, recall).filter((_, at) => resultGradients[at]);
  const seeds = resultGradients.filter((gradient) => gradient);
  const gradients = backprop(recorder.calls, targets, sources, seeds).values();
  return needed.map((isNeeded) => (isNeeded ? (gradients.next().value ?? null) : null));
}
