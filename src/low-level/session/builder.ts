// The interpreter that turns op calls into the nodes of a graph that users build. Unlike a trace, it folds nothing away:
// every call is a node that can be fetched, fed or named as a target.

import { create } from "@bufbuild/protobuf";
import { type Interpreter, withInterpreter } from "../../core/dispatch.ts";
import { isHandle } from "../../core/dtype.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import type { OpNode } from "../../core/graph.ts";
import { type Attrs, functionAttrsOf, getOp, type Op } from "../../core/op.ts";
import { resolveCall } from "../../core/signature.ts";
import type { Tensor } from "../../core/tensor.ts";
import { currentChoices } from "../../devices/choices.ts";
import { type DeviceSpec, mergeSpecs, showSpec } from "../../devices/names.ts";
import { adaptControlFlow } from "../../graphdef/export/control-flow.ts";
import type { StateOrder } from "../../graphdef/export/function-def.ts";
import { LibraryWriter } from "../../graphdef/export/library.ts";
import { FunctionDefLibrarySchema, type NodeProto } from "../../proto/graph_pb.ts";
import { attr } from "../../runtime/attr.ts";
import type { GraphNode, Output, ResolvedCall } from "./node.ts";
import type { NodeStore } from "./store.ts";

/** It is not a registered op, since nothing can run it. */
export const PLACEHOLDER: Op = {
  ...getOp("PlaceholderWithDefault"),
  name: "Placeholder",
  inputs: [],
  attrs: { dtype: attr.type(), shape: attr.shape(null) },
};

export const takesFunctions = (op: Op): boolean => functionAttrsOf(op).length > 0;

/** What the nodes that one callback adds have in common. */
export interface BuildScope {
  /** Empty, or ends with a slash. */
  readonly prefix: string;
  readonly device: DeviceSpec;
  readonly controls: readonly string[];
  /** Absent if nodes that use state are not to wait for each other. */
  readonly order?: StateOrder;
}

export const OUTERMOST_SCOPE: BuildScope = { prefix: "", device: {}, controls: [] };

export class Builder implements Interpreter {
  readonly kind = "tracing";

  /** @param constants The outputs that stand for immediate tensors, by the ids of those. */
  constructor(
    readonly store: NodeStore,
    readonly scope: BuildScope,
    private readonly constants = new Map<number, Output>(),
  ) {}

  within(scope: Partial<BuildScope>): Builder {
    return new Builder(this.store, { ...this.scope, ...scope }, this.constants);
  }

  execute(op: Op, inputs: readonly Tensor[], given: Attrs, name = op.name): Tensor[] {
    const plain: Interpreter = {
      kind: this.kind,
      execute: (own, operands, attrs, wish = own.name) =>
        this.addCall(own, operands, attrs, this.freeName(wish)).outputs,
    };
    if (!takesFunctions(op)) return plain.execute(op, inputs, given, name);
    const node: OpNode = { name, op, attrs: this.resolve(op, inputs, given), inputs: [], outputs: [] };
    return [...withInterpreter(plain, op.name, () => adaptControlFlow(node, inputs))];
  }

  freeName(wanted: string): string {
    return this.store.freeName(this.scope.prefix + wanted);
  }

  /** Adds one node under exactly this name, after a constant for each immediate input. */
  addCall(op: Op, inputs: readonly Tensor[], given: Attrs, name: string): GraphNode {
    const { store, scope } = this;
    return store.transaction(() => {
      const call = { op, attrs: this.resolve(op, inputs, given) };
      const { def, shadows } = this.describe(name, call, inputs);
      const node = store.add(def, call);
      def.device = showSpec(mergeSpecs(currentChoices().device ?? {}, scope.device));
      const waits = scope.order?.add(name, op.stateUse(call.attrs)) ?? [];
      def.input.push(...new Set([...scope.controls.map((control) => `^${control}`), ...waits]));
      const outputs = op.name.startsWith(PLACEHOLDER.name) ? [store.inference.ofPlaceholder(def)] : shadows;
      for (const [index, shadow] of outputs.entries()) store.setOutput(node, index, shadow);
      return node;
    });
  }

  /** Makes a node a call that has the same first outputs, and more. */
  extend(node: GraphNode, op: Op, inputs: readonly Tensor[], given: Attrs): void {
    const call = { op, attrs: this.resolve(op, inputs, given) };
    const { def, shadows } = this.describe(node.name, call, inputs);
    def.device = node.device;
    def.input.push(...node.controlInputs.map((control) => `^${control}`));
    this.store.reform(node, def, call);
    for (const [index, shadow] of shadows.entries()) this.store.setOutput(node, index, shadow);
  }

  /** Lets an immediate tensor stand for an output whose value it is. */
  identify(value: Tensor, output: Output): void {
    this.constants.set(value.id, output);
  }

  /** An immediate tensor becomes a constant. */
  outputFor(tensor: Tensor, user: string): Output {
    if (tensor.isSymbolic) return this.store.outputOf(tensor);
    const known = this.constants.get(tensor.id);
    if (known && this.store.owns(known.node)) return known;
    if (isHandle(tensor.dtype)) {
      throw invalidArgument(
        `a graph cannot capture a ${tensor.dtype} from outside, because state belongs to the session that runs it. ` +
          "Make variables with graph.variable.",
      );
    }
    const attrs = { dtype: tensor.dtype, value: tensor.alias() };
    const name = this.store.freeName(`${user}/Const`);
    const constant = this.within({ controls: [] }).addCall(getOp("Const"), [], attrs, name).known[0] as Output;
    this.identify(tensor, constant);
    return constant;
  }

  private resolve(op: Op, inputs: readonly Tensor[], given: Attrs): Attrs {
    return locating(op.name, () => resolveCall(op, inputs, given));
  }

  private describe(name: string, call: ResolvedCall, inputs: readonly Tensor[]): { def: NodeProto; shadows: Tensor[] } {
    const sources = inputs.map((input) => this.outputFor(input, name));
    const operands = sources.map(({ shadow }) => shadow);
    const shadows = call.op === PLACEHOLDER ? [] : this.store.inference.ofCall(call.op, operands, call.attrs);
    const writer = new LibraryWriter();
    const names = sources.map((source) => source.name.replace(/:0$/, ""));
    const def = writer.writeNode({ ...call, name, inputs: [], outputs: [] }, name, names);
    if (writer.functions.length > 0) {
      this.store.functions.merge(create(FunctionDefLibrarySchema, { function: writer.functions }), [def]);
    }
    return { def, shadows };
  }
}
