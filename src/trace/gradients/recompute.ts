// Recomputing activations. The function is traced, and its graph is called as one op, so a tape holds only what goes in
// and comes out. The gradient is a second call, of a graph that computes the inside again. A call is compiled apart from
// its neighbours, so nothing merges the two, and the second cannot start before the gradient of its results is there.
//
// The function's JavaScript runs once. What its ops got from state is kept, and what they did to state is not done again.

import { ambient, withAmbient } from "../../core/ambient.ts";
import { getOrCreate, reachableFrom, spreadOver } from "../../core/arrays.ts";
import { currentInterpreter, requireSynchronous } from "../../core/dispatch.ts";
import { locate, locating } from "../../core/errors.ts";
import { constantOf, type Edge, OpGraph, type OpNode } from "../../core/graph.ts";
import { getOp, type Op } from "../../core/op.ts";
import { checkCallback, checkNoSurplus } from "../../core/options.ts";
import type { Task } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { ArgumentsWith } from "../../core/tensor-input.ts";
import type { Variable } from "../../core/variable.ts";
import { isRandomDraw } from "../../ops/random/sources.ts";
import { type ImplementedOp, implementationOf, type Runner } from "../../runtime/implementation.ts";
import { attrsOfCall, backwardFor } from "../call.ts";
import { originOf, parametersOf, rewire } from "../control/subgraphs.ts";
import { requireNoHiddenResults, Structure } from "../structure.ts";
import { GraphTracer } from "../tracer.ts";
import { keepingGraph } from "./graph-gradient.ts";

/** A graph that also gives what cannot be computed again. */
interface Recomputable {
  readonly forward: OpGraph;
  /** The same, but it takes the masks as further parameters. */
  readonly again: OpGraph;
  /** The positions of the masks among the results. */
  readonly masks: readonly number[];
}

/** By the first graph, and by `forward`. */
const recomputables = new WeakMap<OpGraph, Recomputable>();

/** A comparison of random numbers, as dropout makes. It is kept in their place, at a quarter of the size. */
function isMask({ inputs, outputs }: OpNode): boolean {
  const isDrawn = ({ node }: Edge): boolean => node !== undefined && isRandomDraw(node.op);
  return outputs.length === 1 && outputs[0].type.dtype === "bool" && inputs.map(originOf).some(isDrawn);
}

function recomputableOf(graph: OpGraph): Recomputable {
  const { name, parameters, nodes, results: all } = keepingGraph(graph);
  const results = all.slice(0, graph.results.length);
  const masks = nodes.filter(isMask).map(({ outputs }) => outputs[0]);
  const writers = nodes.filter(({ op, attrs }) => op.stateUse(attrs) === "writes");
  const sourcesOf = (node: OpNode | undefined): (OpNode | undefined)[] =>
    node && !isMask(node) ? node.inputs.map((edge) => edge.node) : [];
  const used = reachableFrom([...writers, ...results.map(({ node }) => node)], sourcesOf);
  const fromState = nodes.filter((node) => used.has(node) && node.op.stateUse(node.attrs));
  const kept = [...masks, ...fromState.flatMap(({ outputs }) => outputs)];
  const forward = new OpGraph(name, parameters, nodes, [...results, ...kept]);

  const own = parametersOf([...parameters, ...masks.map(({ type }) => ({ type, stable: false }))]);
  const again = rewire(forward, own, new Map([...parameters, ...masks].map((edge, at) => [edge, own[at]])));
  const recomputable = { forward, again, masks: masks.map((_, at) => results.length + at) };
  recomputables.set(forward, recomputable);
  return recomputable;
}

