// Elementwise kernels. TensorFlow.js takes any real dtype where TensorFlow wants floats, and never fails on a value.

import { call } from "../../core/dispatch.ts";
import type { DType } from "../../core/dtype.ts";
import { decodeText } from "../../core/elements.ts";
import { fromElements } from "../../core/literal.ts";
import type { Tensor } from "../../core/tensor.ts";
import {
  as,
  floats,
  immediate,
  kernelsFor,
  numbers,
  promoted,
  replacingNan,
  scalar,
  select,
  type TfjsKernel,
  type TfjsKernels,
  traced,
} from "../kernel.ts";

const FUNCTIONS_OF_FLOATS = [
  ...["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Sin", "Sinh", "Tan", "Tanh"],
  ...["Exp", "Expm1", "Log", "Log1p", "Erf", "Reciprocal", "Rsqrt", "Sqrt", "Sigmoid", "Softplus", "Elu", "Selu"],
  ...["IsFinite", "IsInf", "IsNan"],
];

const realFloats = (x: Tensor): Tensor => (x.dtype === "complex64" ? x : floats(x));

/** Both operands in one dtype. */
function binary(kind: typeof traced, compute: (a: Tensor, b: Tensor) => Tensor): TfjsKernel {
  return kind(({ a, b }) => {
    const [left, right] = promoted(a, b);
    return compute(left, right);
  });
}

/** TensorFlow does not order strings, so each is replaced by its place among all of them. */
function placesInOrder(...tensors: Tensor[]): Tensor[] {
  const texts = tensors.map((x) => (x.storage.objects as Uint8Array[]).map(decodeText));
  const places = new Map([...new Set(texts.flat())].sort().map((text, place) => [text, place]));
  const placeOf = (text: string): number | undefined => places.get(text);
  return tensors.map((x, at) => fromElements("int32", x.sizes, texts[at].map(placeOf)));
}

function comparison(op: string): TfjsKernel {
  return binary(immediate, (a, b) => call(op, a.dtype === "string" ? placesInOrder(a, b) : [numbers(a), numbers(b)]));
}

const arithmetic = (op: string): TfjsKernel =>
  binary(immediate, (a, b) => as(a.dtype, call(op, [numbers(a), numbers(b)])));

/** Integers divided by zero give zero. */
function division(op: string, a: Tensor, b: Tensor): Tensor {
  if (a.dtype === "float32") return call(op, [a, b]);
  const isZero = numbers(b).equal(0);
  const result = call(op, [numbers(a), select(isZero, scalar(1, "int32"), numbers(b))]);
  return select(isZero, scalar(0, "int32"), result);
}

/** A negative power of an integer is a fraction that is cut off. */
function power(base: Tensor, exponent: Tensor): Tensor {
  if (base.dtype === "float32") return base.pow(exponent);
  const [a, b] = [numbers(base), numbers(exponent)];
  const vanishes = call("LogicalAnd", [b.less(0), a.abs().notEqual(1)]);
  return select(vanishes, scalar(0, "int32"), a.pow(b.abs()));
}

export const prelu = (x: Tensor, alpha: Tensor): Tensor => select(x.less(0), x.mul(floats(alpha)), x);

function clip(x: Tensor, least: number, most: number): Tensor {
  const wide = x.dtype === "float32" ? x : x.cast("float64");
  return as(x.dtype, wide.maximum(scalar(least, wide.dtype)).minimum(scalar(most, wide.dtype)));
}

export const ELEMENTWISE: TfjsKernels = {
  ...kernelsFor(FUNCTIONS_OF_FLOATS, (op) => immediate(({ x }) => call(op, [realFloats(x)]))),
  ...kernelsFor(["Abs", "Neg", "Square", "Relu", "Relu6"], (op) =>
    immediate(({ x }) => as(x.dtype, call(op, [numbers(x)]))),
  ),
  ...kernelsFor(["Ceil", "Floor", "Round"], (op) => immediate(({ x }) => (x.dtype === "float32" ? call(op, [x]) : x))),
  ...kernelsFor(["Sub", "Maximum", "Minimum", "SquaredDifference", "BitwiseAnd"], arithmetic),
  ...kernelsFor(["Less", "LessEqual", "Greater", "GreaterEqual"], comparison),
  ...kernelsFor(["Equal", "NotEqual", "LogicalAnd", "LogicalOr"], (op) =>
    binary(immediate, (a, b) => call(op, [a, b])),
  ),
  ...kernelsFor(["RealDiv", "Atan2"], (op) => binary(immediate, (a, b) => call(op, [realFloats(a), realFloats(b)]))),
  Add: arithmetic("AddV2"),
  Multiply: arithmetic("Mul"),
  FloorDiv: binary(traced, (a, b) => as("int32", division("FloorDiv", a, b))),
  Mod: binary(traced, (a, b) => division("FloorMod", a, b)),
  Pow: binary(traced, power),
  AddN: immediate((terms: Tensor[]) => as(terms[0].dtype, call("AddN", terms.map(numbers)))),
  LogicalNot: immediate(({ x }) => call("LogicalNot", [x])),
  Select: immediate(({ condition, t, e }) => call("Select", [condition, ...promoted(t, e)])),
  Cast: immediate(({ x }, { dtype }: { dtype: DType }) => as(dtype, x)),
  Identity: immediate(({ x }) => x),
  ZerosLike: immediate(({ x }) => call("ZerosLike", [x])),
  OnesLike: immediate(({ x }) => call("OnesLike", [x])),
  Sign: traced(({ x }) => as(x.dtype, call("Sign", [replacingNan(numbers(x), 0)]))),
  Step: traced(({ x: given }, { alpha }: { alpha: number }) => {
    const x = numbers(given);
    return select(x.greater(0), scalar(1, x.dtype), select(x.lessEqual(0), scalar(alpha, x.dtype), x));
  }),
  ClipByValue: traced(({ x }, attrs: { clipValueMin: number; clipValueMax: number }) =>
    clip(x, attrs.clipValueMin, attrs.clipValueMax),
  ),
  LeakyRelu: immediate(({ x }, { alpha }: { alpha: number }) => call("LeakyRelu", [floats(x)], { alpha })),
  Prelu: traced(({ x, alpha }) => prelu(floats(x), alpha)),
  EluGrad: immediate(({ dy, y }) => call("EluGrad", [dy, y])),
  Complex: immediate(({ real, imag }) => call("Complex", [floats(real), floats(imag)])),
  ComplexAbs: immediate(({ x }) => call("ComplexAbs", [x])),
  ...kernelsFor(["Real", "Imag", "FFT", "IFFT"], (op) => immediate(({ input }) => call(op, [input]))),
};
