// The tables that traced functions use: those whose handles they capture, and those that they open by name.

import { graphsOf, type OpGraph, type OpNode } from "../../core/graph.ts";
import { runTask } from "../../core/task.ts";
import type { Tensor } from "../../core/tensor.ts";
import { getContext } from "../../devices/immediate.ts";
import { ANONYMOUS_NAME } from "../../runtime/namespace.ts";

export function isOpenedByName({ op, attrs, inputs }: OpNode): boolean {
  const hasName = !!attrs.shared_name && attrs.shared_name !== ANONYMOUS_NAME;
  return "key_dtype" in op.attrs && hasName && inputs.every(({ node }) => node?.op.constant);
}

/** The nodes that open tables by name, at any depth. */
export function nodesOpeningTables(graphs: readonly OpGraph[]): OpNode[] {
  const searched = new Set(graphs);
  const found: OpNode[] = [];
  for (const { nodes } of searched) {
    for (const node of nodes) {
      if (isOpenedByName(node)) found.push(node);
      for (const inner of graphsOf(node)) searched.add(inner);
    }
  }
  return found;
}

/** The handle that such a node gives when it runs on the host. */
export function openTable({ op, attrs, inputs }: OpNode): Tensor {
  const markers = inputs.map(({ node }) => node?.attrs.value as Tensor);
  return runTask(getContext().host.execute({ op, inputs: markers, attrs }))[0];
}
