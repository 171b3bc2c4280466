// A graph is a function made of TensorFlow ops: what gets traced, saved and compiled. It does not change once built.

import { type Attrs, functionAttrsOf, type Op, type StateUse, type TensorType } from "./op.ts";
import type { Tensor } from "./tensor.ts";

/** With its calls inlined, which can multiply a small file's nodes without bound. */
export const MAX_GRAPH_NODES = 1_000_000;

/** One output of a node, or a parameter. There is one such object for each, so they compare by identity. */
export interface Edge {
  readonly type: TensorType;
  /** Absent for a parameter. */
  readonly node: OpNode | undefined;
  /** The number of the output or of the parameter. */
  readonly index: number;
}

export interface Parameter extends Edge {
  readonly name: string;
  /** A hint that the same tensor is passed on most calls, so that what derives from it is worth keeping. */
  readonly stable: boolean;
}

export interface OpNode {
  readonly name: string;
  readonly op: Op;
  readonly inputs: readonly Edge[];
  /** Resolved: validated, with defaults and inferred values. A function is a Graph. */
  readonly attrs: Attrs;
  readonly outputs: readonly Edge[];
}

export class OpGraph {
  /** Each after its inputs. Those that use state run in this order. */
  readonly nodes: readonly OpNode[];
  readonly stateUse: StateUse | undefined;

  /** Keeps, of `nodes`, those that write state or that a result or such a node needs. */
  constructor(
    readonly name: string,
    readonly parameters: readonly Parameter[],
    nodes: readonly OpNode[],
    readonly results: readonly Edge[],
  ) {
    const writers = nodes.filter((node) => node.op.stateUse(node.attrs) === "writes");
    const needed = reachedFrom([...writers, ...results.map((edge) => edge.node)]);
    this.nodes = nodes.filter((node) => needed.has(node));
    if (writers.length > 0) this.stateUse = "writes";
    else if (this.nodes.some((node) => node.op.stateUse(node.attrs))) this.stateUse = "reads";
  }
}

export const constantOf = (node: OpNode | undefined): Tensor | undefined => node?.op.constant?.(node.attrs);

/** How errors and profiles name a node. An immediate op has no name of its own. */
export function labelOf({ op, name }: { readonly op: Op; readonly name?: string }): string {
  return name ? `${op.name} (node "${name}")` : op.name;
}

export const isCallOp = (name: string): boolean => name.endsWith("PartitionedCall");

export const isBranchingOp = (name: string): boolean => /^(Stateless)?(If|Case)$/.test(name);

/** Whether it is a call, a branch or a loop, and so may never end. */
export const runsGraphs = ({ attrs }: Pick<OpNode, "attrs">): boolean =>
  Object.values(attrs).some((value) => (Array.isArray(value) ? value[0] : value) instanceof OpGraph);

/** What a node calls, chooses among or repeats. */
export function graphsOf({ op, attrs }: Pick<OpNode, "op" | "attrs">): OpGraph[] {
  return functionAttrsOf(op).flatMap((name) => attrs[name] as OpGraph | OpGraph[]);
}

/** The roots and all that they take input from. Undefined stands for the parameters. */
export function reachedFrom(roots: readonly (OpNode | undefined)[]): Set<OpNode | undefined> {
  const reached = new Set(roots);
  for (const node of reached) {
    for (const input of node?.inputs ?? []) reached.add(input.node);
  }
  return reached;
}

/** How an op that runs these graphs uses state. */
export function stateUseOf(graphs: readonly Pick<OpGraph, "stateUse">[]): StateUse | undefined {
  if (graphs.some((graph) => graph.stateUse === "writes")) return "writes";
  return graphs.some((graph) => graph.stateUse) ? "reads" : undefined;
}
