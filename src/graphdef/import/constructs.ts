// The control flow that the importer builds with.

import { gradientOf } from "../../autodiff/registry.ts";
import { type Edge, runsGraphs } from "../../core/graph.ts";
import type { Tensor } from "../../core/tensor.ts";
import { buildBranching, buildWhile } from "../../trace/control/build.ts";
import { branchAt, isTrue } from "../../trace/control/selectors.ts";
import type { Constructs } from "./values.ts";

const MOST_EDGES_OF_CONSTANT = 64;

/** A selector that follows from constants picks its branch now. The other may not even suit the shapes at hand. */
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

export const CONSTRUCTS: Constructs = {
  cond(predicate, ifTrue, ifFalse, name) {
    const known = constantValueOf(predicate);
    if (!known) return buildBranching("If", predicate, [ifTrue, ifFalse], name);
    return isTrue(known) ? ifTrue() : ifFalse();
  },
  switchCase(index, branches, name) {
    const known = branches.length > 0 && constantValueOf(index);
    return known ? branchAt(known, branches)() : buildBranching("Case", index, branches, name);
  },
  whileLoop: buildWhile,
  hasRegisteredGradient: (op) => gradientOf(op, {}) !== op.gradient,
};
