// A file has no layers, only the scopes in the names of their nodes. A layer's result is what leaves its scope.

import { getOrCreate } from "../../core/arrays.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { NodeValue } from "../../graphdef/import/values.ts";
import { type NamedVisit, scopeOf } from "./names.ts";

/** One output of a node. */
export interface NodeOutput {
  readonly node: NamedVisit;
  readonly index: number;
  readonly tensor: Tensor;
}

/** Whether an op looks only at the shape of its input. */
export const onlyMeasures = (op: string): boolean => /^(ShapeN?|Size|Rank|ZerosLike|OnesLike)$/.test(op);

/** From the innermost. */
function scopesAround(name: string): string[] {
  const scopes: string[] = [];
  for (let scope = scopeOf(name); scope !== ""; scope = scopeOf(scope)) scopes.push(scope);
  return scopes;
}

/**
 * By scope, those of `outputs` that are made in it and used outside. A scope that only hands a tensor on, as dropout
 * does in inference, has that.
 * @param results The signature's own.
 */
export function resultsOfScopes(
  visits: readonly NamedVisit[],
  outputs: readonly NodeOutput[],
  results: readonly Tensor[],
): Map<string, NodeOutput[]> {
  const users = new Map<NodeValue, string[]>(results.map((result) => [result, [""]]));
  for (const { visit, name, confinedTo } of visits.filter(({ visit }) => !onlyMeasures(visit.op))) {
    for (const input of visit.inputs) getOrCreate(users, input, () => []).push(confinedTo?.name ?? name);
  }
  const made = new Map<string, NodeOutput[]>();
  const handedOn = new Map<string, NodeOutput[]>();
  const seen = new Set<Tensor>();
  for (const output of outputs) {
    const { node, tensor } = output;
    for (const scope of scopesAround(node.name)) {
      if (!users.get(tensor)?.some((user) => !`${user}/`.startsWith(`${scope}/`))) break;
      if (seen.has(tensor)) handedOn.set(scope, [output]);
      else getOrCreate(made, scope, () => []).push(output);
    }
    seen.add(tensor);
  }
  return new Map([...handedOn, ...made]);
}
