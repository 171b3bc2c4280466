// The ops that tensors and variables have as methods. They dispatch by name, so that core imports no op.

import { range } from "./arrays.ts";
import { callBinary, type IntegersLike, type TensorLike, TensorSource, toIntegers, toTensors } from "./convert.ts";
import { call } from "./dispatch.ts";
import { type DType, isComplex, isInteger, realPartOf } from "./dtype.ts";
import { invalidArgument, locating } from "./errors.ts";
import { checkOptions } from "./options.ts";
import { normalizeAxis } from "./shape.ts";
import { type SliceEntry, sliceTensor } from "./slicing.ts";
import type { Tensor } from "./tensor.ts";

export interface ReduceOptions {
  /** The axes to remove. By default, all. */
  axis?: IntegersLike;
  /** Whether to leave them with size 1 instead. */
  keepDims?: boolean;
}

export interface ArgReduceOptions {
  /** 0 by default. */
  axis?: number;
  /** int64 by default. */
  dtype?: "int32" | "int64";
}

export interface SoftmaxOptions {
  /** The axis of the classes. By default the last. */
  axis?: number;
}

export interface MatMulOptions {
  transposeA?: boolean;
  transposeB?: boolean;
}

function allAxes(x: Tensor): Tensor {
  if (x.rank !== null) return toIntegers(range(0, x.rank));
  return call("Range", [toIntegers(0), call("Rank", [x]), toIntegers(1)]);
}

export function callReduction(name: string, x: Tensor, options: ReduceOptions): Tensor {
  const { axis, keepDims } = checkOptions(name, options, ["axis", "keepDims"]);
  return call(name, [x, axis === undefined ? allAxes(x) : toIntegers(axis)], { keep_dims: keepDims });
}

function callArgReduction(name: string, x: Tensor, options: ArgReduceOptions): Tensor {
  const { axis = 0, dtype } = checkOptions(name, options, ["axis", "dtype"]);
  return call(name, [x, toIntegers(axis)], { output_type: dtype });
}

/** Calls an op that works along the last axis. */
export function callAlongAxis(name: string, x: Tensor, options: SoftmaxOptions): Tensor {
  const { axis = -1 } = checkOptions(name, options, ["axis"]);
  if (axis === -1) return call(name, [x]);
  return locating(name, () => {
    const last = x.shape.length - 1;
    const chosen = normalizeAxis(axis, last + 1);
    const swap = range(0, last + 1)
      .with(chosen, last)
      .with(last, chosen);
    return call(name, [x.transpose(swap)]).transpose(swap);
  });
}

export abstract class TensorMethods extends TensorSource {
  add(other: TensorLike): Tensor {
    return callBinary(this.dtype === "string" ? "Add" : "AddV2", this.read(), other);
  }

  sub(other: TensorLike): Tensor {
    return callBinary("Sub", this.read(), other);
  }

  mul(other: TensorLike): Tensor {
    return callBinary("Mul", this.read(), other);
  }

  /** Integers round toward zero. */
  div(other: TensorLike): Tensor {
    return callBinary(isInteger(this.dtype) ? "Div" : "RealDiv", this.read(), other);
  }

  pow(exponent: TensorLike): Tensor {
    return callBinary("Pow", this.read(), exponent);
  }

  maximum(other: TensorLike): Tensor {
    return callBinary("Maximum", this.read(), other);
  }

  minimum(other: TensorLike): Tensor {
    return callBinary("Minimum", this.read(), other);
  }

  equal(other: TensorLike): Tensor {
    return callBinary("Equal", this.read(), other);
  }

  notEqual(other: TensorLike): Tensor {
    return callBinary("NotEqual", this.read(), other);
  }

  less(other: TensorLike): Tensor {
    return callBinary("Less", this.read(), other);
  }

  lessEqual(other: TensorLike): Tensor {
    return callBinary("LessEqual", this.read(), other);
  }

  greater(other: TensorLike): Tensor {
    return callBinary("Greater", this.read(), other);
  }

  greaterEqual(other: TensorLike): Tensor {
    return callBinary("GreaterEqual", this.read(), other);
  }

  neg(): Tensor {
    return call("Neg", [this.read()]);
  }

  abs(): Tensor {
    if (isComplex(this.dtype)) return call("ComplexAbs", [this.read()], { Tout: realPartOf(this.dtype) });
    return call("Abs", [this.read()]);
  }

  square(): Tensor {
    return call("Square", [this.read()]);
  }

