// The `losses` namespace. Each takes the labels first, and gives the mean over the batch as a scalar. `fit` tells by a
// function's `length` whether it takes sample weights, so that parameter must have no default.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { isDifferentiable, isFloat } from "../core/dtype.ts";
import { invalidArgument } from "../core/errors.ts";
import { isPlainObject } from "../core/nest.ts";
import { checkNoOptions, checkNoSurplus, checkOptions } from "../core/options.ts";
import { is } from "../core/rules.ts";
import { showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import {
  sigmoidCrossEntropyWithLogits,
  softmaxCrossEntropyWithLogits,
  sparseSoftmaxCrossEntropyWithLogits,
} from "../ops/api/nn.ts";
import { requireSameShape } from "../ops/nn/support.ts";
import { asLogits } from "./logits.ts";
import { weightedMean } from "./sample-weights.ts";

/** Labels are often stored as integers or booleans. A mean of integers would be rounded. */
function asFloats(labels: TensorLike, predictions: TensorLike): [Tensor, Tensor] {
  const output = toTensor(predictions);
  const predicted = isDifferentiable(output.dtype) ? output : output.cast("float32");
  const given = toTensor(labels, predicted.dtype);
  return [isFloat(given.dtype) ? given : given.cast(predicted.dtype), predicted];
}

function errorsOf(caller: string, labels: TensorLike, predictions: TensorLike): Tensor {
  const [wanted, predicted] = asFloats(labels, predictions);
  requireSameShape(caller, wanted, predicted);
  return predicted.sub(wanted);
}

type LossOfPredictions = (
  labels: TensorLike,
  predictions: TensorLike,
  sampleWeight?: TensorLike,
  ...surplus: []
) => Tensor;
type LossOfLogits = (labels: TensorLike, logits: TensorLike, sampleWeight?: TensorLike, ...surplus: []) => Tensor;

/** A loss that is the weighted mean of what `lossesOf` gives. */
function meanOf(name: string, lossesOf: typeof errorsOf): LossOfPredictions {
  const loss: LossOfPredictions = (labels, outputs, sampleWeight, ...surplus) => {
    checkNoOptions(name, sampleWeight);
    checkNoSurplus(name, surplus);
    return weightedMean(name, lossesOf(name, labels, outputs), sampleWeight);
  };
  return Object.defineProperty(loss, "name", { value: name });
}

/** The softmax of one class is 1 whatever the logit, so the loss would be 0 and nothing would be learnt. */
function classLogits(caller: string, logits: TensorLike): Tensor {
  const scores = asLogits(caller, logits, "Softmax");
  if (scores.dims?.at(-1) !== 1) return scores;
  throw invalidArgument(`${caller}: the logits ${showShape(scores.dims)} have one class. Use sigmoidCrossEntropy.`);
}

/** The mean of the squared differences. */
export const meanSquaredError: LossOfPredictions = meanOf("meanSquaredError", (...args) => errorsOf(...args).square());

/** The mean of the absolute differences. */
export const meanAbsoluteError: LossOfPredictions = meanOf("meanAbsoluteError", (...args) => errorsOf(...args).abs());

const HUBER_OPTIONS = { delta: is.number({ above: 0 }), sampleWeight: is.checkedInUse };

/** Half the squared difference up to `delta`, which is 1 by default, and linear beyond. */
export function huber(
  labels: TensorLike,
  predictions: TensorLike,
  weightOrOptions?: TensorLike | { delta?: number; sampleWeight?: TensorLike },
  ...surplus: []
): Tensor {
  checkNoSurplus("huber", surplus);
  const options = isPlainObject(weightOrOptions) ? weightOrOptions : { sampleWeight: weightOrOptions };
  const { delta = 1, sampleWeight } = checkOptions("huber", options, HUBER_OPTIONS);
  if (typeof weightOrOptions === "number") {
    throw invalidArgument(`huber: give a number by name, as { delta: ${weightOrOptions} }.`);
  }
  const size = errorsOf("huber", labels, predictions).abs();
  const inner = size.minimum(delta);
  return weightedMean("huber", inner.mul(size.sub(inner.mul(0.5))), sampleWeight as TensorLike | undefined);
}

/** For yes-or-no labels of the logits' shape. The model must not end in a sigmoid. */
export const sigmoidCrossEntropy: LossOfLogits = meanOf("sigmoidCrossEntropy", (caller, labels, logits) =>
  sigmoidCrossEntropyWithLogits(...asFloats(labels, asLogits(caller, logits, "Sigmoid"))),
);

/** For one-hot labels, or other probabilities, of the logits' shape. The model must not end in a softmax. */
export const softmaxCrossEntropy: LossOfLogits = meanOf("softmaxCrossEntropy", (caller, labels, logits) =>
  softmaxCrossEntropyWithLogits(...asFloats(labels, classLogits(caller, logits))),
);

/** For labels that are the numbers of classes. The model must not end in a softmax. */
export const sparseSoftmaxCrossEntropy: LossOfLogits = meanOf("sparseSoftmaxCrossEntropy", (caller, labels, logits) =>
  sparseSoftmaxCrossEntropyWithLogits(labels, classLogits(caller, logits)),
);
