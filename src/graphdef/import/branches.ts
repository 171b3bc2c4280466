// A selector that follows from constants picks its branch while importing. The other may not even suit the shapes at hand.

import { type Edge, runsGraphs } from "../../core/graph.ts";
import type { Tensor } from "../../core/tensor.ts";
import { buildBranching } from "../../trace/control/build.ts";
import { type BranchingOp, chosenBranch } from "../../trace/control/selectors.ts";

const MOST_EDGES_OF_CONSTANT = 64;

function constantValueOf(selector: Tensor): Tensor | undefined {
  const { symbol } = selector;
  if (!symbol) return selector;
  const edges = new Set<Edge>([symbol.edge]);
  for (const { node } of edges) {
    if (!node || node.op.stateUse(node.attrs) || runsGraphs(node) || edges.size > MOST_EDGES_OF_CONSTANT)
      return undefined;
    for (const input of node.inputs) edges.add(input);
  }
  return symbol.tracer.evaluate(symbol.edge);
}

export function inlineOrBuild(op: BranchingOp, selector: Tensor, branches: (() => Tensor[])[], name: string): Tensor[] {
  const known = branches.length > 0 && constantValueOf(selector);
  return known ? chosenBranch(op, known, branches)() : buildBranching(op, selector, branches, name);
}
