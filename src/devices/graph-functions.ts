// The functions that a context knows by name. Each counts how often it was added.

import type { TensorLike } from "../core/convert.ts";
import { describe } from "../core/describe.ts";
import type { DType } from "../core/dtype.ts";
import { invalidArgument } from "../core/errors.ts";
import type { OpGraph } from "../core/graph.ts";
import { findOp } from "../core/op.ts";
import type { PartialShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import type { FunctionDef } from "../proto/graph_pb.ts";

/** A parameter or a result of a function. */
export interface FunctionArgument {
  readonly name: string;
  readonly dtype: DType;
  /** Null if the rank is not known. */
  readonly shape: PartialShape | null;
}

/** A finished graph from tensors to tensors. It does not change, and lasts as long as anything refers to it. */
export abstract class GraphFunction {
  /** What a context knows it by. */
  abstract readonly name: string;
  /** What `call` takes, in order. */
  abstract readonly parameters: readonly FunctionArgument[];
  /** What `call` gives, in order. */
  abstract readonly results: readonly FunctionArgument[];
  /** For one that a `tf.function` gave, the handles of the variables and tables that it used. Pass them last. */
  abstract readonly captures: readonly Tensor[];
  /** @internal */
  abstract readonly graph: OpGraph;
  /** @internal The functions that it names, and last itself. */
  abstract readonly defs: readonly FunctionDef[];

  /** Runs it like an op: tapes record the call, and a trace takes in its body. */
  abstract call(inputs: readonly TensorLike[]): Tensor[];
  /** The bytes of a FunctionDef. Its branches and loops name further functions, which `toFunctionDefLibrary` has. */
  abstract toFunctionDef(): Uint8Array;
  /** The bytes of a FunctionDefLibrary: the functions that it names, and last itself. */
  abstract toFunctionDefLibrary(): Uint8Array;
  /** The text of a module in MLIR's `tf` dialect. */
  abstract toMlir(): string;
  /** @internal Whether the two have equal definitions. */
  abstract isSameAs(other: GraphFunction): boolean;
}

export class FunctionRegistry {
  private readonly entries = new Map<string, { readonly function: GraphFunction; count: number }>();

  get names(): string[] {
    return [...this.entries.keys()];
  }

  find(name: string): GraphFunction | undefined {
    return this.entries.get(name)?.function;
  }

  add(added: GraphFunction): void {
    if (!(added instanceof GraphFunction)) {
      throw invalidArgument(`addFunction: expected a GraphFunction, but got ${describe(added)}.`);
    }
    const { name } = added;
    if (findOp(name)) throw invalidArgument(`addFunction: ${name} is the name of an op.`);
    const entry = this.entries.get(name) ?? { function: added, count: 0 };
    if (entry.function !== added && !entry.function.isSameAs(added)) {
      throw invalidArgument(`addFunction: the context has another function named ${describe(name)}.`);
    }
    entry.count++;
    this.entries.set(name, entry);
  }

  remove(name: string): void {
    const entry = this.entries.get(name);
    if (!entry) throw invalidArgument(`removeFunction: the context has no function named ${describe(name)}.`);
    if (--entry.count === 0) this.entries.delete(name);
  }

  clear(): void {
    this.entries.clear();
  }
}
