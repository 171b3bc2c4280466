// Keeps of a traced signature what some of its tensors need. A graph drops unused nodes by itself, but not those with
// effects, and an effect after the cut would keep the rest of the model running.

import { type Edge, OpGraph, type OpNode, reachedFrom } from "../../core/graph.ts";
import { type Resource, resourceOf } from "../../runtime/resource.ts";
import type { Trace } from "../../trace/tracer.ts";

const writes = ({ op, attrs }: OpNode): boolean => op.stateUse(attrs) === "writes";

const handlesOf = ({ inputs }: OpNode): Edge[] => inputs.filter(({ type }) => type.dtype === "resource");

export class Pruning {
  /** The nodes that give the results, and those that change beforehand what these read. */
  private readonly needed = new Set<OpNode | undefined>();

  constructor(
    private readonly trace: Trace,
    private readonly results: readonly Edge[],
  ) {
    const { needed } = this;
    const read = new Set<Edge>();
    for (const { node } of results) needed.add(node);
    for (const node of trace.graph.nodes.toReversed()) {
      if (!needed.has(node) && !(writes(node) && handlesOf(node).some((handle) => read.has(handle)))) continue;
      needed.add(node);
      for (const input of node.inputs) needed.add(input.node);
      for (const handle of handlesOf(node)) read.add(handle);
    }
  }

  /** The variables and tables that the results depend on. */
  get resources(): Resource[] {
    return [...parametersOf(this.needed, this.results)].flatMap((parameter) => this.resourceAt(parameter) ?? []);
  }

  /**
   * A further effect stays if it takes no more than the results' inputs and `state`, as the update of a moving average
   * does. One that changes no state, such as an assertion, stays only if it also comes before the last result.
   */
  graphWith(state: ReadonlySet<Resource | undefined>): OpGraph {
    const { name, parameters, nodes } = this.trace.graph;
    const used = parametersOf(this.needed, this.results);
    const beyond = new Set<OpNode>();
    const isBeyond = (edge: Edge): boolean =>
      edge.node ? beyond.has(edge.node) : !used.has(edge) && !state.has(this.resourceAt(edge));
    for (const node of nodes) if (node.inputs.some(isBeyond)) beyond.add(node);
    const last = nodes.findLastIndex((node) => this.needed.has(node));
    const effects = nodes.filter(
      (node, at) => writes(node) && !beyond.has(node) && (at < last || handlesOf(node).length > 0),
    );
    const kept = reachedFrom([...this.needed, ...effects]);
    return new OpGraph(
      name,
      parameters,
      nodes.filter((node) => kept.has(node)),
      this.results,
    );
  }

  private resourceAt({ index }: Edge): Resource | undefined {
    const { graph, captures } = this.trace;
    const captured = captures[index - (graph.parameters.length - captures.length)];
    return captured && resourceOf(captured);
  }
}

/** The parameters that these nodes and results take. */
export function parametersOf(nodes: Iterable<OpNode | undefined>, results: readonly Edge[]): Set<Edge> {
  const edges = [...results, ...[...nodes].flatMap((node) => node?.inputs ?? [])];
  return new Set(edges.filter(({ node }) => !node));
}
