// Changes of dtype: of the value, of the bytes' meaning, and between complex numbers and their parts.

import type { Expr } from "../../compiler/ir/expr.ts";
import { castTo, elementwise } from "../../compiler/ir/map.ts";
import { and, bitcast, complex, conjugate, imagPart, isNan, realPart, select } from "../../compiler/ir/math.ts";
import { call } from "../../core/dispatch.ts";
import {
  bytesPerElement,
  COMPLEXES,
  type DType,
  FRACTION_BITS,
  holdsObjects,
  INDICES,
  INEXACT,
  NUMBERS,
  realPartOf,
} from "../../core/dtype.ts";
import { invalidArgument, unimplemented } from "../../core/errors.ts";
import { broadcastShapes, showShape, sizesAgree } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { conj, scalarLike, sumToShapeOf } from "../gradient-support.ts";
import { abs, angle } from "./complex-functions.ts";
import type { UnaryGradient } from "./define-elementwise.ts";
import { divideOrZero } from "./gradient-parts.ts";

/** Clears the low bits of a float's fraction. A NaN is left alone, since it could turn into an infinity. */
function keepFractionBits(x: Expr, kept: number): Expr {
  if (x.kind === "complex") return complex(keepFractionBits(x.real, kept), keepFractionBits(x.imag, kept));
  const [bits, dropped] = x.type === "float32" ? [bitcast(x, "int32"), 23 - kept] : [bitcast(x, "int64"), 52 - kept];
  return select(isNan(x), x, bitcast(and(bits, -(2 ** dropped)), x.type));
}

defineOp("Cast", {
  inputs: { x: "SrcT" },
  outputs: { y: "DstT" },
  attrs: { SrcT: attr.type(), DstT: attr.type(), Truncate: attr.bool(false) },
  takesOpenSizes: true,
  shape: ({ x }, { SrcT, DstT }) => {
    if (SrcT === DstT || !(holdsObjects(SrcT) || holdsObjects(DstT))) return x.shape;
    throw unimplemented(`cannot cast ${SrcT} to ${DstT}. StringToNumber and AsString convert text.`);
  },
  foldSizes: ({ x }) => (INDICES.includes(x.dtype) ? x.partialValues : undefined),
  lower: ({ x }, { SrcT, DstT, Truncate }) => {
    const [had, kept] = [FRACTION_BITS[realPartOf(SrcT)], FRACTION_BITS[realPartOf(DstT)]];
    if (!Truncate || !had || !kept || had <= kept) return castTo(x, DstT);
    return elementwise([x], (element) => keepFractionBits(element, kept), DstT);
  },
  grad: (dy, { x }) => ({ x: INEXACT.includes(x.dtype) && INEXACT.includes(dy.dtype) ? dy.cast(x.dtype) : null }),
});

defineOp("Bitcast", {
  inputs: { input: "T" },
  outputs: { output: "type" },
  attrs: { T: attr.type(NUMBERS), type: attr.type(NUMBERS) },
  takesOpenSizes: true,
  shape: ({ input: { shape } }, { T, type }) => {
    const [from, to] = [bytesPerElement(T), bytesPerElement(type)];
    if (from >= to) return from === to ? shape : [...shape, from / to];
    if (sizesAgree(shape.at(-1) ?? 1, to / from)) return shape.slice(0, -1);
    throw invalidArgument(
      `to read ${T} as ${type}, the last axis must have size ${to / from}, but the shape is ${showShape(shape)}.`,
    );
  },
  lower: ({ input }, { type }, { shapes }) => input.reinterpret(type, shapes[0]),
});

function requireParts(whole: DType, part: DType): void {
  if (realPartOf(whole) === part) return;
  throw invalidArgument(`the parts of ${whole} are ${realPartOf(whole)}, not ${part}. Set Tout to match.`);
}

const PARTS = ["float32", "float64"] as const;

const partOf = (name: string, z: Tensor): Tensor => call(name, [z], { Tout: realPartOf(z.dtype) });

function fromParts(real: Tensor, imag: Tensor): Tensor {
  return call("Complex", [real, imag], { Tout: real.dtype === "float32" ? "complex64" : "complex128" });
}

const asReal = (x: Tensor): Tensor => fromParts(x, scalarLike(0, x));
const asImaginary = (x: Tensor): Tensor => fromParts(scalarLike(0, x), x);

defineOp("Complex", {
  inputs: { real: "T", imag: "T" },
  outputs: { out: "Tout" },
  attrs: { T: attr.type(PARTS, "float32"), Tout: attr.type(COMPLEXES, "complex64") },
  takesOpenSizes: true,
  shape: ({ real, imag }, { T, Tout }) => {
    requireParts(Tout, T);
    return broadcastShapes(real.shape, imag.shape);
  },
  lower: ({ real, imag }) => elementwise([real, imag], complex),
  grad: (dy, { real, imag }) => ({
    real: () => sumToShapeOf(partOf("Real", dy), real),
    imag: () => sumToShapeOf(partOf("Imag", dy), imag),
  }),
});

function defineRealValued(
  name: string,
  compute: (z: Expr) => Expr,
  grad: UnaryGradient,
  names: readonly [string, string] = ["input", "output"],
): void {
  const [input, output] = names as readonly ["input", "output"];
  defineOp(name, {
    inputs: { [input]: "T" } as { input: string },
    outputs: { [output]: "Tout" } as { output: string },
    attrs: { T: attr.type(COMPLEXES, "complex64"), Tout: attr.type(PARTS, "float32") },
    takesOpenSizes: true,
    shape: (inputs, { T, Tout }) => {
      requireParts(T, Tout);
      return inputs[input].shape;
    },
    lower: (inputs) => elementwise([inputs[input]], compute),
    grad: (dy, inputs, { outputs }) => ({ [input]: grad(dy, inputs[input], outputs[output]) }),
  });
}

defineRealValued("Real", realPart, asReal);
defineRealValued("Imag", imagPart, asImaginary);
defineRealValued("Angle", angle, (dy, z) => asImaginary(dy).div(conj(z)));
defineRealValued("ComplexAbs", abs, (dy, z, size) => divideOrZero(asReal(dy).mul(z), asReal(size)), ["x", "y"]);

defineOp("Conj", {
  inputs: { input: "T" },
  outputs: { output: "T" },
  attrs: { T: attr.type(COMPLEXES, "complex64") },
  takesOpenSizes: true,
  shape: ({ input }) => input.shape,
  lower: ({ input }) => elementwise([input], conjugate),
  grad: (dy) => ({ input: conj(dy) }),
});
