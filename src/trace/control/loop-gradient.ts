// The gradient of a loop is a loop that visits the iterations backwards.
//
// Under a tape the forward loop counts its iterations and keeps histories: for each variable that changes, and for each
// result that a keeping graph keeps, a list of what it was in each iteration. The backward loop reads those by index.
// They are ordinary outputs, so a higher derivative sends them gradients, which join those of their own iteration.

import { gradientOf } from "../../autodiff/registry.ts";
import { takesGradient, zeroGradientFor } from "../../autodiff/zeros.ts";
import { getOrCreate, reachableFrom } from "../../core/arrays.ts";
import { toIntegers } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { isDifferentiable } from "../../core/dtype.ts";
import type { Edge, OpGraph, OpNode } from "../../core/graph.ts";
import type { Attrs, TensorType } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { anyShape, getItem, handleType } from "../../ops/lists/calls.ts";
import { keepingGraph, keptPositions, type Seed } from "../gradients/graph-gradient.ts";
import { replay } from "../replay.ts";
import { GraphTracer } from "../tracer.ts";
import { buildWhile, loopAttrs } from "./build.ts";
import { differentiateSubgraph, invariantsOf, parametersOf, rewire } from "./subgraphs.ts";

/** Its variables are the loop's own, then the count of iterations, then the histories. */
interface KeepingLoop {
  readonly cond: OpGraph;
  readonly body: OpGraph;
  /** The keeping graph of the first body. */
  readonly step: OpGraph;
  /** What each history is of: a parameter of `step`, or one of its results. */
  readonly histories: readonly { readonly at: number; readonly isResult: boolean; readonly type: TensorType }[];
}

/** By the first body, and by its own. */
const keepingLoops = new WeakMap<OpGraph, KeepingLoop>();

function keepingLoop(cond: OpGraph, firstBody: OpGraph): KeepingLoop {
  const step = keepingGraph(firstBody);
  const isInvariant = invariantsOf(step);
  const histories = [
    ...step.parameters.flatMap(({ type }, at) => (isInvariant[at] ? [] : [{ at, isResult: false, type }])),
    ...keptPositions(step).map((at) => ({ at, isResult: true, type: step.results[at].type })),
  ];
  const tracer = new GraphTracer(step.name);
  const inputs = tracer.parametersLike(step);
  const count = tracer.parameter({ dtype: "int32", shape: [] }, "count");
  const lists = histories.map(({ type }) => tracer.parameter({ dtype: "variant", ...handleType(type) }, "history"));
  const { graph: body } = tracer.trace(() => {
    const results = replay(step, inputs);
    const longer = histories.map(({ at, isResult }, item) =>
      call("TensorListPushBack", [lists[item], (isResult ? results : inputs)[at]]),
    );
    return [...results.slice(0, inputs.length), count.add(1), ...longer];
  });
  const parameters = parametersOf(body.parameters);
  const widerCond = rewire(cond, parameters, new Map(cond.parameters.map((edge, at) => [edge, parameters[at]])));
  const loop = { cond: widerCond, body, step, histories };
  keepingLoops.set(body, loop);
  return loop;
}

export function keepLoop(inputs: readonly Tensor[], attrs: Attrs): { inputs: readonly Tensor[]; attrs: Attrs } {
  const given = attrs.body as OpGraph;
  const { cond, body, histories } = getOrCreate(keepingLoops, given, () => keepingLoop(attrs.cond as OpGraph, given));
  if (body === given) return { inputs, attrs };
  const lists = histories.map(({ type }) =>
    call("EmptyTensorList", [anyShape(), toIntegers(-1)], { element_dtype: type.dtype }),
  );
  const T = body.parameters.map(({ type }) => type.dtype);
  return { inputs: [...inputs, toIntegers(0), ...lists], attrs: { ...attrs, ...loopAttrs(cond, body), T } };
}

