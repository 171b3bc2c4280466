// `vmap` as an interpreter: a call on mapped tensors becomes calls, on the interpreter beneath, that serve all examples.

import { gradientOf } from "../../autodiff/registry.ts";
import { getOrCreate } from "../../core/arrays.ts";
import { currentInterpreter, type Interpreter, NO_ATTRS, withInterpreter } from "../../core/dispatch.ts";
import { locating } from "../../core/errors.ts";
import { graphsOf, isCallOp, type OpGraph, type OpNode } from "../../core/graph.ts";
import { type Attrs, type GradientFunction, getOp, type Op, OWN_GRADIENT, RESULT_COUNT } from "../../core/op.ts";
import { scope } from "../../core/scope.ts";
import { resolveCall } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import { isRandomDraw } from "../../ops/random/sources.ts";
import { TracedOperand } from "../tracer.ts";
import { type MappedBatch, toExamples } from "./batch.ts";
import { forEachExample } from "./each-example.ts";
import { isMapped } from "./mapped.ts";
import { mapOwnGradient } from "./own-gradient.ts";
import { type BatchingRule, type BatchingRules, hostFlags, leading, type MappedCall } from "./rule.ts";
import { axisRules, shapeRules } from "./rules/axes.ts";
import { controlRules } from "./rules/control.ts";
import { broadcasting, elementwiseRules } from "./rules/elementwise.ts";
import { imageRules } from "./rules/images.ts";
import { indexingRules } from "./rules/indexing.ts";
import { listRules } from "./rules/lists.ts";
import { productRules } from "./rules/products.ts";

/** Made on first use, so that a bundler drops the rules from a program that maps nothing. */
let tables: { readonly anyValues: BatchingRules; readonly arrays: BatchingRules } | undefined;

function ruleFor(mapped: MappedCall): BatchingRule | undefined {
  tables ??= {
    anyValues: { ...shapeRules(), ...listRules(), ...controlRules() },
    arrays: { ...elementwiseRules(), ...axisRules(), ...indexingRules(), ...productRules(), ...imageRules() },
  };
  const { op, attrs, inputs } = mapped;
  if (op.name === "IdentityN" && attrs[OWN_GRADIENT]) return mapOwnGradient;
  if (Object.hasOwn(tables.anyValues, op.name)) return tables.anyValues[op.name];
  const isHost = hostFlags(mapped);
  const areArrays = inputs.every(
    (x, at) => x.tensor.dims && x.tensor.dtype !== "variant" && !(isHost[at] && isMapped(x)),
  );
  if (!areArrays) return undefined;
  if (op.elementwise) return op.elementwise === "broadcasting" ? broadcasting : leading();
  return Object.hasOwn(tables.arrays, op.name) ? tables.arrays[op.name] : undefined;
}

const drawingGraphs = new WeakMap<OpGraph, boolean>();

/** Whether it takes numbers from the global sequence, and so differs between examples whatever its inputs. */
function draws(node: Pick<OpNode, "op" | "attrs">): boolean {
  const drawsWithin = (graph: OpGraph): boolean => getOrCreate(drawingGraphs, graph, () => graph.nodes.some(draws));
  return isRandomDraw(node.op) || graphsOf(node).some((graph) => graph?.stateUse && drawsWithin(graph));
}

class Mapper implements Interpreter {
  readonly kind: Interpreter["kind"];

  constructor(
    private readonly batch: MappedBatch,
    private readonly beneath: Interpreter,
  ) {
    this.kind = beneath.kind;
  }

  execute(op: Op, inputs: readonly Tensor[], given: Attrs, name?: string): Tensor[] {
    const differs = inputs.some((x) => isMapped(this.batch.examplesOf(x))) || draws({ op, attrs: given });
    if (!differs) return this.beneath.execute(op, inputs, given, name);
    const attrs = locating(op.name, () => resolveCall(op, inputs, given));
    // A call adds nothing to the name of the node that failed inside it.
    const run = (): Tensor[] => this.map(op, inputs, attrs);
    const outputs = isCallOp(op.name) ? run() : locating(op.name, run);
    const gradient = gradientOf(op, attrs);
    const keepsGradient = gradient === op.gradient || (op.name === "IdentityN" && attrs[OWN_GRADIENT]);
    return keepsGradient || outputs.length === 0 ? outputs : this.withGradient(gradient, inputs, outputs, attrs);
  }

  private map(op: Op, tensors: readonly Tensor[], attrs: Attrs): Tensor[] {
    const { batch } = this;
    const operands = tensors.map((x) => new TracedOperand(x));
    const types = op.infer(operands, attrs);
    const inputs = tensors.map((x) => batch.examplesOf(x));
    const mapped = { batch, op, attrs, inputs, types, within };
    const run = (): Tensor[] => {
      const results = ruleFor(mapped)?.(mapped) ?? forEachExample(mapped);
      return results.map((result, at) => batch.tensorFor(toExamples(result), types[at]));
    };
    // Only the mapped tensors then hold the results, so that disposing one frees its memory.
    return withInterpreter(this.beneath, "vmap", () => scope(run));
  }

  /** A rule calls other ops, or on other shapes, so a gradient that was registered for the op is attached to its results. */
  private withGradient(
    gradient: GradientFunction | null | undefined,
    inputs: readonly Tensor[],
    outputs: readonly Tensor[],
    attrs: Attrs,
  ): Tensor[] {
    if (!gradient) return outputs.flatMap((output) => this.execute(getOp("StopGradient"), [output], NO_ATTRS));
    const count = outputs.length;
    const own: GradientFunction = (dys, forward, needed) => {
      const call = { inputs: forward.inputs.slice(count), outputs: forward.outputs.slice(0, count), attrs };
      return [...dys.slice(0, count).map(() => null), ...gradient(dys.slice(0, count), call, needed.slice(count))];
    };
    const marks = { [OWN_GRADIENT]: own, [RESULT_COUNT]: count };
    return this.execute(getOp("IdentityN"), [...outputs, ...inputs], marks).slice(0, count);
  }
}

/** Maps the ops that `run` calls, over the current interpreter. */
export function within<T>(batch: MappedBatch, run: () => T): T {
  batch.axis.depth++;
  try {
    return withInterpreter(new Mapper(batch, currentInterpreter()), "vmap", run);
  } finally {
    batch.axis.depth--;
  }
}
