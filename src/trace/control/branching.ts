// If and Case. Under a tape each branch also returns, in an optional of its own, what its gradient needs; the gradient
// is then the same choice among the branches' gradients.

import { takesGradient, zeroGradientFor } from "../../autodiff/zeros.ts";
import { getOrCreate, spreadOver, times } from "../../core/arrays.ts";
import { call } from "../../core/dispatch.ts";
import { type OpGraph, stateUseOf } from "../../core/graph.ts";
import type { Attrs, Op } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { unwrapOptional } from "../../ops/lists/optional.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp, listOf } from "../../runtime/define-op.ts";
import { keepingGraph, keptPositions, seedsOf } from "../gradients/graph-gradient.ts";
import { replay } from "../replay.ts";
import { GraphTracer } from "../tracer.ts";
import { branchingAttrs, buildBranching, joinedResults } from "./build.ts";
import { type BranchingOp, checkSignature, chosenBranch } from "./selectors.ts";
import { differentiateSubgraph } from "./subgraphs.ts";

/** A branch that returns what its gradient needs. */
interface KeepingBranch {
  readonly keeping: OpGraph;
  /** How many results it had at first. */
  readonly count: number;
  /** The result that holds what it keeps. */
  readonly slot: number;
}

const keepingBranches = new WeakMap<OpGraph, KeepingBranch>();
/** By the first of the branches that they were made from. */
const keepingSets = new WeakMap<OpGraph, readonly OpGraph[]>();

function keepingBranch(branch: OpGraph, own: number, branchCount: number): OpGraph {
  const keeping = keepingGraph(branch);
  const count = branch.results.length;
  const tracer = new GraphTracer(keeping.name);
  const inputs = tracer.parametersLike(keeping);
  const { graph } = tracer.trace(() => {
    const results = replay(keeping, inputs);
    const kept = keptPositions(keeping).map((at) => results[at]);
    const optionals = times(branchCount, (at) =>
      at === own && kept.length > 0 ? call("OptionalFromValue", kept) : call("OptionalNone", []),
    );
    return [...results.slice(0, count), ...optionals];
  });
  keepingBranches.set(graph, { keeping, count, slot: count + own });
  return graph;
}

const branchesOf = (op: BranchingOp, attrs: Attrs): readonly OpGraph[] =>
  (op === "If" ? [attrs.then_branch, attrs.else_branch] : attrs.branches) as OpGraph[];

function keeperFor(op: BranchingOp): Op["keepForGradient"] {
  return (inputs, attrs) => {
    const branches = branchesOf(op, attrs);
    if (keepingBranches.has(branches[0])) return { inputs, attrs };
    const keeping = getOrCreate(keepingSets, branches[0], () =>
      branches.map((branch, at) => keepingBranch(branch, at, branches.length)),
    );
    return { inputs, attrs: { ...attrs, ...branchingAttrs(op, keeping) } };
  };
}

interface BranchingCall {
  readonly inputs: readonly Tensor[];
  readonly outputs: readonly Tensor[];
  readonly dys: readonly (Tensor | null)[];
  readonly needed: readonly boolean[];
}

function differentiateBranch(branch: OpGraph, { inputs, outputs, dys, needed }: BranchingCall): (Tensor | null)[] {
  const { keeping, count, slot } = keepingBranches.get(branch) as KeepingBranch;
  const positions = keptPositions(keeping);
  const types = positions.map((at) => keeping.results[at].type);
  const unwrap = (optional: Tensor | null): Tensor[] =>
    optional && types.length > 0 ? unwrapOptional(optional, types) : [];
  const [values, valueGradients] = [unwrap(outputs[slot]), unwrap(dys[slot])];

  const seeds = seedsOf(dys.slice(0, count));
  valueGradients.forEach((gradient, item) => {
    if (gradient.dtype !== "resource") seeds.push({ at: positions[item], gradient });
  });
  const kept = new Map(positions.map((at, item) => [at, values[item]]));
  return differentiateSubgraph(keeping, { inputs, kept }, seeds, needed);
}

function gradientOf(op: BranchingOp, selector: Tensor, attrs: Attrs, forward: BranchingCall): (Tensor | null)[] {
  const { inputs } = forward;
  const needed = inputs.map((input, at) => forward.needed[at] && takesGradient(input));
  const connected = new Set<number>();
  const backward = branchesOf(op, attrs).map((branch) => () => {
    const gradients = differentiateBranch(branch, { ...forward, needed });
    return inputs.flatMap((input, at) => {
      if (gradients[at]) connected.add(at);
      return needed[at] ? [gradients[at] ?? zeroGradientFor(input)] : [];
    });
  });
  const gradients = buildBranching(op, selector, backward, `${op}_gradient`);
  return spreadOver(needed, gradients).map((gradient, at) => (connected.has(at) ? gradient : null));
}

const COMMON_ATTRS = { Tin: attr.types(), Tout: attr.types(), output_shapes: attr.shapes([]) };

defineOp(["If", "StatelessIf"], {
  inputs: { cond: "Tcond", input: listOf("Tin") },
  outputs: { output: listOf("Tout") },
  attrs: { Tcond: attr.type(), ...COMMON_ATTRS, then_branch: attr.func(), else_branch: attr.func() },
  state: (attrs) => stateUseOf(branchesOf("If", attrs)),
  shape: (_, attrs) => joinedResults(branchesOf("If", attrs)),
  task: ({ cond, input }, { Tin, Tout, then_branch, else_branch }, runner) => {
    const branches = [then_branch, else_branch];
    for (const branch of branches) checkSignature(branch, Tin, Tout);
    return runner.runGraph(chosenBranch("If", cond, branches), input);
  },
  keepForGradient: keeperFor("If"),
  grad: (dys, { cond, input }, { attrs, outputs, needed }) => ({
    input: gradientOf("If", cond, attrs, { inputs: input, outputs: outputs.output, dys, needed: needed.input }),
  }),
});

defineOp(["Case", "StatelessCase"], {
  inputs: { branch_index: "int32", input: listOf("Tin") },
  outputs: { output: listOf("Tout") },
  attrs: { ...COMMON_ATTRS, branches: attr.funcs(1) },
  state: ({ branches }) => stateUseOf(branches),
  shape: (_, { branches }) => joinedResults(branches),
  task: ({ branch_index, input }, { Tin, Tout, branches }, runner) => {
    for (const branch of branches) checkSignature(branch, Tin, Tout);
    return runner.runGraph(chosenBranch("Case", branch_index, branches), input);
  },
  keepForGradient: keeperFor("Case"),
  grad: (dys, { branch_index, input }, { attrs, outputs, needed }) => ({
    input: gradientOf("Case", branch_index, attrs, {
      inputs: input,
      outputs: outputs.output,
      dys,
      needed: needed.input,
    }),
  }),
});
