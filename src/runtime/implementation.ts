// How an op is computed: lowered to primitives, by a host routine, or by a task that runs other graphs.

import type { Expr } from "../compiler/ir/expr.ts";
import type { Index } from "../compiler/ir/indexing.ts";
import type { Value } from "../compiler/ir/value.ts";
import type { DType } from "../core/dtype.ts";
import type { ErrorCode } from "../core/errors.ts";
import type { OpGraph } from "../core/graph.ts";
import type { Attrs, Op, TensorType } from "../core/op.ts";
import type { Shape } from "../core/shape.ts";
import type { Task } from "../core/task.ts";
import type { Tensor } from "../core/tensor.ts";
import type { HostResult, HostTensor } from "./host.ts";

export interface OutputTypes {
  /** What the shape rule gave for each output. */
  readonly shapes: readonly Shape[];
  readonly dtypes: readonly DType[];
}

export interface Lowerer extends OutputTypes {
  /**
   * Makes the run fail with `code`, by default INVALID_ARGUMENT, unless `holds` is true of every element of `x`. Nothing
   * is returned or assigned if it fails. `describe` is given the first element that fails and its coordinates.
   */
  require(
    x: Value,
    holds: (element: Expr, index: Index[]) => Expr,
    describe: (element: number | bigint, coordinates: number[]) => string,
    code?: ErrorCode,
  ): void;
  /** The name of the variable behind a handle, and the value that it has at this point, if any. */
  variable(handle: Value): { readonly name: string; readonly dtype: DType; readonly value: Value | undefined };
  assign(handle: Value, value: Value): void;
  /** A uint32 [4] that is new on each run: a Philox key, then the upper half of a counter that no other op gets. */
  nextRandomDraw(): Value;
}

export interface Runner {
  /** Of the device. */
  readonly name: string;
  /** Such as "CPU". */
  readonly deviceType: string;
  /** Whether its tensors are on another machine, where only `runOp` can use them. */
  readonly isRemote?: boolean;
  /** Borrows the inputs. The caller owns the results, and disposes those that it does not return. */
  runGraph(graph: OpGraph, inputs: readonly Tensor[]): Task<Tensor[]>;
  /** Runs one op under the same rules. */
  runOp(op: Op, inputs: readonly Tensor[], attrs: Attrs): Task<Tensor[]>;
}

export interface ImplementedOp extends Op {
  readonly lower?: (inputs: readonly Value[], attrs: Attrs, context: Lowerer) => Value[];
  readonly host?: (inputs: readonly HostTensor[], attrs: Attrs, outputs: OutputTypes) => HostResult[];
  readonly task?: (inputs: readonly Tensor[], attrs: Attrs, context: Runner) => Task<Tensor[]>;
  /** Whether `lower` serves a call with these resolved attributes. */
  isLowered(attrs: Attrs): boolean;
  /** Where the host inputs of a lowered op are. Those after a list count from the end. */
  readonly hostPositions: readonly number[];
}

/** Every registered op is made by `defineOp`. */
export const implementationOf = (op: Op): ImplementedOp => op as ImplementedOp;

export function outputTypesOf(types: readonly TensorType[]): OutputTypes {
  return { shapes: types.map((type) => type.shape ?? []), dtypes: types.map((type) => type.dtype) };
}
