// Where graph optimizers from plugins meet the runtime. With none registered, a call pays for one look at a map's size.

import type { Graph } from "../core/graph.ts";

/**
 * The built-in passes that can be switched off, under TensorFlow's names:
 * - constantFolding: computing once what depends only on constants and unchanged variables.
 * - remapping: fusing the work of several ops into one kernel.
 * - loopOptimization: unrolling loops.
 */
export type Pass = "constantFolding" | "remapping" | "loopOptimization";

export const PASSES: readonly Pass[] = ["constantFolding", "remapping", "loopOptimization"];

export interface Optimizer {
  readonly passesOff: ReadonlySet<Pass>;
  /** A graph with the same parameters and results. */
  rewrite(graph: Graph): Graph;
}

/** By device type. */
export const optimizers = new Map<string, Optimizer>();

/** What to run for a call of `graph`. Tapes lie above this, so they differentiate the graph as it was traced. */
export function optimizedFor(deviceType: string, graph: Graph): Graph {
  return optimizers.size === 0 ? graph : (optimizers.get(deviceType)?.rewrite(graph) ?? graph);
}

export function isPassOn(deviceType: string, pass: Pass): boolean {
  return !optimizers.get(deviceType)?.passesOff.has(pass);
}
