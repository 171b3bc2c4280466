// A node of a graph that users build. Its NodeDef is what it is; the rest is what was inferred about it.

import { invalidArgument } from "../../core/errors.ts";
import { mapLeaves } from "../../core/nest.ts";
import { type Attrs, findOp, type Op } from "../../core/op.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { Printable } from "../../core/printable.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attrFromProto, functionsIn } from "../../graphdef/import/attrs.ts";
import { parseTensorRef } from "../../graphdef/import/body.ts";
import type { NodeValue } from "../../graphdef/import/values.ts";
import type { NodeProto } from "../../proto/graph_pb.ts";

/** @internal */
export interface Output {
  readonly node: GraphNode;
  /** Such as "sum:0". */
  readonly name: string;
  /** What users hold. */
  readonly tensor: Tensor;
  /** What stands for it in shape inference. A small result that follows from constants is that result. */
  readonly shadow: NodeValue;
  /** Whether gradients were made for its constant value, so that another must not be fed. */
  isFixed?: boolean;
}

/** A node in the terms of the dispatch point, which gradient rules take. */
export interface ResolvedCall {
  readonly op: Op;
  readonly attrs: Attrs;
}

export const isControl = (input: string): boolean => input.startsWith("^");

/** One op in a `Graph`. */
export class GraphNode extends Printable {
  /** @internal An op that Millrace lacks has only those outputs whose dtype another node has told. */
  readonly known: (Output | undefined)[] = [];
  /** @internal Whether its op or one of its dtypes is unsupported, so that nothing could be inferred. */
  isOpaque = false;

  /** @internal */
  constructor(
    /** @internal */
    public def: NodeProto,
    /** @internal */
    readonly position: number,
    /** @internal Absent if it was imported. */
    public call?: ResolvedCall,
  ) {
    super();
  }

  /** It is unique in its graph. */
  get name(): string {
    return this.def.name;
  }

  /** TensorFlow's name for the op. */
  get op(): string {
    return this.def.op;
  }

  /** The device that was asked for, or "". */
  get device(): string {
    return this.def.device;
  }

  /** The names of the tensors that it takes, such as "x:0". */
  get inputs(): string[] {
    return this.def.input.filter((input) => !isControl(input)).map((input) => parseTensorRef(input).key);
  }

  /** The names of the nodes that run before it. */
  get controlInputs(): string[] {
    return this.def.input.filter(isControl).map((input) => input.slice(1));
  }

  /** Symbolic tensors, with the dtypes and shapes that were inferred. */
  get outputs(): Tensor[] {
    const gap = this.known.findIndex((output) => !output);
    return this.known.slice(0, gap < 0 ? undefined : gap).map((output) => (output as Output).tensor);
  }

  /** An attribute in the form that `executeOp` takes, or its default. A function is given by its name. */
  attr(name: string, ...surplus: []): unknown {
    checkNoSurplus("attr", surplus);
    const declared = findOp(this.op)?.attrs ?? {};
    const fallback = Object.hasOwn(declared, name) ? declared[name] : undefined;
    const proto = Object.hasOwn(this.def.attr, name) ? this.def.attr[name] : undefined;
    if (!proto && fallback?.default === undefined) {
      throw invalidArgument(`node "${this.name}" has no attribute ${String(name)}.`);
    }
    const functions = functionsIn(proto).map((one) => one.name);
    if (functions.length > 0) return proto?.value.case === "func" ? functions[0] : functions;
    const value = proto ? attrFromProto(proto, { kind: fallback?.kind ?? "string", isList: true }) : fallback?.default;
    return mapLeaves(value, (leaf) => {
      if (typeof leaf === "bigint") return Number.isSafeInteger(Number(leaf)) ? Number(leaf) : leaf;
      return fallback?.kind !== "float" && Number.isNaN(leaf) ? null : leaf;
    });
  }

  override toString(): string {
    return `${this.op} (node "${this.name}")`;
  }
}
