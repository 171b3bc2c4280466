// The gradient of a whole graph, as another graph.
//
// The forward graph also returns what cannot or should not be computed again: the results of stateful and costly ops.
// The backward graph takes the forward inputs and results, and computes the cheap rest again, fused into its own work.
// It is an ordinary graph of those tensors, so it can be differentiated in turn.

import { backprop, type RecordedCall } from "../../autodiff/backprop.ts";
import { getOrCreate, spreadOver } from "../../core/arrays.ts";
import { call, currentInterpreter } from "../../core/dispatch.ts";
import { failedPrecondition } from "../../core/errors.ts";
import type { Edge, OpGraph, OpNode } from "../../core/graph.ts";
import type { Tensor } from "../../core/tensor.ts";
import { executeNode, type NodeRunner, replay } from "../replay.ts";
import { GraphTracer } from "../tracer.ts";

const keepingGraphs = new WeakMap<OpGraph, OpGraph>();

const isKept = ({ op, attrs }: OpNode): boolean => op.costly || !!op.keepForGradient || !!op.stateUse(attrs);

/** The same graph, with what its gradient needs as further results. */
export function keepingGraph(graph: OpGraph): OpGraph {
  return getOrCreate(keepingGraphs, graph, () => {
    const tracer = new GraphTracer(`${graph.name}_forward`);
    const inputs = tracer.parametersLike(graph);
    const kept: Tensor[] = [];
    const runAndKeep: NodeRunner = (node, operands) => {
      const { op, attrs, name } = node;
      const keeping = op.keepForGradient?.(operands, attrs) ?? { inputs: operands, attrs };
      const outputs = currentInterpreter().execute(op, keeping.inputs, keeping.attrs, name);
      if (isKept(node)) for (const output of outputs) kept.push(output);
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

/** Which results of a keeping graph its gradient needs. */
export function keptPositions({ results }: OpGraph): number[] {
  return results.flatMap(({ node }, at) => (node && isKept(node) ? [at] : []));
}

export interface GraphCall {
  readonly inputs: readonly Tensor[];
  /** Results by their position: at least those at the `keptPositions`. */
  readonly kept: ReadonlyMap<number, Tensor>;
}

/** The gradient of the result at a position. */
export interface Seed {
  readonly at: number;
  readonly gradient: Tensor;
}

export function seedsOf(gradients: readonly (Tensor | null)[]): Seed[] {
  return gradients.flatMap((gradient, at) => (gradient ? [{ at, gradient }] : []));
}

/**
 * Calls, on the current interpreter, the ops that differentiate one call of a keeping graph.
 * Inputs that `needed` does not mark, or that no result with a seed depends on, get null.
 */
export function differentiateGraph(
  graph: OpGraph,
  forward: GraphCall,
  seeds: readonly Seed[],
  needed: readonly boolean[],
): (Tensor | null)[] {
  const known = new Map<Edge, Tensor>([...forward.kept].map(([at, tensor]) => [graph.results[at], tensor]));
  // One tensor may be passed for two parameters, whose gradients must stay apart.
  const inputs = forward.inputs.map((input, at) => (needed[at] ? call("Identity", [input]) : input));
  const sources = inputs.filter((_, at) => needed[at]);
  const calls: RecordedCall[] = [];

  const recall: NodeRunner = (node, operands) => {
    const { op, attrs } = node;
    const kept = node.outputs.flatMap((edge) => known.get(edge) ?? []);
    const isKnown = kept.length === node.outputs.length && !op.constant;
    if (!isKnown && op.stateUse(attrs)) {
      throw failedPrecondition(
        `${op.name} in ${graph.name} uses state, and its results were not kept for the gradient.`,
      );
    }
    const outputs = isKnown ? kept : executeNode(node, operands);
    calls.push({ op, inputs: operands, outputs, attrs });
    return outputs;
  };
  const results = replay(graph, inputs, recall);
  const targets = seeds.map(({ at }) => results[at]);
  const starts = seeds.map(({ gradient }) => gradient);
  return spreadOver(needed, backprop(calls, targets, sources, starts));
}
