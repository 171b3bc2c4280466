// How collectives reach members in other processes. The ops look a transport up by their group's key, and without one
// they meet within this process.

import { getOrCreate } from "../core/arrays.ts";
import type { DType } from "../core/dtype.ts";
import { graphsOf, type OpGraph } from "../core/graph.ts";
import type { Attrs } from "../core/op.ts";
import type { Shape } from "../core/shape.ts";
import type { Task } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";

export type Merge = "Add" | "Mul" | "Min" | "Max";

/**
 * The nth collective of each process meets the nth of the others. `terms` says in words what they must agree on; if they
 * do not, it fails on all of them and no element moves. Inputs are borrowed, and the caller owns the result.
 */
export interface Transport {
  readonly rank: number;
  readonly size: number;
  /** Settles when the last `callAsync` that uses it has ended. Such calls take turns, as those that write a variable do. */
  pendingWrite: Promise<void> | undefined;
  /** For float32, float64, int32 and int64. Min and Max may pass over a NaN. */
  reduce(terms: string, x: Tensor, merge: Merge): Task<Tensor>;
  /** Joins along the first axis. Scalars make a vector. */
  gather(terms: string, x: Tensor): Task<Tensor>;
  /** Exactly one process gives `sent`, which has this dtype and shape. */
  broadcast(terms: string, dtype: DType, shape: Shape, sent: Tensor | undefined): Task<Tensor>;
}

const transports = new Map<unknown, Transport>();

export function registerTransport(groupKey: number, transport: Transport): void {
  transports.set(groupKey, transport);
}

/** The nodes of a loaded model have a namespace, and never reach another process. */
export const transportFor = (attrs: Attrs): Transport | undefined =>
  attrs._namespace ? undefined : transports.get(attrs.group_key);

const usedByGraph = new WeakMap<OpGraph, readonly Transport[]>();

/** Those that a graph uses, itself or in its branches and loops. */
export function transportsOf(graph: OpGraph): readonly Transport[] {
  if (transports.size === 0) return [];
  return getOrCreate(usedByGraph, graph, () => {
    const used = graph.nodes.flatMap((node) => [...graphsOf(node).flatMap(transportsOf), transportFor(node.attrs)]);
    return [...new Set(used)].filter((transport) => transport !== undefined);
  });
}

/** A 32-bit FNV-1a hash, by which members compare what is too long to send. */
export function fingerprint(text: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return hash >>> 0;
}
