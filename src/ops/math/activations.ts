// Activation functions, each with the op that computes its gradient.

import type { Expr } from "../../compiler/ir/expr.ts";
import { elementwise } from "../../compiler/ir/map.ts";
import {
  abs,
  add,
  and,
  div,
  exp,
  greater,
  less,
  log1p,
  max,
  min,
  mul,
  neg,
  select,
  sub,
  toExpr,
} from "../../compiler/ir/math.ts";
import { call } from "../../core/dispatch.ts";
import { type DType, FLOATS, INEXACT, REALS } from "../../core/dtype.ts";
import type { Tensor } from "../../core/tensor.ts";
import { attr } from "../../runtime/attr.ts";
import { defineOp } from "../../runtime/define-op.ts";
import { choose, conj, zerosLike } from "../gradient-support.ts";
import * as complex from "./complex-functions.ts";
import {
  commonShape,
  defineBackprop,
  defineBinary,
  defineUnary,
  type PartialGradient,
  type UnaryGradient,
} from "./define-elementwise.ts";
import { oneMinus } from "./gradient-parts.ts";
import { square } from "./real-functions.ts";

defineUnary("Sigmoid", {
  dtypes: INEXACT,
  compute: (x) => div(1, add(exp(neg(x)), 1)),
  onComplex: (z) => div(1, add(complex.exp(neg(z)), 1)),
  grad: (dy, _, y) => call("SigmoidGrad", [conj(y), dy]),
});

defineBackprop("SigmoidGrad", (y, dy) => mul(mul(dy, y), sub(1, y)), {
  x: (dz, y, dy) => dz.mul(conj(dy)).mul(oneMinus(conj(y).mul(2))),
  y: (dz, y) => call("SigmoidGrad", [conj(y), dz]),
});

interface Activation {
  readonly dtypes: readonly DType[];
  compute(x: Expr): Expr;
  readonly grad: UnaryGradient;
  /** The op NAMEGrad, which scales gradients by the slope at the activation's features or outputs. */
  readonly backprop: {
    readonly at: "features" | "outputs";
    compute(gradients: Expr, at: Expr): Expr;
    /** Its gradient for that second input. Without one, it has no gradient at all. */
    readonly curvature?: PartialGradient;
  };
}

function defineActivation(name: string, { dtypes, compute, grad, backprop }: Activation): void {
  defineUnary(name, { dtypes, names: ["features", "activations"], compute, grad });
  defineBinary(`${name}Grad`, {
    dtypes,
    names: ["gradients", backprop.at, "backprops"],
    sameShapes: true,
    compute: backprop.compute,
    grad: backprop.curvature && { x: (dz, _, at) => call(`${name}Grad`, [dz, at]), y: backprop.curvature },
  });
}

const noCurvature: PartialGradient = (_dz, _gradients, features) => zerosLike(features);

/** It multiplies, as TensorFlow does, so that a gradient that is NaN is not hidden. */
const masked = (dy: Expr, passes: Expr): Expr => mul(dy, select(passes, toExpr(1, dy.type), 0));

defineActivation("Relu", {
  dtypes: REALS,
  compute: (x) => max(x, 0),
  grad: (dy, _, y) => call("ReluGrad", [dy, y]),
  backprop: { at: "features", compute: (dy, x) => masked(dy, greater(x, 0)), curvature: noCurvature },
});

defineActivation("Relu6", {
  dtypes: REALS,
  compute: (x) => min(max(x, 0), 6),
  grad: (dy, _, y) => call("Relu6Grad", [dy, y]),
  backprop: {
    at: "features",
    compute: (dy, x) => masked(dy, and(greater(x, 0), less(x, 6))),
    curvature: noCurvature,
  },
});

/**
 * `scale * x` above zero, and `floor * (e^x - 1)` below. Not expm1: the gradient picks its side by the output's sign,
 * and TensorFlow's output is 0 for a tiny negative input.
 */
function defineExponentialUnit(name: string, scale: number, floor: number): void {
  defineActivation(name, {
    dtypes: FLOATS,
    compute: (x) => select(less(x, 0), mul(sub(exp(x), 1), floor), mul(x, scale)),
    grad: (dy, _, y) => call(`${name}Grad`, [dy, y]),
    backprop: {
      at: "outputs",
      compute: (dy, y) => mul(dy, select(less(y, 0), add(y, floor), scale)),
      curvature: (dz, dy, y) => choose(y.less(0), dz.mul(dy), 0),
    },
  });
}

// The constants of Klambauer and others, "Self-Normalizing Neural Networks" (2017).
const SELU_SCALE = 1.0507009873554805;
const SELU_ALPHA = 1.6732632423543772;

defineExponentialUnit("Elu", 1, 1);
defineExponentialUnit("Selu", SELU_SCALE, SELU_SCALE * SELU_ALPHA);

const softplusCurvature = (dz: Tensor, dy: Tensor, x: Tensor): Tensor =>
  dz.mul(dy).div(x.neg().exp().add(2).add(x.exp()));

defineActivation("Softplus", {
  dtypes: FLOATS,
  // exp(x) overflows float32 near x = 88.7, so only -|x| is exponentiated.
  compute: (x) => add(max(x, 0), log1p(exp(neg(abs(x))))),
  grad: (dy, x) => dy.mul(x.sigmoid()),
  backprop: { at: "features", compute: (dy, x) => div(dy, add(exp(neg(x)), 1)), curvature: softplusCurvature },
});

defineActivation("Softsign", {
  dtypes: FLOATS,
  compute: (x) => div(x, add(abs(x), 1)),
  // Not SoftsignGrad, which has no gradient of its own.
  grad: (dy, x) => dy.div(x.abs().add(1).square()),
  backprop: { at: "features", compute: (dy, x) => div(dy, square(add(abs(x), 1))) },
});

const LEAKY_ATTRS = { alpha: attr.float(Math.fround(0.2)), T: attr.type(FLOATS, "float32") };

const leak = (value: Expr, feature: Expr, alpha: number): Expr =>
  select(greater(feature, 0), value, mul(value, Math.fround(alpha)));

defineOp("LeakyRelu", {
  inputs: { features: "T" },
  outputs: { activations: "T" },
  attrs: LEAKY_ATTRS,
  takesOpenSizes: true,
  shape: ({ features }) => features.shape,
  lower: ({ features }, { alpha, T }) => elementwise([features], (x) => leak(x, x, alpha), T),
  grad: (dy, { features }, { attrs: { alpha } }) => ({ features: call("LeakyReluGrad", [dy, features], { alpha }) }),
});

defineOp("LeakyReluGrad", {
  inputs: { gradients: "T", features: "T" },
  outputs: { backprops: "T" },
  attrs: LEAKY_ATTRS,
  takesOpenSizes: true,
  shape: ({ gradients, features }) => commonShape([gradients, features], "gradients and features"),
  lower: ({ gradients, features }, { alpha, T }) =>
    elementwise([gradients, features], (dy, x) => leak(dy, x, alpha), T),
  grad: (dz, { features }, { attrs: { alpha } }) => ({
    gradients: () => call("LeakyReluGrad", [dz, features], { alpha }),
    features: () => zerosLike(features),
  }),
});
