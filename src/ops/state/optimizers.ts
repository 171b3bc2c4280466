// The update rules of TensorFlow's optimizer ops, which training signatures use.

import type { Expr } from "../../compiler/ir/expr.ts";
import {
  abs,
  add,
  div,
  equal,
  exp,
  greater,
  less,
  max,
  mul,
  neg,
  pow,
  select,
  sqrt,
  sub,
} from "../../compiler/ir/math.ts";
import { INEXACT } from "../../core/dtype.ts";
import type { Attrs } from "../../core/op.ts";
import { attr } from "../../runtime/attr.ts";
import { square } from "../math/real-functions.ts";
import { defineOptimizer, type Elements } from "./define-optimizer.ts";

/** Multiplies by the sign of `x`, which is zero for zero. */
const timesSignOf = (x: Expr, y: Expr): Expr => select(greater(x, 0), y, select(less(x, 0), neg(y), mul(x, y)));

/** A moving average after one more sample. */
const averaged = (mean: Expr, sample: Expr, decay: Expr): Expr => add(mean, mul(sub(sample, mean), sub(1, decay)));

/** Moves `x` toward zero, but not past it: the step that an L1 penalty takes. */
const shrunk = (x: Expr, amount: Expr): Expr => timesSignOf(x, max(sub(abs(x), max(amount, 0)), 0));

const NESTEROV = { use_nesterov: attr.bool(false) };

defineOptimizer("GradientDescent", {
  slots: ["var"],
  operands: ["alpha", "delta"],
  dtypes: INEXACT,
  rule: (x) => ({ var: sub(x.var, mul(x.grad, x.alpha)) }),
});

const MOMENTUM = {
  slots: ["var", "accum"],
  operands: ["lr", "grad", "momentum"],
  attrs: NESTEROV,
  dtypes: INEXACT,
  sparse: true,
};

defineOptimizer("Momentum", {
  ...MOMENTUM,
  rule: (x, { use_nesterov }) => {
    const accum = add(mul(x.accum, x.momentum), x.grad);
    const direction = use_nesterov ? add(x.grad, mul(accum, x.momentum)) : accum;
    return { accum, var: sub(x.var, mul(direction, x.lr)) };
  },
});

defineOptimizer("KerasMomentum", {
  ...MOMENTUM,
  rule: (x, { use_nesterov }) => {
    const advanced = (velocity: Expr): Expr => sub(mul(velocity, x.momentum), mul(x.grad, x.lr));
    const accum = advanced(x.accum);
    return { accum, var: add(x.var, use_nesterov ? advanced(accum) : accum) };
  },
});

const ADAM_OPERANDS = ["beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon", "grad"];

function adamMoments(x: Elements): Elements {
  return { m: averaged(x.m, x.grad, x.beta1), v: averaged(x.v, square(x.grad), x.beta2) };
}

function adamStep(x: Elements, direction: Expr, variance: Expr): Expr {
  const rate = div(mul(x.lr, sqrt(sub(1, x.beta2_power))), sub(1, x.beta1_power));
  return sub(x.var, div(mul(direction, rate), add(sqrt(variance), x.epsilon)));
}

defineOptimizer("Adam", {
  slots: ["var", "m", "v"],
  operands: ADAM_OPERANDS,
  attrs: NESTEROV,
  rule: (x, { use_nesterov }) => {
    const { m, v } = adamMoments(x);
    return { m, v, var: adamStep(x, use_nesterov ? averaged(m, x.grad, x.beta1) : m, v) };
  },
});

defineOptimizer("AdamWithAmsgrad", {
  slots: ["var", "m", "v", "vhat"],
  operands: ADAM_OPERANDS,
  rule: (x) => {
    const { m, v } = adamMoments(x);
    const vhat = max(x.vhat, v);
    return { m, v, vhat, var: adamStep(x, m, vhat) };
  },
});

defineOptimizer("AdaMax", {
  slots: ["var", "m", "v"],
  operands: ["beta1_power", "lr", "beta1", "beta2", "epsilon", "grad"],
  rule: (x) => {
    const m = averaged(x.m, x.grad, x.beta1);
    const v = max(mul(x.beta2, x.v), abs(x.grad));
    return { m, v, var: sub(x.var, mul(div(x.lr, sub(1, x.beta1_power)), div(m, add(v, x.epsilon)))) };
  },
});

defineOptimizer("Adadelta", {
  slots: ["var", "accum", "accum_update"],
  operands: ["lr", "rho", "epsilon", "grad"],
  sparse: true,
  rule: (x) => {
    const accum = averaged(x.accum, square(x.grad), x.rho);
    const change = mul(div(sqrt(add(x.accum_update, x.epsilon)), sqrt(add(accum, x.epsilon))), x.grad);
    return { accum, accum_update: averaged(x.accum_update, square(change), x.rho), var: sub(x.var, mul(change, x.lr)) };
  },
});

function adagrad(x: Elements, { update_slots }: Attrs): Elements {
  const accum = update_slots ? add(x.accum, square(x.grad)) : x.accum;
  return { accum, var: sub(x.var, div(mul(x.grad, x.lr), add(sqrt(accum), x.epsilon ?? 0))) };
}

const ADAGRAD = { slots: ["var", "accum"], attrs: { update_slots: attr.bool(true) }, sparse: true, rule: adagrad };

