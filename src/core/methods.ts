// The ops that tensors and variables have as methods. They dispatch by name, so that core imports no op.

import { range } from "./arrays.ts";
import { callBinary, type IntegersLike, type TensorLike, TensorSource, toIntegers, toTensors } from "./convert.ts";
import { call } from "./dispatch.ts";
import { checkDType, type DType, isComplex, isInteger, realPartOf } from "./dtype.ts";
import { locating } from "./errors.ts";
import { checkNoSurplus, checkOptions } from "./options.ts";
import { is } from "./rules.ts";
import { normalizeAxis } from "./shape.ts";
import { type SliceEntry, sliceTensor } from "./slicing.ts";
import type { Tensor } from "./tensor.ts";

/** For reductions such as `reduceSum`. */
export interface ReduceOptions {
  /** The axes to remove. By default, all. */
  axis?: IntegersLike;
  /** Whether to leave them with size 1 instead. */
  keepDims?: boolean;
}

/** For `argMax` and `argMin`. */
export interface ArgReduceOptions {
  /** 0 by default. */
  axis?: number;
  /** int64 by default. */
  dtype?: "int32" | "int64";
}

/** For `softmax` and `logSoftmax`. */
export interface SoftmaxOptions {
  /** The axis of the classes. By default the last. */
  axis?: number;
}

/** For `matMul`. */
export interface MatMulOptions {
  /** Whether to swap the last two axes of the first operand. False by default. */
  transposeA?: boolean;
  /** The same for the second. */
  transposeB?: boolean;
}

/** @internal */
export const AXIS_RULES = { axis: is.checkedInUse };
/** @internal */
export const REDUCE_RULES = { ...AXIS_RULES, keepDims: is.flag };
const ARG_REDUCE_RULES = { ...AXIS_RULES, dtype: is.dtype };
const MAT_MUL_RULES = { transposeA: is.flag, transposeB: is.flag };

function allAxes(x: Tensor): Tensor {
  if (x.rank !== null) return toIntegers(range(0, x.rank));
  return call("Range", [toIntegers(0), call("Rank", [x]), toIntegers(1)]);
}

function callReduction(name: string, x: Tensor, options: ReduceOptions): Tensor {
  const { axis, keepDims } = checkOptions(name, options, REDUCE_RULES);
  return call(name, [x, axis === undefined ? allAxes(x) : toIntegers(axis)], { keep_dims: keepDims });
}

function callArgReduction(name: string, x: Tensor, options: ArgReduceOptions): Tensor {
  const { axis = 0, dtype } = checkOptions(name, options, ARG_REDUCE_RULES);
  return call(name, [x, toIntegers(axis)], { output_type: dtype });
}

