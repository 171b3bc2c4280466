// A kernel says what one of TensorFlow.js's kernels is in our ops.

import { toIntegers } from "../core/convert.ts";
import { call } from "../core/dispatch.ts";
import type { DType } from "../core/dtype.ts";
import { fromElements } from "../core/literal.ts";
import type { Shape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Tfjs } from "./peer.ts";

/** Inputs under TensorFlow.js's names for them. Kernels such as Concat get a list instead. */
export type Operands = Readonly<Record<string, Tensor>>;

export type Compute<Attrs, Inputs = Operands> = (inputs: Inputs, attrs: Attrs, tf: Tfjs) => Tensor | Tensor[];

export interface TfjsKernel {
  readonly compute: Compute<never, never>;
  readonly isTraced: boolean;
  /** The inputs that are usually a model's weights. */
  readonly weights: readonly string[];
  /** Whether even a single result is given as a list. */
  readonly givesList?: boolean;
}

export type TfjsKernels = Readonly<Record<string, TfjsKernel>>;

/** Runs op by op. For single ops, for host routines, and where the attributes tend to differ on every call. */
export function immediate<Attrs, Inputs = Operands>(compute: Compute<Attrs, Inputs>): TfjsKernel {
  return { compute, isTraced: false, weights: [] };
}

/** Is traced once for each combination of shapes, dtypes and attributes, and then runs as one fused program. */
export function traced<Attrs, Inputs = Operands>(compute: Compute<Attrs, Inputs>, weights: string[] = []): TfjsKernel {
  return { compute, isTraced: true, weights };
}

export const givingList = (kernel: TfjsKernel): TfjsKernel => ({ ...kernel, givesList: true });

/** The same kind of kernel for each name. */
export function kernelsFor(names: readonly string[], make: (name: string) => TfjsKernel): TfjsKernels {
  return Object.fromEntries(names.map((name) => [name, make(name)]));
}

/** All sizes are known, even in a trace. */
export const sizesOf = (x: Tensor): Shape => x.dims as Shape;

export const as = (dtype: DType, x: Tensor): Tensor => (x.dtype === dtype ? x : x.cast(dtype));

export const floats = (x: Tensor): Tensor => as("float32", x);

/** TensorFlow.js does arithmetic on booleans, as 0 and 1. */
export const numbers = (x: Tensor): Tensor => (x.dtype === "bool" ? x.cast("int32") : x);

/** Converts as a typed array does, so that a fraction is cut off rather than refused. */
export function scalar(value: number, dtype: DType): Tensor {
  return fromElements(dtype, [], dtype === "complex64" ? [value, 0] : [value]);
}

const WIDENING: readonly DType[] = ["bool", "int32", "float32", "complex64"];

/** Casts the tensors to the widest of their dtypes. */
export function promoted(...tensors: Tensor[]): Tensor[] {
  if (tensors.every((x) => x.dtype === tensors[0].dtype)) return tensors;
  const dtype = WIDENING[Math.max(0, ...tensors.map((x) => WIDENING.indexOf(x.dtype)))];
  return tensors.map((x) => as(dtype, x));
}

export const select = (condition: Tensor, a: Tensor, b: Tensor): Tensor => call("SelectV2", [condition, a, b]);

export function replacingNan(x: Tensor, value: number): Tensor {
  return x.dtype === "float32" ? select(call("IsNan", [x]), scalar(value, "float32"), x) : x;
}

export const pairs = (list: readonly Shape[]): Tensor => fromElements("int32", [list.length, 2], list.flat());

export function padWith(x: Tensor, paddings: readonly Shape[], value: number): Tensor {
  return call("PadV2", [x, pairs(paddings), scalar(value, x.dtype)]);
}

export function slice(x: Tensor, begin: Shape, size: Shape): Tensor {
  return call("Slice", [x, toIntegers(begin), toIntegers(size)]);
}
