// The `losses` namespace. Each takes the labels first, and gives the mean over the batch as a scalar.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { call } from "../core/dispatch.ts";
import { invalidArgument } from "../core/errors.ts";
import { is } from "../core/rules.ts";
import { showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import {
  sigmoidCrossEntropyWithLogits,
  softmaxCrossEntropyWithLogits,
  sparseSoftmaxCrossEntropyWithLogits,
} from "../ops/api/nn.ts";
import { sizeOf } from "../ops/gradient-support.ts";
import { asFloats, errorsOf } from "./labels.ts";
import { asLogits } from "./logits.ts";
import { type LossWithOptions, type MeanLoss, meanOf, meanWithOptions, type SmoothingOptions } from "./mean-loss.ts";

/** The softmax of one class is 1 whatever the logit, so the loss would be 0 and nothing would be learnt. */
function classLogits(caller: string, logits: TensorLike): Tensor {
  const scores = asLogits(caller, logits, "Softmax");
  if (scores.dims?.at(-1) !== 1) return scores;
  throw invalidArgument(`${caller}: the logits ${showShape(scores.dims)} have one class. Use sigmoidCrossEntropy.`);
}

/** The mean of the squared differences. */
export const meanSquaredError: MeanLoss = meanOf("meanSquaredError", (...args) => errorsOf(...args).square());

/** The mean of the absolute differences. */
export const meanAbsoluteError: MeanLoss = meanOf("meanAbsoluteError", (...args) => errorsOf(...args).abs());

/** Half the squared difference up to `delta`, which is 1 by default, and linear beyond. */
export const huber: LossWithOptions<{ delta?: number }> = meanWithOptions("huber", {
  rules: { delta: is.number({ above: 0 }) },
  mistakenFor: "delta",
  losses(caller, labels, predictions, { delta = 1 }) {
    const size = errorsOf(caller, labels, predictions).abs();
    const inner = size.minimum(delta);
    return inner.mul(size.sub(inner.mul(0.5)));
  },
});

const SMOOTHING = { labelSmoothing: is.number({ least: 0, most: 1 }) };

/** Spreads a share of each label's probability evenly over the classes. */
function smoothed(labels: Tensor, classes: number | Tensor, { labelSmoothing }: SmoothingOptions): Tensor {
  if (!labelSmoothing) return labels;
  const each = toTensor(labelSmoothing, labels.dtype).div(toTensor(classes).cast(labels.dtype));
  return labels.mul(1 - labelSmoothing).add(each);
}

/** For yes-or-no labels of the logits' shape. The model must not end in a sigmoid. */
export const sigmoidCrossEntropy: LossWithOptions<SmoothingOptions> = meanWithOptions("sigmoidCrossEntropy", {
  rules: SMOOTHING,
  takesYesOrNo: true,
  losses(caller, labels, logits, options) {
    const [wanted, scores] = asFloats(labels, asLogits(caller, logits, "Sigmoid"));
    return sigmoidCrossEntropyWithLogits(smoothed(wanted, 2, options), scores);
  },
});

/** For one-hot labels, or other probabilities, of the logits' shape. The model must not end in a softmax. */
export const softmaxCrossEntropy: LossWithOptions<SmoothingOptions> = meanWithOptions("softmaxCrossEntropy", {
  rules: SMOOTHING,
  losses(caller, labels, logits, options) {
    const [wanted, scores] = asFloats(labels, classLogits(caller, logits));
    const target = options.labelSmoothing ? smoothed(wanted, sizeOf(scores, -1), options) : wanted;
    return softmaxCrossEntropyWithLogits(target, scores);
  },
});

/** For labels that are the numbers of classes. The model must not end in a softmax. */
export const sparseSoftmaxCrossEntropy: LossWithOptions<SmoothingOptions> = meanWithOptions(
  "sparseSoftmaxCrossEntropy",
  {
    rules: SMOOTHING,
    losses(caller, labels, logits, { labelSmoothing }) {
      const scores = classLogits(caller, logits);
      const losses = sparseSoftmaxCrossEntropyWithLogits(labels, scores);
      if (!labelSmoothing) return losses;
      const ofEvenLabels = call("LogSoftmax", [scores]).mean({ axis: -1 }).neg();
      return losses.mul(1 - labelSmoothing).add(ofEvenLabels.mul(labelSmoothing));
    },
  },
);
