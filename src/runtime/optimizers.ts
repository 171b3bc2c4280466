// Where graph optimizers from plugins meet the runtime. With none registered, a call pays for one look at a map's size.

import type { OpGraph } from "../core/graph.ts";

/**
 * The built-in passes that can be switched off, under TensorFlow's names:
 * - constantFolding: computing once what depends only on constants and unchanged variables.
 * - remapping: fusing the work of several ops into one kernel.
 * - loopOptimization: unrolling loops.
 */
export type BuiltInPass = "constantFolding" | "remapping" | "loopOptimization";

export const PASSES: readonly BuiltInPass[] = ["constantFolding", "remapping", "loopOptimization"];

export interface GraphRewriter {
  readonly passesOff: ReadonlySet<BuiltInPass>;
  /** A graph with the same parameters and results. */
  rewrite(graph: OpGraph): OpGraph;
}

/** By device type. */
export const optimizers = new Map<string, GraphRewriter>();

/** What to run for a call of `graph`. Tapes lie above this, so they differentiate the graph as it was traced. */
export function optimizedFor(deviceType: string, graph: OpGraph): OpGraph {
  return optimizers.size === 0 ? graph : (optimizers.get(deviceType)?.rewrite(graph) ?? graph);
}

export function isPassOn(deviceType: string, pass: BuiltInPass): boolean {
  return !optimizers.get(deviceType)?.passesOff.has(pass);
}
