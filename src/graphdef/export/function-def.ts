// Puts a FunctionDef together. Its stateful nodes are to run in the order in which they were added, while TensorFlow
// runs whatever is ready, so that order becomes control edges.

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { dtypeCode } from "../../core/dtype.ts";
import type { Attrs, Op, StateUse, TensorType } from "../../core/op.ts";
import { dtypesOf } from "../../core/signature.ts";
import { type FunctionDef, FunctionDefSchema, type NodeProto, type OpDef_ArgDefSchema } from "../../proto/graph_pb.ts";
import { shapeToProto } from "../../proto/tensors.ts";
import { attr } from "../../runtime/attr.ts";
import { SavedNames } from "./names.ts";
import { attrToProto, nodeToProto } from "./nodes.ts";

/** A tensor within the function. `ref` is "argument" or "node:output:0". */
export interface TypedRef {
  readonly ref: string;
  readonly type: TensorType;
}

interface NewNode {
  /** It is changed where it is taken or not valid. */
  readonly name: string;
  readonly op: Op;
  readonly inputs: readonly string[];
  /** All of them, with names for functions. */
  readonly attrs: Attrs;
  readonly stateUse?: StateUse;
  /** Names the node's custom gradient. */
  readonly gradientName?: string;
}

/** Says what a stateful node must wait for. Reads between two writes may run together. */
export class StateOrder {
  lastWrite: string | undefined = undefined;
  private reads: string[] = [];

  add(name: string, use: StateUse | undefined): string[] {
    if (!use) return [];
    const earlier = [this.lastWrite ?? [], use === "writes" ? this.reads : []].flat();
    if (use === "writes") [this.lastWrite, this.reads] = [name, []];
    else this.reads.push(name);
    return earlier.map((other) => `^${other}`);
  }
}

/** TensorFlow needs what a handle holds to differentiate through it. A table's holds two types: of a key, and of a value. */
function argumentOf(name: string, { dtype, contents }: TensorType): MessageInitShape<typeof OpDef_ArgDefSchema> {
  const first = dtype === "resource" && contents ? [contents] : [];
  const held = first.flatMap((type) => (type.dtype !== "variant" && type.contents ? [type, type.contents] : [type]));
  const handleData = held.map((type) => ({ dtype: dtypeCode(type.dtype), shape: shapeToProto(type.shape) }));
  return { name, type: dtypeCode(dtype), handleData };
}

export class FunctionDefBuilder {
  /** How the nodes so far use state. */
  stateUse: StateUse | undefined = undefined;
  private readonly names = new SavedNames();
  private readonly parameters: TypedRef[] = [];
  private readonly nodes: NodeProto[] = [];
  private readonly order = new StateOrder();

  /** Gives the parameter's reference. */
  addParameter(name: string, type: TensorType): string {
    const ref = this.names.take(name);
    this.parameters.push({ ref, type });
    return ref;
  }

  /** Gives a reference to each output. */
  addNode({ name: wanted, op, inputs, attrs, stateUse, gradientName }: NewNode): string[] {
    const name = this.names.takeForNode(wanted);
    const def = nodeToProto(name, op, [...inputs, ...this.order.add(name, stateUse)], attrs);
    if (gradientName) def.attr._gradient_op_type = attrToProto(gradientName, attr.string());
    this.nodes.push(def);
    if (stateUse && this.stateUse !== "writes") this.stateUse = stateUse;
    return op.outputs.flatMap((arg) => dtypesOf([arg], attrs).map((_, at) => `${name}:${arg.name}:${at}`));
  }

  finish(name: string, results: readonly TypedRef[]): FunctionDef {
    const outputArg = results.map(({ type }) => argumentOf(this.names.take("result"), type));
    const controlOutput = [this.order.lastWrite ?? []].flat();
    const shapes = this.parameters.map(({ type }) => type.shape);
    return create(FunctionDefSchema, {
      signature: {
        name,
        inputArg: this.parameters.map(({ ref, type }) => argumentOf(ref, type)),
        outputArg,
        isStateful: this.stateUse !== undefined,
        controlOutput,
      },
      nodeDef: this.nodes,
      ret: Object.fromEntries(outputArg.map((arg, at) => [arg.name, results[at].ref])),
      controlRet: Object.fromEntries(controlOutput.map((node) => [node, node])),
      attr: { _input_shapes: attrToProto(shapes, attr.shapes()) },
    });
  }
}
