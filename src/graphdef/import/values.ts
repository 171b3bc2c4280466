// What the importer passes from node to node, and what it gives the code that stands in for an op.

import { call } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import type { Op } from "../../core/op.ts";
import { Tensor } from "../../core/tensor.ts";
import type { NameAttrList, NodeProto } from "../../proto/graph_pb.ts";
import type { Node } from "./body.ts";
import type { Invocation } from "./invocation.ts";

/**
 * A TensorFlow 1 variable, which is here a resource variable. It is read by each op that uses it, even through an
 * Identity, because TensorFlow's Identity shares the variable's memory and so sees later updates.
 */
export class Reference {
  constructor(
    readonly handle: Tensor,
    readonly dtype: DType,
  ) {}

  read(): Tensor {
    return call("ReadVariableOp", [this.handle], { dtype: this.dtype });
  }
}

export type NodeValue = Tensor | Reference;

export const readAll = (values: readonly NodeValue[]): Tensor[] => values.map((value) => value.read());
export const handleOf = (value: NodeValue): Tensor => (value instanceof Tensor ? value : value.handle);

export interface NodeCall {
  readonly node: Node;
  /** With the attributes that it takes from the call of its function filled in. */
  readonly def: NodeProto;
  readonly inputs: readonly NodeValue[];
  readonly within: Invocation;
}

/** Gives a node's outputs by calling ops under the current interpreter. */
export type NodeHandler = (call: NodeCall) => readonly NodeValue[];
export type NodeHandlers = Readonly<Record<string, NodeHandler>>;

export type FunctionReference = Pick<NameAttrList, "name" | "attr">;

/** What the importer is handed from higher layers: chiefly the constructs that trace callbacks into graphs. */
export interface Constructs {
  cond(predicate: Tensor, ifTrue: () => Tensor[], ifFalse: () => Tensor[], name: string): Tensor[];
  switchCase(index: Tensor, branches: readonly (() => Tensor[])[], name: string): Tensor[];
  whileLoop(
    test: (variables: readonly Tensor[]) => Tensor,
    body: (variables: readonly Tensor[]) => Tensor[],
    initial: readonly Tensor[],
    name: string,
  ): Tensor[];
  /** Whether `registerGradient` has set the op's gradient. */
  hasRegisteredGradient(op: Op): boolean;
}
