// The control flow that the importer builds with.

import type { Edge } from "../core/graph.ts";
import type { Tensor } from "../core/tensor.ts";
import { buildBranching, buildWhile } from "../functional/control/build.ts";
import type { Constructs } from "../graph/import/values.ts";

const MOST_EDGES_OF_CONSTANT = 64;

/** A selector that follows from constants picks its branch now. The other may not even suit the shapes at hand. */
function constantValueOf(selector: Tensor): number | undefined {
  if (selector.rank !== 0 || selector.dtype === "string") return undefined;
  const { symbol } = selector;
  const edges = new Set<Edge>(symbol ? [symbol.edge] : []);
  for (const { node } of edges) {
    if (!node || node.op.stateUse(node.attrs) || edges.size > MOST_EDGES_OF_CONSTANT) return undefined;
    for (const input of node.inputs) edges.add(input);
  }
  return Number((symbol?.tracer.evaluate(symbol.edge) ?? selector).item());
}

export const CONSTRUCTS: Constructs = {
  cond(predicate, ifTrue, ifFalse, name) {
    const known = constantValueOf(predicate);
    if (known !== undefined) return known === 0 ? ifFalse() : ifTrue();
    return buildBranching("If", predicate, [ifTrue, ifFalse], name);
  },

  switchCase(index, branches, name) {
    const known = constantValueOf(index);
    const chosen = known === undefined ? undefined : (branches[known] ?? branches.at(-1));
    return chosen ? chosen() : buildBranching("Case", index, branches, name);
  },

  whileLoop: buildWhile,
};
