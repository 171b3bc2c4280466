// Exponentials, logarithms, roots and reciprocals.

import type { Expr } from "../../compiler/ir/expr.ts";
import { conjugate, div, equal, exp, expm1, log, log1p, mul, neg, select, sqrt } from "../../compiler/ir/math.ts";
import { call } from "../../core/dispatch.ts";
import { INEXACT } from "../../core/dtype.ts";
import type { Tensor } from "../../core/tensor.ts";
import { conj } from "../gradient-support.ts";
import * as complex from "./complex-functions.ts";
import { defineBackprop, defineBinary, defineUnary } from "./define-elementwise.ts";
import { square } from "./real-functions.ts";

const logOfAny = (x: Expr): Expr => (x.kind === "complex" ? complex.log(x) : log(x));
const log1pOfAny = (x: Expr): Expr => (x.kind === "complex" ? complex.log1p(x) : log1p(x));

/** Zero where `x` is, whatever the value would be there. */
const unlessZero = (x: Expr, value: Expr): Expr => select(equal(x, 0), 0, value);

defineUnary("Exp", { dtypes: INEXACT, compute: exp, onComplex: complex.exp, grad: (dy, _, y) => dy.mul(conj(y)) });

defineUnary("Expm1", {
  dtypes: INEXACT,
  compute: expm1,
  onComplex: complex.expm1,
  grad: (dy, x) => dy.mul(conj(x).exp()),
});

defineUnary("Log", { dtypes: INEXACT, compute: logOfAny, grad: (dy, x) => dy.div(conj(x)) });
defineUnary("Log1p", { dtypes: INEXACT, compute: log1pOfAny, grad: (dy, x) => dy.div(conj(x).add(1)) });

defineUnary("Sqrt", {
  dtypes: INEXACT,
  compute: sqrt,
  onComplex: complex.sqrt,
  grad: (dy, _, y) => call("SqrtGrad", [y, dy]),
});

defineBackprop("SqrtGrad", (y, dy) => unlessZero(dy, div(mul(dy, 0.5), conjugate(y))), {
  x: (dz, y, _, z) => conj(dz.div(y)).neg().mul(z),
  y: (dz, y) => dz.div(y).mul(0.5),
});

defineUnary("Rsqrt", {
  dtypes: INEXACT,
  compute: (x) => div(1, sqrt(x)),
  onComplex: complex.rsqrt,
  grad: (dy, _, y) => call("RsqrtGrad", [y, dy]),
});

defineBackprop("RsqrtGrad", (y, dy) => unlessZero(dy, mul(mul(mul(dy, -0.5), conjugate(y)), square(conjugate(y)))), {
  x: (dz, y, dy) => conj(dz).mul(-1.5).mul(dy).mul(conj(y).square()),
  y: (dz, y) => call("RsqrtGrad", [conj(y), dz]),
});

defineUnary(["Reciprocal", "Inv"], {
  dtypes: INEXACT,
  compute: (x) => div(1, x),
  grad: (dy, _, y) => call("ReciprocalGrad", [y, dy]),
});

defineBackprop(["ReciprocalGrad", "InvGrad"], (y, dy) => unlessZero(dy, mul(neg(square(conjugate(y))), dy)), {
  x: (dz, y, dy) => conj(dz).mul(-2).mul(dy).mul(conj(y)),
  y: (dz, y) => call("ReciprocalGrad", [conj(y), dz]),
});

const oneUnlessZero = (x: Tensor): Tensor => x.notEqual(0).cast(x.dtype);
const xDivY = (x: Tensor, y: Tensor): Tensor => call("Xdivy", [x, y]);

defineBinary("Xdivy", {
  dtypes: INEXACT,
  compute: (x, y) => unlessZero(x, div(x, y)),
  grad: { x: (dz, x, y) => xDivY(oneUnlessZero(x), y).mul(dz), y: (dz, x, y) => xDivY(x.neg(), y.square()).mul(dz) },
});

defineBinary("Xlogy", {
  dtypes: INEXACT,
  compute: (x, y) => unlessZero(x, mul(x, logOfAny(y))),
  grad: { x: (dz, x, y) => call("Xlogy", [oneUnlessZero(x), y]).mul(dz), y: (dz, x, y) => xDivY(x, y).mul(dz) },
});

defineBinary("Xlog1py", {
  dtypes: INEXACT,
  compute: (x, y) => unlessZero(x, mul(x, log1pOfAny(y))),
  grad: {
    x: (dz, x, y) => call("Xlog1py", [oneUnlessZero(x), y]).mul(dz),
    y: (dz, x, y) => xDivY(x, y.add(1)).mul(dz),
  },
});
