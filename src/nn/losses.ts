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

function meanOf(caller: string, losses: Tensor, sampleWeight: TensorLike | undefined, surplus: unknown[]): Tensor {
  checkNoOptions(caller, sampleWeight);
  checkNoSurplus(caller, surplus);
  return weightedMean(caller, losses, sampleWeight);
}

/** The softmax of one class is 1 whatever the logit, so the loss would be 0 and nothing would be learnt. */
function classLogits(caller: string, logits: TensorLike): Tensor {
  const scores = asLogits(caller, logits, "Softmax");
  if (scores.dims?.at(-1) !== 1) return scores;
  throw invalidArgument(`${caller}: the logits ${showShape(scores.dims)} have one class. Use sigmoidCrossEntropy.`);
}

/** The mean of the squared differences. */
export function meanSquaredError(
  labels: TensorLike,
  predictions: TensorLike,
  sampleWeight?: TensorLike,
  ...surplus: []
): Tensor {
  const caller = "meanSquaredError";
  return meanOf(caller, errorsOf(caller, labels, predictions).square(), sampleWeight, surplus);
}

/** The mean of the absolute differences. */
export function meanAbsoluteError(
  labels: TensorLike,
  predictions: TensorLike,
  sampleWeight?: TensorLike,
  ...surplus: []
): Tensor {
  const caller = "meanAbsoluteError";
  return meanOf(caller, errorsOf(caller, labels, predictions).abs(), sampleWeight, surplus);
}

const HUBER_OPTIONS = { delta: is.number({ above: 0 }), sampleWeight: is.checkedInUse };

/** Half the squared difference up to `delta`, which is 1 by default, and linear beyond. */
export function huber(
  labels: TensorLike,
  predictions: TensorLike,
  weightOrOptions?: TensorLike | { delta?: number; sampleWeight?: TensorLike },
  ...surplus: []
): Tensor {
  const options = isPlainObject(weightOrOptions) ? weightOrOptions : { sampleWeight: weightOrOptions };
  const { delta = 1, sampleWeight } = checkOptions("huber", options, HUBER_OPTIONS);
  if (typeof weightOrOptions === "number") {
    throw invalidArgument(`huber: give a number by name, as { delta: ${weightOrOptions} }.`);
  }
  const size = errorsOf("huber", labels, predictions).abs();
  const inner = size.minimum(delta);
  return meanOf("huber", inner.mul(size.sub(inner.mul(0.5))), sampleWeight as TensorLike | undefined, surplus);
}

/** For yes-or-no labels of the logits' shape. The model must not end in a sigmoid. */
export function sigmoidCrossEntropy(
  labels: TensorLike,
  logits: TensorLike,
  sampleWeight?: TensorLike,
  ...surplus: []
): Tensor {
  const caller = "sigmoidCrossEntropy";
  const losses = sigmoidCrossEntropyWithLogits(...asFloats(labels, asLogits(caller, logits, "Sigmoid")));
  return meanOf(caller, losses, sampleWeight, surplus);
}

/** For one-hot labels, or other probabilities, of the logits' shape. The model must not end in a softmax. */
export function softmaxCrossEntropy(
  labels: TensorLike,
  logits: TensorLike,
  sampleWeight?: TensorLike,
  ...surplus: []
): Tensor {
  const caller = "softmaxCrossEntropy";
  const losses = softmaxCrossEntropyWithLogits(...asFloats(labels, classLogits(caller, logits)));
  return meanOf(caller, losses, sampleWeight, surplus);
}

/** For labels that are the numbers of classes. The model must not end in a softmax. */
export function sparseSoftmaxCrossEntropy(
  labels: TensorLike,
  logits: TensorLike,
  sampleWeight?: TensorLike,
  ...surplus: []
): Tensor {
  const caller = "sparseSoftmaxCrossEntropy";
  return meanOf(
    caller,
    sparseSoftmaxCrossEntropyWithLogits(labels, classLogits(caller, logits)),
    sampleWeight,
    surplus,
  );
}