/** Runs a graph that will not be seen again, and so is not worth compiling. Each result is freed after its last use. */
function* runOpByOp(graph: OpGraph, inputs: readonly Tensor[], runner: Runner): Task<Tensor[]> {
  const lastUsers = new Map<Edge, OpNode | undefined>();
  for (const node of graph.nodes) for (const edge of [...node.inputs, ...node.outputs]) lastUsers.set(edge, node);
  for (const edge of graph.results) lastUsers.set(edge, undefined);
  const made = new Map<Edge, Tensor>();
  const tensorOf = (edge: Edge): Tensor => made.get(edge) ?? constantOf(edge.node) ?? inputs[edge.index];
  try {
    for (const node of graph.nodes.filter((node) => !constantOf(node))) {
      try {
        const outputs = yield* runner.runOp(node.op, node.inputs.map(tensorOf), node.attrs);
        for (const edge of node.outputs) made.set(edge, outputs[edge.index]);
      } catch (error) {
        throw locate(error, node.op.name);
      }
      for (const edge of [...node.inputs, ...node.outputs]) if (lastUsers.get(edge) === node) made.get(edge)?.dispose();
    }
    return graph.results.map((edge) => tensorOf(edge).alias());
  } finally {
    for (const tensor of made.values()) tensor.dispose();
  }
}

/** The op that calls a graph, with another gradient. A file holds it as the usual one. */
function recomputingCall(isCompiled: boolean): Op {
  const usual = implementationOf(getOp("StatefulPartitionedCall"));
  const op: ImplementedOp = {
    ...usual,
    task: isCompiled ? usual.task : (inputs, { f }, runner) => runOpByOp(f as OpGraph, inputs, runner),
    keepForGradient: (inputs, { f }) => ({
      inputs,
      attrs: attrsOfCall(getOrCreate(recomputables, f as OpGraph, recomputableOf).forward),
    }),
    gradient: (dys, { inputs, outputs, attrs }, needed) => {
      const { again, masks } = recomputables.get(attrs.f as OpGraph) as Recomputable;
      const call = { inputs: [...inputs, ...masks.map((at) => outputs[at])], results: outputs };
      const { graph, captures, connected } = backwardFor(again, call, dys, [...needed, ...masks.map(() => false)]);
      const operands = [...call.inputs, ...outputs, ...dys.filter((dy) => dy !== null), ...captures];
      const gradients = currentInterpreter().execute(op, operands, attrsOfCall(graph));
      return spreadOver(connected, gradients).slice(0, inputs.length);
    },
  };
  return op;
}

function callRecomputing<Result>(name: string, run: () => Result): Result {
  const { penalties, traceDepth = 0 } = ambient();
  const collects = penalties !== undefined && (penalties.traceDepth ?? 0) === traceDepth;
  // The terms that layers add to the loss leave the graph as further results.
  const terms: Tensor[] = [];
  const changes = collects ? { penalties: { terms, traceDepth: traceDepth + 1 } } : {};
  const tracer = new GraphTracer(name);
  let structure!: Structure;
  const { graph, captures } = tracer.trace(() => {
    const result = requireSynchronous(withAmbient(changes, run), name);
    requireNoHiddenResults(result, (hidden) => hidden.symbol?.tracer === tracer);
    const [returned, tensors] = Structure.flatten(result);
    structure = returned;
    return [...tensors, ...terms];
  });
  // All that it takes was captured, but only variables are the same on the next call.
  const parameters = parametersOf(graph.parameters.map(({ type }) => ({ type, stable: type.dtype === "resource" })));
  const f = rewire(graph, parameters, new Map(graph.parameters.map((edge, at) => [edge, parameters[at]])));
  const interpreter = currentInterpreter();
  const outputs = interpreter.execute(recomputingCall(interpreter.kind === "tracing"), captures, attrsOfCall(f), name);
  penalties?.terms.push(...outputs.slice(outputs.length - terms.length));
  return structure.pack(outputs);
}

/**
 * Makes a function that gives the results and the gradients of `f` in less memory: what `f` computes on the way is not
 * kept for the gradient, but computed again. `f` is traced on each call, so it cannot read a tensor's elements.
 *
 * ```ts
 * const block = tf.recomputeGrad((x: tf.Tensor) => x.exp().sin().tanh());
 * ```
 */
export function recomputeGrad<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  ...surplus: []
): (...args: ArgumentsWith<Args, Tensor | Variable>) => Result {
  checkNoSurplus("recomputeGrad", surplus);
  checkCallback("recomputeGrad", f);
  const name = f.name || "recomputeGrad";
  return (...args) => locating(name, () => callRecomputing(name, () => f(...(args as Args))));
}