  sqrt(): Tensor {
    return call("Sqrt", [this.read()]);
  }

  rsqrt(): Tensor {
    return call("Rsqrt", [this.read()]);
  }

  exp(): Tensor {
    return call("Exp", [this.read()]);
  }

  log(): Tensor {
    return call("Log", [this.read()]);
  }

  sin(): Tensor {
    return call("Sin", [this.read()]);
  }

  cos(): Tensor {
    return call("Cos", [this.read()]);
  }

  tanh(): Tensor {
    return call("Tanh", [this.read()]);
  }

  sigmoid(): Tensor {
    return call("Sigmoid", [this.read()]);
  }

  relu(): Tensor {
    return call("Relu", [this.read()]);
  }

  /** `exp(x)`, scaled to sum to 1 along an axis. */
  softmax(options: SoftmaxOptions = {}): Tensor {
    return callAlongAxis("Softmax", this.read(), options);
  }

  sum(options: ReduceOptions = {}): Tensor {
    return callReduction("Sum", this.read(), options);
  }

  mean(options: ReduceOptions = {}): Tensor {
    return callReduction("Mean", this.read(), options);
  }

  prod(options: ReduceOptions = {}): Tensor {
    return callReduction("Prod", this.read(), options);
  }

  max(options: ReduceOptions = {}): Tensor {
    return callReduction("Max", this.read(), options);
  }

  min(options: ReduceOptions = {}): Tensor {
    return callReduction("Min", this.read(), options);
  }

  all(options: ReduceOptions = {}): Tensor {
    return callReduction("All", this.read(), options);
  }

  any(options: ReduceOptions = {}): Tensor {
    return callReduction("Any", this.read(), options);
  }

  argMax(options: ArgReduceOptions = {}): Tensor {
    return callArgReduction("ArgMax", this.read(), options);
  }

  argMin(options: ArgReduceOptions = {}): Tensor {
    return callArgReduction("ArgMin", this.read(), options);
  }

  /** The matrix product over the last two axes. The others are broadcast. */
  matMul(other: TensorLike, options: MatMulOptions = {}): Tensor {
    const { transposeA, transposeB } = checkOptions("matMul", options, ["transposeA", "transposeB"]);
    const [a, b] = toTensors([this.read(), other]);
    if (a.rank === 2 && b.rank === 2)
      return call("MatMul", [a, b], { transpose_a: transposeA, transpose_b: transposeB });
    // The batched op takes adjoints, so complex operands are conjugated to leave a plain transpose.
    const undoConjugate = (x: Tensor, transposed?: boolean): Tensor =>
      transposed && isComplex(x.dtype) ? call("Conj", [x]) : x;
    const operands = [undoConjugate(a, transposeA), undoConjugate(b, transposeB)];
    return call("BatchMatMulV2", operands, { adj_x: transposeA, adj_y: transposeB });
  }

  cast(dtype: DType): Tensor {
    return dtype === this.dtype ? this.read() : call("Cast", [this.read()], { DstT: dtype });
  }

  /** One size may be -1, to take what is left. */
  reshape(shape: IntegersLike, ...surplus: []): Tensor {
    // Since -1 alone is a shape, reshape(-1, 2) would flatten without a word.
    if (surplus.length > 0) throw invalidArgument("reshape: the sizes go in one array, as in reshape([-1, 2]).");
    return call("Reshape", [this.read(), toIntegers(shape)]);
  }

  /** Reorders the axes; by default it reverses them. */
  transpose(permutation?: IntegersLike): Tensor {
    const x = this.read();
    if (permutation !== undefined) return call("Transpose", [x, toIntegers(permutation)]);
    return call("Transpose", [x, call("ReverseV2", [allAxes(x), toIntegers([0])])]);
  }

  /** Indexes as NumPy does: `x.slice(0, "1:3", "...", null, "::-1")` is `x[0, 1:3, ..., None, ::-1]`. */
  slice(...entries: SliceEntry[]): Tensor {
    return sliceTensor(this.read(), entries);
  }

  expandDims(axis: number): Tensor {
    return call("ExpandDims", [this.read(), toIntegers(axis)]);
  }

  /** Removes axes of size 1: the given ones, or all. */
  squeeze(options: { axis?: number | readonly number[] } = {}): Tensor {
    const { axis = [] } = checkOptions("squeeze", options, ["axis"]);
    return call("Squeeze", [this.read()], { squeeze_dims: [axis].flat() });
  }
}