/** The roots, and the differentiable edges that can be reached from them. */
function spread(roots: readonly Edge[], neighboursOf: (edge: Edge) => readonly Edge[]): Set<Edge> {
  return reachableFrom(roots, (edge) => neighboursOf(edge).filter(({ type }) => isDifferentiable(type.dtype)));
}

/** Which variables lie on a path from one of `sources` to one of `targets`. */
function variablesBetween(step: OpGraph, sources: readonly Edge[], targets: readonly Edge[]): boolean[] {
  const passes = (node: OpNode | undefined): node is OpNode => !!node && gradientOf(node.op, node.attrs) !== null;
  const followers = new Map<Edge, Edge[]>();
  const link = (from: Edge, to: readonly Edge[]): void => {
    for (const edge of to) getOrCreate(followers, from, () => []).push(edge);
  };
  for (const node of step.nodes.filter(passes)) for (const input of node.inputs) link(input, node.outputs);
  for (const parameter of step.parameters) link(step.results[parameter.index], [parameter]);

  const after = spread(sources, (edge) => followers.get(edge) ?? []);
  const before = spread(targets, ({ node, index }) => {
    if (!node) return [step.results[index]];
    return passes(node) ? node.inputs : [];
  });
  return step.parameters.map((parameter) => after.has(parameter) && before.has(parameter));
}

export function differentiateLoop(
  body: OpGraph,
  inputs: readonly Tensor[],
  outputs: readonly Tensor[],
  dys: readonly (Tensor | null)[],
  needed: readonly boolean[],
): (Tensor | null)[] {
  const { step, histories } = keepingLoops.get(body) as KeepingLoop;
  const { parameters } = step;
  const [count, ...lists] = outputs.slice(parameters.length);
  const listGradients = dys.slice(parameters.length + 1);
  const isInvariant = invariantsOf(step);

  const seededHistories = histories.filter((_, item) => listGradients[item]);
  const targets = [
    ...parameters.filter((_, at) => dys[at]),
    ...seededHistories.map(({ at, isResult }) => (isResult ? step.results : parameters)[at]),
  ];
  const sources = parameters.filter((_, at) => needed[at]);
  const isCarried = variablesBetween(step, sources, targets).map((isOn, at) => isOn && takesGradient(inputs[at]));
  const carried = isCarried.flatMap((isOn, at) => (isOn ? [at] : []));
  if (carried.length === 0) return [];

  /** A variable that changes carries its gradient in that iteration. An invariant carries the sum so far. */
  const stepBack = ([later, ...gradients]: readonly Tensor[]): Tensor[] => {
    const iteration = later.sub(1);
    const variables = inputs.slice(0, parameters.length);
    const kept = new Map<number, Tensor>();
    const seeds: Seed[] = carried.flatMap((at, item) => (isInvariant[at] ? [] : [{ at, gradient: gradients[item] }]));
    const direct = new Map<number, Tensor>();
    histories.forEach(({ at, isResult, type }, item) => {
      const value = getItem(lists[item], iteration, type.dtype);
      if (isResult) kept.set(at, value);
      else variables[at] = value;
      const list = listGradients[item];
      if (!list || !isDifferentiable(type.dtype) || type.dtype === "resource") return;
      const gradient = getItem(list, iteration, type.dtype);
      if (isResult) seeds.push({ at, gradient });
      else direct.set(at, gradient);
    });
    const found = differentiateSubgraph(step, { inputs: variables, kept }, seeds, isCarried);
    const earlier = carried.map((at, item) => {
      const terms = [found[at], isInvariant[at] ? gradients[item] : direct.get(at)].filter((term) => !!term);
      return terms.length > 1 ? call("AddN", terms) : (terms[0] ?? zeroGradientFor(variables[at]));
    });
    return [iteration, ...earlier];
  };

  const last = carried.map((at) => dys[at] ?? zeroGradientFor((isInvariant[at] ? inputs : outputs)[at]));
  const [, ...first] = buildWhile(([left]) => left.greater(0), stepBack, [count, ...last], "While_gradient");
  return parameters.map((_, at) => (needed[at] && isCarried[at] ? first[carried.indexOf(at)] : null));
}
