// A file holds a custom gradient as an IdentityN over a function's results and arguments, and a function that takes a
// gradient for each of those and then the tensors that it captured. This traces that function for a node that carries one.

import { gradientOf } from "../../autodiff/registry.ts";
import { takesGradient } from "../../autodiff/zeros.ts";
import { call } from "../../core/dispatch.ts";
import { isDifferentiable } from "../../core/dtype.ts";
import type { Edge, OpGraph, OpNode } from "../../core/graph.ts";
import { type GradientFunction, OWN_GRADIENT, type TensorType } from "../../core/op.ts";
import { isFullyKnown } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { shapeOf } from "../../ops/gradient-support.ts";
import { replay } from "../../trace/replay.ts";
import { traceCallback } from "../../trace/tracer.ts";
import { adaptControlFlow } from "./control-flow.ts";

/** Places are those among the node's inputs. */
export interface TracedGradient {
  /** Its parameters are for `passed`, `kept` and `handles`, in that order. Its results are for `given`. */
  readonly graph: OpGraph;
  /** The places that pass through the saved IdentityN: those whose outputs are used, and those that get a gradient. */
  readonly passed: readonly number[];
  readonly given: readonly number[];
  /** The places whose tensors it reads. */
  readonly kept: readonly number[];
  /** The variables that it reads although the node does not take them. */
  readonly handles: readonly Tensor[];
}

/** What the gradients of one graph's nodes depend on. */
export class GradientTracer {
  private readonly used: ReadonlySet<Edge>;
  /** Those that have a slope by a parameter. */
  private readonly sloping: Set<Edge>;

  constructor({ parameters, nodes, results }: OpGraph) {
    this.used = new Set([...results, ...nodes.flatMap(({ inputs }) => inputs)]);
    this.sloping = new Set(parameters.filter(({ type }) => isDifferentiable(type.dtype)));
    for (const { op, attrs, inputs, outputs } of nodes) {
      if (gradientOf(op, attrs) === null || !inputs.some((input) => this.sloping.has(input))) continue;
      for (const output of outputs) if (isDifferentiable(output.type.dtype)) this.sloping.add(output);
    }
  }

  /** It throws what the gradient throws. */
  trace(node: OpNode): TracedGradient {
    const types = node.inputs.map(({ type }) => type);
    const places = [...types.keys()];
    const seeded = places.filter((at) => this.used.has(node.outputs[at]) && isDifferentiable(types[at].dtype));
    let given: number[] = [];
    const whole = traceCallback("gradient", [...types, ...seeded.map((at) => types[at])], (parameters) => {
      const gradients = this.differentiate(node, seeded, parameters);
      given = places.filter((at) => gradients[at]);
      return given.map((at) => gradients[at] as Tensor);
    });

    const read = new Set([...whole.graph.results, ...whole.graph.nodes.flatMap(({ inputs }) => inputs)]);
    const kept = places.filter((at) => read.has(whole.graph.parameters[at]));
    const passed = places.filter((at) => seeded.includes(at) || given.includes(at));
    const parameterTypes = [...passed.map((at) => valueTypeOf(types[at])), ...kept.map((at) => types[at])];
    const { graph, captures } = traceCallback("custom_gradient", parameterTypes, (parameters) => {
      // No node reads the parameter that stands in for one that is not kept.
      const inputs = places.map((at) => parameters[passed.length + kept.indexOf(at)]);
      const seeds = seeded.map((at) => parameters[passed.indexOf(at)]);
      // A tensor that is made during a trace becomes a constant of it.
      const outside = whole.captures.map((captured) => (captured.dtype === "resource" ? captured : captured.alias()));
      return replay(whole.graph, [...inputs, ...seeds, ...outside], adaptControlFlow);
    });
    return { graph, passed, given, kept, handles: captures };
  }

  /** @param parameters The node's inputs, and then a gradient for each place in `seeded`. */
  private differentiate(node: OpNode, seeded: readonly number[], parameters: readonly Tensor[]): (Tensor | null)[] {
    const inputs = parameters.slice(0, node.inputs.length);
    const seeds = inputs.map((input, at) => {
      if (!seeded.includes(at)) return null;
      const seed = parameters[inputs.length + seeded.indexOf(at)];
      // For one result of several that a loss leaves out, Python passes zeros that have 1 for each unknown size.
      return seeded.length > 1 && !isFullyKnown(input.dims) ? call("BroadcastTo", [seed, shapeOf(input)]) : seed;
    });
    const needed = inputs.map((input, at) => takesGradient(input) && this.sloping.has(node.inputs[at]));
    if (seeded.length === 0 || !needed.includes(true)) return [];
    const gradient = node.attrs[OWN_GRADIENT] as GradientFunction;
    const gradients = gradient(seeds, { inputs, outputs: inputs, attrs: node.attrs }, needed);
    return gradients.map((found, at) => (needed[at] ? found : null));
  }
}

/** A variable passes through the saved IdentityN as its value. */
export const valueTypeOf = (type: TensorType): TensorType => (type.dtype === "resource" && type.contents) || type;
