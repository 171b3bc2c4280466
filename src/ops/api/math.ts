// Public elementwise functions. Those of several tensors broadcast them, and a plain number takes the others' dtype.

import { type TensorLike, toTensor, toTensors } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, isComplex, realPartOf } from "../../core/dtype.ts";
import { checkNoSurplus, checkOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { toTensorList } from "./arguments.ts";
import { type BinaryFunction, binary, binaryMethod, type UnaryFunction, unary } from "./elementwise.ts";

/** `x + y`. Strings are joined. */
export const add: BinaryFunction = binaryMethod("add");

/** `x - y`. */
export const subtract: BinaryFunction = binary("Sub");

/** `x * y`. */
export const multiply: BinaryFunction = binary("Mul");

/** `x / y`. Integers round toward zero, and dividing one by zero is an error. */
export const divide: BinaryFunction = binaryMethod("div");

/** `x / y`, or 0 where `y` is 0. */
export const divideNoNan: BinaryFunction = binary("DivNoNan");

/** `x * y`, or 0 where `y` is 0, even if `x` is NaN or infinite. */
export const multiplyNoNan: BinaryFunction = binary("MulNoNan");

/** `x / y`, rounded down. */
export const floorDiv: BinaryFunction = binary("FloorDiv");

/** The remainder of `floorDiv`, which has the sign of `y`. */
export const floorMod: BinaryFunction = binary("FloorMod");

/** `x` to the power `y`. An integer exponent must not be negative. */
export const pow: BinaryFunction = binary("Pow");

/** The squared magnitude of `x - y`. */
export const squaredDifference: BinaryFunction = binary("SquaredDifference");

/** The larger of each pair, or NaN if either is NaN. */
export const maximum: BinaryFunction = binary("Maximum");

/** The smaller of each pair, or NaN if either is NaN. */
export const minimum: BinaryFunction = binary("Minimum");

/** `-x`. */
export const negative: UnaryFunction = unary("Neg");

/** -1, 0 or 1; for a complex number, its direction. */
export const sign: UnaryFunction = unary("Sign");

/** `1 / x`. */
export const reciprocal: UnaryFunction = unary("Reciprocal");

/** `x * x`. */
export const square: UnaryFunction = unary("Square");

/** The square root. */
export const sqrt: UnaryFunction = unary("Sqrt");

/** `1 / sqrt(x)`. */
export const rsqrt: UnaryFunction = unary("Rsqrt");

/** Rounds down. */
export const floor: UnaryFunction = unary("Floor");

/** Rounds up. */
export const ceil: UnaryFunction = unary("Ceil");

/** Rounds to the nearest integer, and a half to the even one. */
export const round: UnaryFunction = unary("Round");

/** e to the power `x`. */
export const exp: UnaryFunction = unary("Exp");

/** `exp(x) - 1`, accurate near zero. */
export const expm1: UnaryFunction = unary("Expm1");

/** The natural logarithm. */
export const log: UnaryFunction = unary("Log");

/** `log(1 + x)`, accurate near zero. */
export const log1p: UnaryFunction = unary("Log1p");

/** `x * log(y)`, or 0 where `x` is 0. */
export const xlogy: BinaryFunction = binary("Xlogy");

/** `x * log1p(y)`, or 0 where `x` is 0. */
export const xlog1py: BinaryFunction = binary("Xlog1py");

/** The sine of an angle in radians. */
export const sin: UnaryFunction = unary("Sin");

/** The cosine of an angle in radians. */
export const cos: UnaryFunction = unary("Cos");

/** The tangent of an angle in radians. */
export const tan: UnaryFunction = unary("Tan");

/** The inverse sine. */
export const asin: UnaryFunction = unary("Asin");

/** The inverse cosine. */
export const acos: UnaryFunction = unary("Acos");

/** The inverse tangent. */
export const atan: UnaryFunction = unary("Atan");

/** The hyperbolic sine. */
export const sinh: UnaryFunction = unary("Sinh");

/** The hyperbolic cosine. */
export const cosh: UnaryFunction = unary("Cosh");

/** The hyperbolic tangent. */
export const tanh: UnaryFunction = unary("Tanh");

/** The inverse hyperbolic sine. */
export const asinh: UnaryFunction = unary("Asinh");

/** The inverse hyperbolic cosine. */
export const acosh: UnaryFunction = unary("Acosh");

/** The inverse hyperbolic tangent. */
export const atanh: UnaryFunction = unary("Atanh");

/** The error function. */
export const erf: UnaryFunction = unary("Erf");

/** `1 - erf(x)`, accurate for large `x`. */
export const erfc: UnaryFunction = unary("Erfc");

/** The inverse of `erf`. */
export const erfinv: UnaryFunction = unary("Erfinv");

/** The quantile function of the standard normal distribution. */
export const ndtri: UnaryFunction = unary("Ndtri");

/** The logarithm of the gamma function's magnitude. */
export const lgamma: UnaryFunction = unary("Lgamma");

/** The derivative of `lgamma`. */
export const digamma: UnaryFunction = unary("Digamma");

/** The angle of the point (x, y), from -π to π. */
export const atan2: (y: TensorLike, x: TensorLike) => Tensor = binary("Atan2");

/** The magnitude, which is real for a complex number. */
export function abs(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("abs", surplus);
  return toTensor(x).abs();
}

/** The sum of one or more tensors of one shape. */
export function addN(tensors: readonly TensorLike[], ...surplus: []): Tensor {
  checkNoSurplus("addN", surplus);
  return call("AddN", toTensorList("addN", tensors));
}

/** Limits each element to the range from `min` to `max`, which broadcast. NaN stays NaN. */
export function clipByValue(x: TensorLike, min: TensorLike, max: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("clipByValue", surplus);
  const [values, low, high] = toTensors([x, min, max]);
  return values.minimum(high).maximum(low);
}

/** Converts to another dtype. Floats round toward zero to integers, and integers that do not fit wrap. */
export function cast(x: TensorLike, dtype: DType, ...surplus: []): Tensor {
  checkNoSurplus("cast", surplus);
  return toTensor(x).cast(dtype);
}

/** The same bytes as another dtype. A narrower one adds a last axis, and a wider one removes it. */
export function bitcast(x: TensorLike, dtype: DType, ...surplus: []): Tensor {
  checkNoSurplus("bitcast", surplus);
  return call("Bitcast", [toTensor(x)], { type: dtype });
}

/** Complex numbers from float32 or float64 parts. */
export function complex(real: TensorLike, imag: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("complex", surplus);
  const parts = toTensors([real, imag]);
  return call("Complex", parts, { Tout: parts[0].dtype === "float64" ? "complex128" : "complex64" });
}

/** Applies an op that maps complex numbers to real ones, or else its meaning for real ones. */
function partOf(x: TensorLike, op: string, ofReal: (x: Tensor) => Tensor): Tensor {
  const z = toTensor(x);
  return isComplex(z.dtype) ? call(op, [z], { Tout: realPartOf(z.dtype) }) : ofReal(z);
}

/** The real part. */
export function real(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("real", surplus);
  return partOf(x, "Real", (value) => value);
}

/** The imaginary part, which is 0 for a real number. */
export function imag(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("imag", surplus);
  return partOf(x, "Imag", (value) => call("ZerosLike", [value]));
}

/** The angle in the complex plane, from -π to π. */
export function angle(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("angle", surplus);
  return partOf(x, "Angle", (value) => atan2(0, value));
}

/** The complex conjugate. A real tensor is returned as it is. */
export function conj(x: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("conj", surplus);
  const z = toTensor(x);
  return isComplex(z.dtype) ? call("Conj", [z]) : z;
}

/** Returns `x`, or throws INVALID_ARGUMENT with `message` if it, or later its gradient, holds a NaN or an infinity. */
export function checkNumerics(x: TensorLike, options: { message?: string } = {}, ...surplus: []): Tensor {
  checkNoSurplus("checkNumerics", surplus);
  const { message = "checkNumerics" } = checkOptions("checkNumerics", options, { message: is.text });
  return call("CheckNumerics", [toTensor(x)], { message });
}
