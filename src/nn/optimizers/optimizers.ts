// The update rules. Their formulas and defaults are those of Keras.

import { call } from "../../core/dispatch.ts";
import { checkNoSurplus, copyOptions } from "../../core/options.ts";
import { is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";
import { fixSettings, OPTIMIZER_OPTIONS, Optimizer, type OptimizerOptions, type UpdateRule } from "./optimizer.ts";

/** What other libraries call the learning rate. */
const FOREIGN_NAMES = { lr: undefined, learning_rate: undefined };

const SHARE_KEPT = is.number({ least: 0, below: 1 });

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
}

const ADAM_OPTIONS = { ...OPTIMIZER_OPTIONS, beta1: SHARE_KEPT, beta2: SHARE_KEPT, epsilon: is.number({ above: 0 }) };
const ADAMW_OPTIONS = { ...ADAM_OPTIONS, weightDecay: is.orNull(ADAM_OPTIONS.weightDecay) };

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
    const { learningRate = 0.001, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-7 } = given;
    super(["m", "v"], { ...given, learningRate });
    this.#settings = { beta1, beta2, epsilon };
    fixSettings(this, { ...this.#settings, ...FOREIGN_NAMES });
  }

  protected rule(learningRate: Tensor, step: Tensor): UpdateRule {
    const { beta1, beta2, epsilon } = this.#settings;
    const steps = step.add(1);
    const correctedRate = learningRate.mul(gatheredWeight(beta2, steps).sqrt()).div(gatheredWeight(beta1, steps));
    return (gradient, { m, v }) => {
      const mean = m.mul(beta1).add(gradient.mul(1 - beta1));
      const meanSquare = v.mul(beta2).add(gradient.square().mul(1 - beta2));
      m.assign(mean);
      v.assign(meanSquare);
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
