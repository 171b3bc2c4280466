// The graphs of one If, Case or While all take the same inputs. Each is traced alone, capturing what it uses, and is
// then given all that any of them captured.

import { currentInterpreter, NO_ATTRS } from "../../core/dispatch.ts";
import { type Edge, OpGraph, type OpNode, type Parameter } from "../../core/graph.ts";
import { getOp, type Op, type TensorType } from "../../core/op.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { lastingTypeOf } from "../../runtime/resource.ts";
import { differentiateGraph } from "../gradients/graph-gradient.ts";
import { type Trace, TracedOperand } from "../tracer.ts";

/**
 * `x` with the shape that a subgraph was traced for. A gradient may be traced for the shapes of one call, which need not
 * suit a branch or a body that this call did not run.
 */
export function asDeclared(x: Tensor, { dtype, shape }: TensorType): Tensor {
  if (!shape || x.dtype !== dtype || showShape(x.dims) === showShape(shape)) return x;
  const identity = getOp("Identity");
  const infer: Op["infer"] = (inputs, attrs) =>
    inputs[0] instanceof TracedOperand ? [{ dtype, shape }] : identity.infer(inputs, attrs);
  return currentInterpreter().execute({ ...identity, infer, foldSizes: () => undefined }, [x], NO_ATTRS)[0];
}

/** The edge that `edge` is an unchanged copy of. */
export function originOf(edge: Edge): Edge {
  let origin = edge;
  while (origin.node?.op.shares === "input") origin = origin.node.inputs[0];
  return origin;
}

/** Which variables of a loop its body only hands on. */
export function invariantsOf(body: OpGraph): boolean[] {
  return body.parameters.map((parameter, at) => originOf(body.results[at]) === parameter);
}

export function parametersOf(inputs: readonly Pick<Parameter, "type" | "stable">[]): Parameter[] {
  return inputs.map(({ type, stable }, index) => ({ type, stable, index, node: undefined, name: `input_${index}` }));
}

/** A copy of the graph on other parameters. `replacements` gives one for each old parameter, and for any other edge. */
export function rewire(
  graph: OpGraph,
  parameters: readonly Parameter[],
  replacements: ReadonlyMap<Edge, Edge>,
  furtherResults: readonly Edge[] = [],
): OpGraph {
  const copies = new Map<Edge, Edge>();
  const copyOf = (edge: Edge): Edge => replacements.get(edge) ?? (copies.get(edge) as Edge);
  const nodes = graph.nodes.map((node): OpNode => {
    const outputs: Edge[] = [];
    const copy = { ...node, inputs: node.inputs.map(copyOf), outputs };
    for (const edge of node.outputs) {
      outputs.push({ ...edge, node: copy });
      copies.set(edge, outputs[edge.index]);
    }
    return copy;
  });
  return new OpGraph(graph.name, parameters, nodes, [...graph.results.map(copyOf), ...furtherResults]);
}

/** A graph, with the outside tensors that some of its edges stand for. */
export interface OpenGraph {
  readonly graph: OpGraph;
  readonly outside: Map<Edge, Tensor>;
}

export function openGraph({ graph, captures }: Trace): OpenGraph {
  const first = graph.parameters.length - captures.length;
  return { graph, outside: new Map(captures.map((tensor, at) => [graph.parameters[first + at], tensor])) };
}

/**
 * Gives each graph the parameters `own`, which stand for its first ones, and then one for each outside tensor.
 * A loop's body also returns those.
 */
export function shareCaptures(
  open: readonly OpenGraph[],
  own: readonly Pick<Parameter, "type" | "stable">[] = [],
  body?: OpenGraph,
): { graphs: OpGraph[]; captures: Tensor[] } {
  const used = open.flatMap(({ outside }) => [...outside.values()]);
  const captures = [...new Map(used.map((tensor) => [tensor.id, tensor])).values()];
  const positions = new Map(captures.map(({ id }, at) => [id, own.length + at]));
  const graphs = open.map((one) => {
    const parameters = parametersOf([...own, ...captures.map((x) => ({ type: lastingTypeOf(x), stable: true }))]);
    const replacements = new Map<Edge, Edge>(own.map((_, at) => [one.graph.parameters[at], parameters[at]]));
    for (const [edge, { id }] of one.outside) replacements.set(edge, parameters[positions.get(id) as number]);
    return rewire(one.graph, parameters, replacements, one === body ? parameters.slice(own.length) : []);
  });
  return { graphs, captures };
}

/** `differentiateGraph` for a branch or a body, with every tensor in the shape that the subgraph knows it by. */
export const differentiateSubgraph: typeof differentiateGraph = (graph, { inputs, kept }, seeds, needed) => {
  const asResult = (x: Tensor, at: number): Tensor => asDeclared(x, graph.results[at].type);
  const forward = {
    inputs: inputs.map((input, at) => asDeclared(input, graph.parameters[at].type)),
    kept: new Map([...kept].map(([at, value]) => [at, asResult(value, at)])),
  };
  const declared = seeds.map(({ at, gradient }) => ({ at, gradient: asResult(gradient, at) }));
  return differentiateGraph(graph, forward, declared, needed);
};
