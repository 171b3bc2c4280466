// The `losses` namespace. Each takes the labels first, and gives the mean over the batch as a scalar.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { isFloat } from "../core/dtype.ts";
import { checkNoOptions, checkOptions } from "../core/options.ts";
import type { Tensor } from "../core/tensor.ts";
import {
  sigmoidCrossEntropyWithLogits,
  softmaxCrossEntropyWithLogits,
  sparseSoftmaxCrossEntropyWithLogits,
} from "../ops/api/nn.ts";
import { requireSameShape } from "../ops/nn/support.ts";
import { checkNumber } from "./checks.ts";

/** Labels are often stored as integers or booleans. */
function asFloats(labels: TensorLike, predictions: TensorLike): [Tensor, Tensor] {
  const predicted = toTensor(predictions);
  const given = toTensor(labels, predicted.dtype);
  return [isFloat(given.dtype) ? given : given.cast(predicted.dtype), predicted];
}

function errorsOf(caller: string, labels: TensorLike, predictions: TensorLike): Tensor {
  const [wanted, predicted] = asFloats(labels, predictions);
  requireSameShape(caller, wanted, predicted);
  return predicted.sub(wanted);
}

/** The mean of the squared differences. */
export function meanSquaredError(labels: TensorLike, predictions: TensorLike, ...surplus: []): Tensor {
  checkNoOptions("meanSquaredError", surplus.at(0));
  return errorsOf("meanSquaredError", labels, predictions).square().mean();
}

/** The mean of the absolute differences. */
export function meanAbsoluteError(labels: TensorLike, predictions: TensorLike, ...surplus: []): Tensor {
  checkNoOptions("meanAbsoluteError", surplus.at(0));
  return errorsOf("meanAbsoluteError", labels, predictions).abs().mean();
}

/** Half the squared difference up to `delta`, which is 1 by default, and linear beyond. */
export function huber(labels: TensorLike, predictions: TensorLike, options: { delta?: number } = {}): Tensor {
  const { delta = 1 } = checkOptions("huber", options, ["delta"]);
  checkNumber("huber", "a positive number", "delta", delta);
  const size = errorsOf("huber", labels, predictions).abs();
  const inner = size.minimum(delta);
  return inner.mul(size.sub(inner.mul(0.5))).mean();
}

/** For yes-or-no labels of the logits' shape. The model must not end in a sigmoid. */
export function sigmoidCrossEntropy(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  checkNoOptions("sigmoidCrossEntropy", surplus.at(0));
  return sigmoidCrossEntropyWithLogits(...asFloats(labels, logits)).mean();
}

/** For one-hot labels, or other probabilities, of the logits' shape. The model must not end in a softmax. */
export function softmaxCrossEntropy(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  checkNoOptions("softmaxCrossEntropy", surplus.at(0));
  return softmaxCrossEntropyWithLogits(...asFloats(labels, logits)).mean();
}

/** For labels that are the numbers of classes. The model must not end in a softmax. */
export function sparseSoftmaxCrossEntropy(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  checkNoOptions("sparseSoftmaxCrossEntropy", surplus.at(0));
  return sparseSoftmaxCrossEntropyWithLogits(labels, logits).mean();
}
