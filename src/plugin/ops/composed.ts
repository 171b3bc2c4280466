// An op that is made of other ops. A tracer puts those in its place, so they fuse with their neighbours and can be
// saved; an immediate call runs them as a small traced function.

import { gradientOf } from "../../autodiff/registry.ts";
import { describe } from "../../core/describe.ts";
import { call, dispatch, requireSynchronous } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { Key, KeyedCache } from "../../core/keyed-cache.ts";
import { leavesOf } from "../../core/nest.ts";
import { type Attrs, type GradientFunction, OWN_GRADIENT, type TensorType } from "../../core/op.ts";
import { Tensor } from "../../core/tensor.ts";
import { typeKey, typeOfOperand } from "../../ops/lists/contents.ts";
import type { ImplementedOp } from "../../runtime/implementation.ts";
import { differentiateGraph, keepingGraph, seedsOf } from "../../trace/gradients/graph-gradient.ts";
import { replay } from "../../trace/replay.ts";
import { type Trace, traceCallback } from "../../trace/tracer.ts";
import type { CheckedDefinition } from "./definition.ts";
import { applyRule, checkResult, onePerOutput } from "./shape-rule.ts";

const MOST_TRACES = 64;

function traceParts(op: CheckedDefinition, types: readonly TensorType[], attrs: Attrs): Trace {
  const { definition, guard } = op;
  const shapes = types.map(({ shape }) => shape);
  const wanted = applyRule(op, shapes, attrs);
  return guard("compose", () => {
    const trace = traceCallback(definition.name, types, (inputs) => {
      const results = requireSynchronous(definition.compose?.(inputs, attrs), "compose") ?? [];
      return onePerOutput(results, wanted.length).map((result, at) => {
        if (result instanceof Tensor) return checkResult(result, wanted[at], at);
        throw invalidArgument(`output ${at} must be a tensor, but is ${describe(result)}.`);
      });
    });
    if (!trace.graph.stateUse && !trace.captures.some(({ isSymbolic }) => isSymbolic)) return trace;
    throw invalidArgument("it may use only its inputs and constants: no variable, random number or traced tensor.");
  });
}

function keyOf(types: readonly TensorType[], names: readonly string[], attrs: Attrs): Key {
  const key = new Key();
  for (const type of types) key.add(typeKey(type));
  for (const name of names) {
    const value = attrs[name];
    // The text tells how the leaves are nested, but not which of NaN, the infinities and the zeros they are.
    for (const part of [JSON.stringify(value), ...leavesOf(value)]) key.add(part);
  }
  return key;
}

/** Gives the parts the op's gradient, in the way of `customGradient`. */
function withGradient(gradient: GradientFunction, inputs: readonly Tensor[], parts: Tensor[], attrs: Attrs): Tensor[] {
  const count = parts.length;
  const own: GradientFunction = (dys, forward, needed) => {
    const original = { inputs: forward.inputs.slice(count), outputs: forward.outputs.slice(0, count), attrs };
    return [...parts.map(() => null), ...gradient(dys.slice(0, count), original, needed.slice(count))];
  };
  return dispatch("IdentityN", [...parts, ...inputs], { [OWN_GRADIENT]: own }).slice(0, count);
}

export function composedOp(checked: CheckedDefinition): ImplementedOp {
  const { base } = checked;
  const traces = new KeyedCache<Trace>(MOST_TRACES);
  const traceFor = (types: readonly TensorType[], attrs: Attrs): Trace => {
    const key = keyOf(types, Object.keys(base.attrs), attrs);
    return traces.get(key) ?? traces.set(key, traceParts(checked, types, attrs));
  };
  const prepare = (inputs: readonly Tensor[], attrs: Attrs): [Trace["graph"], Tensor[]] => {
    const types = inputs.map(({ type }) => type);
    const { graph, captures } = traceFor(types, attrs);
    return [graph, [...inputs, ...captures]];
  };
  const gradientOfParts: GradientFunction = (dys, { inputs, attrs }, needed) => {
    const [parts, all] = prepare(inputs, attrs);
    const graph = keepingGraph(parts);
    const kept = new Map(replay(graph, all).entries());
    const seeds = seedsOf(dys);
    return differentiateGraph(graph, { inputs: all, kept }, seeds, needed);
  };
  const op: ImplementedOp = {
    ...base,
    gradient: base.gradient === undefined ? gradientOfParts : base.gradient,
    infer: (operands, attrs) => traceFor(operands.map(typeOfOperand), attrs).graph.results.map(({ type }) => type),
    task: (inputs, attrs, runner) => runner.runGraph(...prepare(inputs, attrs)),
    expand(inputs, attrs) {
      const parts = replay(...prepare(inputs, attrs));
      const gradient = gradientOf(op, attrs);
      if (gradient === gradientOfParts) return parts;
      return gradient
        ? withGradient(gradient, inputs, parts, attrs)
        : parts.map((part) => call("StopGradient", [part]));
    },
  };
  return op;
}
