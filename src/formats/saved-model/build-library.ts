// The functions of a SavedModel. Unlike a GraphDef's, they may have custom gradients and open the model's tables, since
// its graph of objects says what a gradient captures and how a table is filled.

import { getOrCreate } from "../../core/arrays.ts";
import type { OpGraph, OpNode } from "../../core/graph.ts";
import { getOp, OWN_GRADIENT } from "../../core/op.ts";
import type { Tensor } from "../../core/tensor.ts";
import { GradientTracer, type TracedGradient, valueTypeOf } from "../../graphdef/export/custom-gradient.ts";
import type { FunctionDefBuilder } from "../../graphdef/export/function-def.ts";
import { LibraryWriter, type WrittenFunction } from "../../graphdef/export/library.ts";
import { isOpenedByName } from "./saved-tables.ts";

/** As many as a trace follows. */
const MOST_NESTED_GRADIENTS = 4;

/** A tensor of a function, by the names that Python's loader gives the two. */
export interface TensorInFunction {
  readonly name: string;
  readonly concreteFunction: string;
}

export interface LibraryGradient extends TracedGradient {
  readonly functionName: string;
  /** What its IdentityN calls it. */
  readonly registeredName: string;
  /** One for each of `kept`. */
  readonly captured: readonly TensorInFunction[];
}

function addOp(builder: FunctionDefBuilder, name: string, input: string, attrs: Record<string, unknown>): string {
  const op = getOp(name);
  return builder.addNode({ name, op, inputs: [input], attrs, stateUse: op.stateUse(attrs) })[0];
}

export class ModelLibrary extends LibraryWriter {
  readonly gradients: LibraryGradient[] = [];
  private readonly tracers = new Map<OpGraph, GradientTracer>();
  private depth = 0;

  /** @param isSaved Whether a variable is among the model's. */
  constructor(private readonly isSaved: (handle: Tensor) => boolean) {
    super();
  }

  protected override addNode(within: WrittenFunction, node: OpNode, inputs: readonly string[]): string[] {
    const { name, op, attrs } = node;
    // Without this, Python's loader gives each node a table of its own.
    const shared = { ...attrs, use_node_name_sharing: true };
    if (isOpenedByName(node)) return within.builder.addNode({ name, op, inputs, attrs: shared, stateUse: "reads" });
    const gradient =
      op.name === "IdentityN" && attrs[OWN_GRADIENT] ? this.traceGradient(within.graph, node) : undefined;
    return gradient ? this.addWithGradient(within, node, inputs, gradient) : super.addNode(within, node, inputs);
  }

  /** A gradient may fail only when it is asked for. One that fails here is marked as not saved, and so does just that. */
  private traceGradient(graph: OpGraph, node: OpNode): TracedGradient | undefined {
    if (this.depth >= MOST_NESTED_GRADIENTS) return undefined;
    try {
      const gradient = getOrCreate(this.tracers, graph, () => new GradientTracer(graph)).trace(node);
      return gradient.handles.every(this.isSaved) ? gradient : undefined;
    } catch {
      return undefined;
    }
  }

  private addWithGradient(
    { builder, name: concreteFunction }: WrittenFunction,
    node: OpNode,
    inputs: readonly string[],
    gradient: TracedGradient,
  ): string[] {
    const { graph, passed, kept } = gradient;
    if (passed.length === 0) return [...inputs];
    const types = node.inputs.map(({ type }) => type);
    this.depth++;
    const functionName = this.add(graph);
    this.depth--;
    // A node of its own for each, since one that is captured twice, or is an argument, has no sure name in Python.
    const captured = kept.map((at) => {
      const [copy] = addOp(builder, "Identity", inputs[at], { T: types[at].dtype }).split(":");
      return { name: `${copy}:0`, concreteFunction };
    });
    const registeredName = `CustomGradient-${this.gradients.length + 1}`;
    this.gradients.push({ ...gradient, functionName, registeredName, captured });

    const T = passed.map((at) => valueTypeOf(types[at]).dtype);
    const values = passed.map((at, place) =>
      types[at].dtype === "resource" ? addOp(builder, "ReadVariableOp", inputs[at], { dtype: T[place] }) : inputs[at],
    );
    const { name, op } = node;
    const outputs = builder.addNode({ name, op, inputs: values, attrs: { T }, gradientName: registeredName });
    return inputs.map((input, at) => outputs[passed.indexOf(at)] ?? input);
  }
}