defineOptimizer("Adagrad", { ...ADAGRAD, operands: ["lr", "grad"] });
defineOptimizer("AdagradV2", { ...ADAGRAD, operands: ["lr", "epsilon", "grad"] });

defineOptimizer("AdagradDA", {
  slots: ["var", "gradient_accumulator", "gradient_squared_accumulator"],
  operands: ["grad", "lr", "l1", "l2", "global_step"],
  sparse: true,
  rule: (x) => {
    const sum = add(x.gradient_accumulator, x.grad);
    const squares = add(x.gradient_squared_accumulator, square(x.grad));
    const curvature = add(mul(mul(x.l2, x.global_step), x.lr), sqrt(squares));
    return {
      gradient_accumulator: sum,
      gradient_squared_accumulator: squares,
      var: div(neg(mul(x.lr, shrunk(sum, mul(x.global_step, x.l1)))), curvature),
    };
  },
});

function proximalStep(x: Elements, rate: Expr): Expr {
  return div(shrunk(sub(x.var, mul(x.grad, rate)), mul(rate, x.l1)), add(1, mul(rate, x.l2)));
}

defineOptimizer("ProximalGradientDescent", {
  slots: ["var"],
  operands: ["alpha", "l1", "l2", "delta"],
  sparse: true,
  rule: (x) => ({ var: proximalStep(x, x.alpha) }),
});

defineOptimizer("ProximalAdagrad", {
  slots: ["var", "accum"],
  operands: ["lr", "l1", "l2", "grad"],
  sparse: true,
  rule: (x) => {
    const accum = add(x.accum, square(x.grad));
    return { accum, var: proximalStep(x, div(x.lr, sqrt(accum))) };
  },
});

/** The centred variant has a slot for the mean gradient, and divides by the deviation from it. */
function rmsProp(x: Elements): Elements {
  const ms = averaged(x.ms, square(x.grad), x.rho);
  const mg = x.mg && averaged(x.mg, x.grad, x.rho);
  const variance = mg ? sub(ms, square(mg)) : ms;
  const mom = add(mul(x.mom, x.momentum), div(mul(x.grad, x.lr), sqrt(add(variance, x.epsilon))));
  return { mg, ms, mom, var: sub(x.var, mom) };
}

const RMS_PROP = { operands: ["lr", "rho", "momentum", "epsilon", "grad"], sparse: true, rule: rmsProp };

defineOptimizer("RMSProp", { ...RMS_PROP, slots: ["var", "ms", "mom"] });
defineOptimizer("CenteredRMSProp", { ...RMS_PROP, slots: ["var", "mg", "ms", "mom"] });

function ftrl(x: Elements, { multiply_linear_by_lr }: Attrs): Elements {
  // The slot `linear` may be kept multiplied by the rate, so that a rate of zero divides nothing.
  const timesRate = (term: Expr): Expr => (multiply_linear_by_lr ? mul(term, x.lr) : term);
  const overRate = (term: Expr): Expr => (multiply_linear_by_lr ? term : div(term, x.lr));
  const powerOf = (sum: Expr): Expr => select(equal(x.lr_power, -0.5), sqrt(sum), pow(sum, neg(x.lr_power)));
  const gradient = x.l2_shrinkage ? add(x.grad, mul(mul(2, x.l2_shrinkage), x.var)) : x.grad;
  const accum = add(x.accum, square(x.grad));
  const linear = add(x.linear, sub(timesRate(gradient), mul(overRate(sub(powerOf(accum), powerOf(x.accum))), x.var)));
  const curvature = add(overRate(powerOf(accum)), timesRate(mul(2, x.l2)));
  const l1 = timesRate(x.l1);
  return { accum, linear, var: select(greater(abs(linear), l1), div(neg(shrunk(linear, l1)), curvature), 0) };
}

const FTRL = {
  slots: ["var", "accum", "linear"],
  attrs: { multiply_linear_by_lr: attr.bool(false) },
  sparse: true,
  rule: ftrl,
};

defineOptimizer("Ftrl", { ...FTRL, operands: ["grad", "lr", "l1", "l2", "lr_power"] });
defineOptimizer("FtrlV2", { ...FTRL, operands: ["grad", "lr", "l1", "l2", "l2_shrinkage", "lr_power"] });

/** These scale the step by whether the gradient agrees in sign with its average. */
function signRule(scaleOf: (x: Elements, agreement: Expr) => Expr): (x: Elements) => Elements {
  return (x) => {
    const m = averaged(x.m, x.grad, x.beta);
    const agreement = timesSignOf(m, timesSignOf(x.grad, x.sign_decay));
    return { m, var: sub(x.var, mul(mul(x.lr, scaleOf(x, agreement)), x.grad)) };
  };
}

defineOptimizer("AddSign", {
  slots: ["var", "m"],
  operands: ["lr", "alpha", "sign_decay", "beta", "grad"],
  rule: signRule((x, agreement) => add(x.alpha, agreement)),
});

defineOptimizer("PowerSign", {
  slots: ["var", "m"],
  operands: ["lr", "logbase", "sign_decay", "beta", "grad"],
  rule: signRule((x, agreement) => exp(mul(x.logbase, agreement))),
});
