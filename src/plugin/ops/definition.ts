// What a user says about an op of their own.

import type { DType } from "../../core/dtype.ts";
import type { TensorData } from "../../core/elements.ts";
import type { Attrs, GradientFunction } from "../../core/op.ts";
import type { PartialShape, Shape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { ImplementedOp } from "../../runtime/implementation.ts";

/** An attribute of a custom op. */
export interface CustomOpAttr {
  readonly kind: "string" | "int" | "float" | "bool" | "type" | "shape";
  readonly isList?: boolean;
  /** Without one it is required, unless it is the dtype of an input. */
  readonly default?: unknown;
  readonly allowed?: readonly unknown[];
}

/** A tensor's elements, in the form that `data()` gives. */
export interface HostArray {
  readonly dtype: DType;
  readonly shape: Shape;
  readonly data: TensorData;
}

/** An op has either `compose` or `compute`. */
export interface CustomOp {
  /** A capital and then letters, digits or "_". */
  readonly name: string;
  /** In order: a name for each, with a dtype or the name of an attribute of kind "type". */
  readonly inputs: Readonly<Record<string, string>>;
  readonly outputs: Readonly<Record<string, string>>;
  readonly attrs?: Readonly<Record<string, CustomOpAttr>>;
  /**
   * Gives the shape of each output, or throws to refuse the call. Null is a size, or a whole shape, that is not known:
   * in the inputs while tracing, and in the outputs also if it depends on the data. `compose` needs no rule.
   */
  shape?(shapes: readonly PartialShape[], attrs: Attrs): readonly (PartialShape | null)[];
  /** Makes the outputs with other ops, which fuse with those around them. It is traced, and may use no state. */
  compose?(inputs: readonly Tensor[], attrs: Attrs): readonly Tensor[];
  /** Computes the outputs on the calling thread. One needs a `shape` only if the rule left that open. */
  compute?(
    inputs: readonly HostArray[],
    attrs: Attrs,
  ): readonly { readonly data: TensorData | readonly (number | bigint | boolean | string)[]; readonly shape?: Shape }[];
  /** Whether `compute` has effects or may give another result each time, and so must run once in each call. */
  readonly stateful?: boolean;
  /** As for `registerGradient`; null if it is not differentiable. By default that of `compose`, or none. */
  readonly gradient?: GradientFunction | null;
}

/** What the two kinds of op are made from. */
export interface CheckedDefinition {
  readonly definition: CustomOp;
  /** The record, but for its shape rule and its implementation. */
  readonly base: Omit<ImplementedOp, "infer">;
  /** Runs the user's code, and says whose it is if it fails. */
  guard<T>(what: string, run: () => T): T;
}
