// SymbolicGradient: given a function's arguments and then a gradient for each result, it gives one for each argument.

import { takesGradient, zeroGradientFor } from "../../autodiff/zeros.ts";
import { getOrCreate } from "../../core/arrays.ts";
import type { OpGraph } from "../../core/graph.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { checkSignature } from "../control/selectors.ts";
import { replay } from "../replay.ts";
import { traceCallback } from "../tracer.ts";
import { differentiateGraph, keepingGraph } from "./graph-gradient.ts";

const gradientGraphs = new WeakMap<OpGraph, OpGraph>();

/** It runs `f` again. An argument that no result depends on gets zeros, as in TensorFlow. */
function gradientGraph(f: OpGraph): OpGraph {
  return getOrCreate(gradientGraphs, f, () => {
    const keeping = keepingGraph(f);
    const types = [...f.parameters, ...f.results].map(({ type }) => type);
    return traceCallback(`${f.name}_gradient`, types, (all) => {
      const inputs = all.slice(0, f.parameters.length);
      const kept = new Map(replay(keeping, inputs).entries());
      const seeds = all.slice(inputs.length).map((gradient, at) => ({ at, gradient }));
      const gradients = differentiateGraph(keeping, { inputs, kept }, seeds, inputs.map(takesGradient));
      return gradients.map((gradient, at) => gradient ?? zeroGradientFor(inputs[at]));
    }).graph;
  });
}

defineOp("SymbolicGradient", {
  inputs: { input: listOf("Tin") },
  outputs: { output: listOf("Tout") },
  attrs: { Tin: attr.types(undefined, undefined, 1), Tout: attr.types(undefined, undefined, 1), f: attr.func() },
  state: ({ f }) => f.stateUse,
  shape: (_, { f }) => gradientGraph(f).results.map(({ type }) => type),
  task: ({ input }, { f, Tin, Tout }, runner) => {
    checkSignature(gradientGraph(f), Tin, Tout);
    return runner.runGraph(gradientGraph(f), input);
  },
});
