// The update rules. Their formulas and defaults are those of Keras.

import { call } from "../../core/dispatch.ts";
import { checkNoSurplus, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import type { Variable } from "../../core/variable.ts";
import { fixSettings, OPTIMIZER_OPTIONS, Optimizer, type OptimizerOptions } from "./optimizer.ts";
import type { UpdateRule } from "./update.ts";

/** What other libraries call the learning rate. */
const FOREIGN_NAMES = { lr: undefined, learning_rate: undefined };

const SHARE_KEPT = is.number({ least: 0, below: 1 });
const EPSILON = is.number({ above: 0 });

/** For `SGD`. */
export interface SGDOptions extends OptimizerOptions {
  /** How much of the last step the next one keeps. 0 by default. */
  momentum?: number;
  /** Whether to step from where the momentum leads. */
  nesterov?: boolean;
}

const SGD_OPTIONS = { ...OPTIMIZER_OPTIONS, momentum: SHARE_KEPT, nesterov: is.flag };

/** Gradient descent, with optional momentum. The learning rate is 0.01 by default. */
export class SGD extends Optimizer {
  readonly #settings: { momentum: number; nesterov: boolean };

  constructor(options: SGDOptions = {}, ...surplus: []) {
    checkNoSurplus("SGD", surplus);
    const given = copyOptions("SGD", options, SGD_OPTIONS);
    const { learningRate = 0.01, momentum = 0, nesterov = false } = given;
    super(momentum > 0 ? ["velocity"] : [], { ...given, learningRate });
    this.#settings = { momentum, nesterov };
    if (momentum === 0) this.allowRows(SGD.prototype.rule);
    fixSettings(this, { ...this.#settings, ...FOREIGN_NAMES });
  }

  protected rule(learningRate: Tensor): UpdateRule {
    const { momentum, nesterov } = this.#settings;
    return (gradient, { velocity }) => {
      const descent = gradient.mul(learningRate);
      if (momentum === 0) return descent;
      const next = velocity.mul(momentum).add(descent);
      velocity.assign(next);
      return nesterov ? next.mul(momentum).add(descent) : next;
    };
  }
}

/** For `Adam` and `AdamW`. */
export interface AdamOptions extends OptimizerOptions {
  /** How much of the gradient's average each step keeps. 0.9 by default. */
  beta1?: number;
  /** The same for its square. 0.999 by default. */
  beta2?: number;
  /** Added to the root of the average square. 1e-7 by default. */
  epsilon?: number;
  /**
   * Whether a row whose gradient is all zeros keeps its weights and its averages. A step on an embedding then costs only
   * the rows that it used. False by default.
   */
  lazy?: boolean;
}

const ADAM_OPTIONS = { ...OPTIMIZER_OPTIONS, beta1: SHARE_KEPT, beta2: SHARE_KEPT, epsilon: EPSILON, lazy: is.flag };
const ADAMW_OPTIONS = { ...ADAM_OPTIONS, weightDecay: is.orNull(ADAM_OPTIONS.weightDecay) };

/** Gives the new value too. */
function moveAverage(average: Variable, value: Tensor, shareKept: number): Tensor {
  const next = average.mul(shareKept).add(value.mul(1 - shareKept));
  average.assign(next);
  return next;
}

/** `1 - beta ** steps`: the weight that an average which started at 0 has gathered. */
function gatheredWeight(beta: number, steps: Tensor): Tensor {
  return call("Expm1", [steps.mul(Math.log(beta))]).neg();
}

/** Adam (Kingma and Ba, 2015). The learning rate is 0.001 by default. */
export class Adam extends Optimizer {
  readonly #settings: Record<"beta1" | "beta2" | "epsilon", number>;

  constructor(options: AdamOptions = {}, ...surplus: []) {
    const { name } = new.target;
    checkNoSurplus(name, surplus);
    const given = copyOptions(name, options, ADAM_OPTIONS);
    const { learningRate = 0.001, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-7, lazy = false } = given;
    super(["m", "v"], { ...given, learningRate });
    this.#settings = { beta1, beta2, epsilon };
    if (lazy) this.allowRows(Adam.prototype.rule, true);
    fixSettings(this, { ...this.#settings, lazy, ...FOREIGN_NAMES });
  }

  protected rule(learningRate: Tensor, step: Tensor): UpdateRule {
    const { beta1, beta2, epsilon } = this.#settings;
    const steps = step.add(1);
    const correctedRate = learningRate.mul(gatheredWeight(beta2, steps).sqrt()).div(gatheredWeight(beta1, steps));
    return (gradient, { m, v }) => {
      const mean = moveAverage(m, gradient, beta1);
      const meanSquare = moveAverage(v, gradient.square(), beta2);
      return mean.mul(correctedRate).div(meanSquare.sqrt().add(epsilon));
    };
  }
}

/** Adam with decoupled weight decay (Loshchilov and Hutter, 2019). `weightDecay` is 0.004 by default. */
export class AdamW extends Adam {
  constructor(options: AdamOptions = {}, ...surplus: []) {
    checkNoSurplus("AdamW", surplus);
    const given = copyOptions("AdamW", options, ADAMW_OPTIONS);
    super({ ...given, weightDecay: given.weightDecay ?? 0.004 });
  }
}

/** For `Adagrad`. */
export interface AdagradOptions extends OptimizerOptions {
  /** What the sum of the gradients' squares starts from. 0.1 by default. */
  initialAccumulatorValue?: number;
  /** Added to that sum under its root. 1e-7 by default. */
  epsilon?: number;
}

const ADAGRAD_OPTIONS = { ...OPTIMIZER_OPTIONS, initialAccumulatorValue: is.number({ least: 0 }), epsilon: EPSILON };

/** Adagrad (Duchi, Hazan and Singer, 2011): a weight's steps shrink with its gradients so far. The rate is 0.001 by default. */
export class Adagrad extends Optimizer {
  readonly #epsilon: number;

  constructor(options: AdagradOptions = {}, ...surplus: []) {
    checkNoSurplus("Adagrad", surplus);
    const given = copyOptions("Adagrad", options, ADAGRAD_OPTIONS);
    const { learningRate = 0.001, initialAccumulatorValue = 0.1, epsilon = 1e-7 } = given;
    super({ accumulator: initialAccumulatorValue }, { ...given, learningRate });
    this.#epsilon = epsilon;
    this.allowRows(Adagrad.prototype.rule);
    fixSettings(this, { initialAccumulatorValue, epsilon, ...FOREIGN_NAMES });
  }

  protected rule(learningRate: Tensor): UpdateRule {
    return (gradient, { accumulator }) => {
      const squares = accumulator.add(gradient.square());
      accumulator.assign(squares);
      return gradient.mul(learningRate).div(squares.add(this.#epsilon).sqrt());
    };
  }
}

/** For `RMSprop`. */
export interface RMSpropOptions extends OptimizerOptions {
  /** How much of the gradient's average square each step keeps. 0.9 by default. */
  rho?: number;
  /** How much of the last step the next one keeps. 0 by default. */
  momentum?: number;
  /** Whether to take the gradient's variance in place of its average square. False by default. */
  centered?: boolean;
  /** Added to that under its root. 1e-7 by default. */
  epsilon?: number;
}

const RMSPROP_OPTIONS = {
  ...OPTIMIZER_OPTIONS,
  rho: SHARE_KEPT,
  momentum: SHARE_KEPT,
  centered: is.flag,
  epsilon: EPSILON,
};

/** Divides the gradient by the root of its recent average square. The learning rate is 0.001 by default. */
export class RMSprop extends Optimizer {
  readonly #settings: { rho: number; momentum: number; centered: boolean; epsilon: number };

  constructor(options: RMSpropOptions = {}, ...surplus: []) {
    checkNoSurplus("RMSprop", surplus);
    const given = copyOptions("RMSprop", options, RMSPROP_OPTIONS);
    const { learningRate = 0.001, rho = 0.9, momentum = 0, centered = false, epsilon = 1e-7 } = given;
    const slots = ["velocity", ...(momentum > 0 ? ["momentum"] : []), ...(centered ? ["averageGradient"] : [])];
    super(slots, { ...given, learningRate });
    this.#settings = { rho, momentum, centered, epsilon };
    fixSettings(this, { ...this.#settings, ...FOREIGN_NAMES });
  }

  protected rule(learningRate: Tensor): UpdateRule {
    const { rho, momentum, centered, epsilon } = this.#settings;
    return (gradient, slots) => {
      const meanSquare = moveAverage(slots.velocity, gradient.square(), rho);
      const mean = centered && moveAverage(slots.averageGradient, gradient, rho);
      // Rounding can make the variance of a steady gradient negative.
      const spread = mean ? meanSquare.sub(mean.square()).maximum(0) : meanSquare;
      const descent = gradient.mul(learningRate).div(spread.add(epsilon).sqrt());
      if (momentum === 0) return descent;
      const next = slots.momentum.mul(momentum).add(descent);
      slots.momentum.assign(next);
      return next;
    };
  }
}