/** Calls an op that works along the last axis. */
export function callAlongAxis(name: string, x: Tensor, options: SoftmaxOptions): Tensor {
  const { axis = -1 } = checkOptions(name, options, AXIS_RULES);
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
  /** `x + other`. Strings are joined. */
  add(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("add", surplus);
    return callBinary(this.dtype === "string" ? "Add" : "AddV2", this.read(), other);
  }

  /** `x - other`. */
  sub(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("sub", surplus);
    return callBinary("Sub", this.read(), other);
  }

  /** `x * other`. */
  mul(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("mul", surplus);
    return callBinary("Mul", this.read(), other);
  }

  /** Integers round toward zero. */
  div(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("div", surplus);
    return callBinary(isInteger(this.dtype) ? "Div" : "RealDiv", this.read(), other);
  }

  /** `x` to the power `exponent`. */
  pow(exponent: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("pow", surplus);
    return callBinary("Pow", this.read(), exponent);
  }

  /** The larger of each pair. */
  maximum(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("maximum", surplus);
    return callBinary("Maximum", this.read(), other);
  }

  /** The smaller of each pair. */
  minimum(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("minimum", surplus);
    return callBinary("Minimum", this.read(), other);
  }

  /** Where `x` equals `other`. */
  equal(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("equal", surplus);
    return callBinary("Equal", this.read(), other);
  }

  /** Where `x` does not equal `other`. */
  notEqual(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("notEqual", surplus);
    return callBinary("NotEqual", this.read(), other);
  }

  /** Where `x < other`. */
  less(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("less", surplus);
    return callBinary("Less", this.read(), other);
  }

  /** Where `x <= other`. */
  lessEqual(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("lessEqual", surplus);
    return callBinary("LessEqual", this.read(), other);
  }

  /** Where `x > other`. */
  greater(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("greater", surplus);
    return callBinary("Greater", this.read(), other);
  }

  /** Where `x >= other`. */
  greaterEqual(other: TensorLike, ...surplus: []): Tensor {
    checkNoSurplus("greaterEqual", surplus);
    return callBinary("GreaterEqual", this.read(), other);
  }

  /** `-x`. */
  neg(...surplus: []): Tensor {
    checkNoSurplus("neg", surplus);
    return call("Neg", [this.read()]);
  }

  /** The magnitude. */
  abs(...surplus: []): Tensor {
    checkNoSurplus("abs", surplus);
    if (isComplex(this.dtype)) return call("ComplexAbs", [this.read()], { Tout: realPartOf(this.dtype) });
    return call("Abs", [this.read()]);
  }

  /** `x * x`. */
  square(...surplus: []): Tensor {
    checkNoSurplus("square", surplus);
    return call("Square", [this.read()]);
  }

  /** The square root. */
  sqrt(...surplus: []): Tensor {
    checkNoSurplus("sqrt", surplus);
    return call("Sqrt", [this.read()]);
  }

  /** `1 / sqrt(x)`. */
  rsqrt(...surplus: []): Tensor {
    checkNoSurplus("rsqrt", surplus);
    return call("Rsqrt", [this.read()]);
  }

  /** e to the power `x`. */
  exp(...surplus: []): Tensor {
    checkNoSurplus("exp", surplus);
    return call("Exp", [this.read()]);
  }

  /** The natural logarithm. */
  log(...surplus: []): Tensor {
    checkNoSurplus("log", surplus);
    return call("Log", [this.read()]);
  }

  /** The sine. */
  sin(...surplus: []): Tensor {
    checkNoSurplus("sin", surplus);
    return call("Sin", [this.read()]);
  }

  /** The cosine. */
  cos(...surplus: []): Tensor {
    checkNoSurplus("cos", surplus);
    return call("Cos", [this.read()]);
  }

  /** The hyperbolic tangent. */
  tanh(...surplus: []): Tensor {
    checkNoSurplus("tanh", surplus);
    return call("Tanh", [this.read()]);
  }

  /** `1 / (1 + exp(-x))`. */
  sigmoid(...surplus: []): Tensor {
    checkNoSurplus("sigmoid", surplus);
    return call("Sigmoid", [this.read()]);
  }

  /** `max(x, 0)`. */
  relu(...surplus: []): Tensor {
    checkNoSurplus("relu", surplus);
    return call("Relu", [this.read()]);
  }

  /** `exp(x)`, scaled to sum to 1 along an axis. */
  softmax(options: SoftmaxOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("softmax", surplus);
    return callAlongAxis("Softmax", this.read(), options);
  }

  /** As `tf.reduceSum`. */
  sum(options: ReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("sum", surplus);
    return callReduction("Sum", this.read(), options);
  }

  /** As `tf.reduceMean`. */
  mean(options: ReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("mean", surplus);
    return callReduction("Mean", this.read(), options);
  }

  /** As `tf.reduceProd`. */
  prod(options: ReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("prod", surplus);
    return callReduction("Prod", this.read(), options);
  }

  /** As `tf.reduceMax`. */
  max(options: ReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("max", surplus);
    return callReduction("Max", this.read(), options);
  }

  /** As `tf.reduceMin`. */
  min(options: ReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("min", surplus);
    return callReduction("Min", this.read(), options);
  }

  /** As `tf.reduceAll`. */
  all(options: ReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("all", surplus);
    return callReduction("All", this.read(), options);
  }

  /** As `tf.reduceAny`. */
  any(options: ReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("any", surplus);
    return callReduction("Any", this.read(), options);
  }

  /** As `tf.argMax`. */
  argMax(options: ArgReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("argMax", surplus);
    return callArgReduction("ArgMax", this.read(), options);
  }

  /** As `tf.argMin`. */
  argMin(options: ArgReduceOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("argMin", surplus);
    return callArgReduction("ArgMin", this.read(), options);
  }

  /** The matrix product over the last two axes. The others are broadcast. */
  matMul(other: TensorLike, options: MatMulOptions = {}, ...surplus: []): Tensor {
    checkNoSurplus("matMul", surplus);
    const { transposeA, transposeB } = checkOptions("matMul", options, MAT_MUL_RULES);
    const [a, b] = toTensors([this.read(), other]);
    if (a.rank === 2 && b.rank === 2)
      return call("MatMul", [a, b], { transpose_a: transposeA, transpose_b: transposeB });
    // The batched op takes adjoints, so complex operands are conjugated to leave a plain transpose.
    const undoConjugate = (x: Tensor, transposed?: boolean): Tensor =>
      transposed && isComplex(x.dtype) ? call("Conj", [x]) : x;
    const operands = [undoConjugate(a, transposeA), undoConjugate(b, transposeB)];
    return call("BatchMatMulV2", operands, { adj_x: transposeA, adj_y: transposeB });
  }

  /** As `tf.cast`. */
  cast(dtype: DType, ...surplus: []): Tensor {
    checkNoSurplus("cast", surplus);
    if (dtype === this.dtype) return this.read();
    return call("Cast", [this.read()], { DstT: locating("cast", () => checkDType(dtype)) });
  }

  /** One size may be -1, to take what is left. */
  reshape(shape: IntegersLike, ...surplus: []): Tensor {
    checkNoSurplus("reshape", surplus);
    return call("Reshape", [this.read(), toIntegers(shape)]);
  }

  /** Reorders the axes; by default it reverses them. */
  transpose(permutation?: IntegersLike, ...surplus: []): Tensor {
    checkNoSurplus("transpose", surplus);
    const x = this.read();
    if (permutation !== undefined) return call("Transpose", [x, toIntegers(permutation)]);
    return call("Transpose", [x, call("ReverseV2", [allAxes(x), toIntegers([0])])]);
  }

  /** Indexes as NumPy does: `x.slice(0, "1:3", "...", null, "::-1")` is `x[0, 1:3, ..., None, ::-1]`. */
  slice(...entries: SliceEntry[]): Tensor {
    return sliceTensor(this.read(), entries);
  }

  /** Adds an axis of size 1. */
  expandDims(axis: number, ...surplus: []): Tensor {
    checkNoSurplus("expandDims", surplus);
    return call("ExpandDims", [this.read(), toIntegers(axis)]);
  }

  /** Removes axes of size 1: the given ones, or all. */
  squeeze(options: { axis?: number | readonly number[] } = {}, ...surplus: []): Tensor {
    checkNoSurplus("squeeze", surplus);
    const { axis = [] } = checkOptions("squeeze", options, AXIS_RULES);
    return call("Squeeze", [this.read()], { squeeze_dims: [axis].flat() });
  }
}
