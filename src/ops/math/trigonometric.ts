// Circular and hyperbolic functions, and their inverses.

import type { Expr } from "../../compiler/ir/expr.ts";
import { atan, cos, div, mul, sin, sub, tanh } from "../../compiler/ir/math.ts";
import { call } from "../../core/dispatch.ts";
import { FLOATS, INEXACT } from "../../core/dtype.ts";
import type { Tensor } from "../../core/tensor.ts";
import { conj } from "../gradient-support.ts";
import * as complex from "./complex-functions.ts";
import { defineBackprop, defineBinary, defineUnary, type UnaryGradient } from "./define-elementwise.ts";
import { oneMinus } from "./gradient-parts.ts";
import * as real from "./real-functions.ts";

/** `grad` sees the conjugates of the input and the output, as the gradient of a holomorphic function needs. */
function defineHolomorphic(
  name: string,
  compute: (x: Expr) => Expr,
  onComplex: (z: Expr) => Expr,
  grad: UnaryGradient,
): void {
  defineUnary(name, { dtypes: INEXACT, compute, onComplex, grad: (dy, x, y) => grad(dy, conj(x), conj(y)) });
}

const cosineFromSine = (x: Tensor): Tensor => oneMinus(x.square()).sqrt();
const tan = (x: Expr): Expr => div(sin(x), cos(x));

defineHolomorphic("Sin", sin, complex.sin, (dy, x) => dy.mul(x.cos()));
defineHolomorphic("Cos", cos, complex.cos, (dy, x) => dy.neg().mul(x.sin()));
defineHolomorphic("Tan", tan, complex.tan, (dy, x) => dy.div(x.cos().square()));
defineHolomorphic("Asin", real.asin, complex.asin, (dy, x) => dy.div(cosineFromSine(x)));
defineHolomorphic("Acos", real.acos, complex.acos, (dy, x) => dy.neg().div(cosineFromSine(x)));
defineHolomorphic("Atan", atan, complex.atan, (dy, x) => dy.div(x.square().add(1)));
defineHolomorphic("Sinh", real.sinh, complex.sinh, (dy, x) => dy.mul(call("Cosh", [x])));
defineHolomorphic("Cosh", real.cosh, complex.cosh, (dy, x) => dy.mul(call("Sinh", [x])));
defineHolomorphic("Tanh", tanh, complex.tanh, (dy, _, y) => call("TanhGrad", [y, dy]));
defineHolomorphic("Asinh", real.asinh, complex.asinh, (dy, _, y) => dy.div(call("Cosh", [y])));
defineHolomorphic("Acosh", real.acosh, complex.acosh, (dy, _, y) => dy.div(call("Sinh", [y])));
defineHolomorphic("Atanh", real.atanh, complex.atanh, (dy, x) => dy.div(oneMinus(x.square())));

defineBackprop("TanhGrad", (y, dy) => mul(dy, sub(1, real.square(y))), {
  x: (dz, y, dy) => dz.mul(-2).mul(conj(dy)).mul(conj(y)),
  y: (dz, y) => call("TanhGrad", [conj(y), dz]),
});

const overSquaredRadius = (dz: Tensor, y: Tensor, x: Tensor): Tensor => dz.div(x.square().add(y.square()));

defineBinary("Atan2", {
  dtypes: FLOATS,
  names: ["y", "x", "z"],
  compute: real.atan2,
  grad: {
    x: (dz, y, x) => x.mul(overSquaredRadius(dz, y, x)),
    y: (dz, y, x) => y.neg().mul(overSquaredRadius(dz, y, x)),
  },
});
