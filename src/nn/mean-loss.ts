// Makes a loss of a function that gives each example's. `fit` tells by a function's `length` whether it takes sample
// weights, so that parameter must have no default.

import type { TensorLike } from "../core/convert.ts";
import { invalidArgument } from "../core/errors.ts";
import { isPlainObject } from "../core/nest.ts";
import { checkNoOptions, checkNoSurplus, checkOptions, copyOptions, type OptionRules } from "../core/options.ts";
import { is } from "../core/rules.ts";
import type { Tensor } from "../core/tensor.ts";
import { yesOrNoLosses } from "./labels.ts";
import { withGoal } from "./metrics/metric.ts";
import { weightedMean } from "./sample-weights.ts";

/** A loss that is the mean over the examples, each times its weight. */
export type MeanLoss = (
  labels: TensorLike,
  predictions: TensorLike,
  sampleWeight?: TensorLike,
  ...surplus: []
) => Tensor;

/** One that has options. Its third argument is the sample weights, or an object with them and the options. */
export interface LossWithOptions<Options> {
  (
    labels: TensorLike,
    predictions: TensorLike,
    weightOrOptions?: TensorLike | (Options & { sampleWeight?: TensorLike }),
    ...surplus: []
  ): Tensor;
  /** The loss with these options, to give to `fit`. */
  with(options: Options, ...surplus: []): MeanLoss;
}

/** For the cross-entropies. */
export interface SmoothingOptions {
  /** The share of each label's probability that is spread evenly over the classes. 0 by default. */
  labelSmoothing?: number;
}

const named = <T extends object>(name: string, loss: T): T =>
  withGoal("min", Object.defineProperty(loss, "name", { value: name }));

export function meanOf(
  name: string,
  losses: (caller: string, labels: TensorLike, predictions: TensorLike) => Tensor,
): MeanLoss {
  return named<MeanLoss>(name, (labels, predictions, sampleWeight, ...surplus) => {
    checkNoOptions(name, sampleWeight);
    checkNoSurplus(name, surplus);
    return weightedMean(name, losses(name, labels, predictions), sampleWeight);
  });
}

interface LossSpec<Options> {
  readonly rules: NoInfer<OptionRules<Options>>;
  readonly takesYesOrNo?: boolean;
  /** The option that other libraries take as the third argument. A number there is then refused. */
  readonly mistakenFor?: string;
  losses(caller: string, labels: TensorLike, predictions: TensorLike, options: Options): Tensor;
}

export function meanWithOptions<Options extends object>(
  name: string,
  { rules, takesYesOrNo, mistakenFor, losses }: LossSpec<Options>,
): LossWithOptions<Options> {
  type WithWeights = Options & { sampleWeight?: TensorLike };
  const allRules = { ...rules, sampleWeight: is.checkedInUse } as OptionRules<WithWeights>;
  const marked = <T extends object>(made: T): T => {
    if (takesYesOrNo) yesOrNoLosses.add(made);
    return made;
  };
  const loss = (
    labels: TensorLike,
    predictions: TensorLike,
    third?: TensorLike | WithWeights,
    ...surplus: []
  ): Tensor => {
    checkNoSurplus(name, surplus);
    const options = checkOptions(
      name,
      (isPlainObject(third) ? third : { sampleWeight: third }) as WithWeights,
      allRules,
    );
    if (typeof third === "number" && mistakenFor) {
      throw invalidArgument(`${name}: give a number by name, as { ${mistakenFor}: ${third} }.`);
    }
    return weightedMean(name, losses(name, labels, predictions, options), options.sampleWeight);
  };
  const withOptions = (given: Options, ...surplus: []): MeanLoss => {
    checkNoSurplus(`${name}.with`, surplus);
    const options = copyOptions(`${name}.with`, given, rules);
    return marked(meanOf(name, (...args) => losses(...args, options)));
  };
  return marked(named(name, Object.assign(loss, { with: withOptions })));
}
