// Labels beside the predictions that they are compared with.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { isDifferentiable, isFloat } from "../core/dtype.ts";
import type { Tensor } from "../core/tensor.ts";
import { requireSameShape } from "../ops/nn/support.ts";

/** The losses that read each column as a label of its own, and not as part of a one-hot row. */
export const yesOrNoLosses = new WeakSet<object>();

/** Labels are often stored as integers or booleans. A mean of integers would be rounded. */
export function asFloats(labels: TensorLike, predictions: TensorLike): [Tensor, Tensor] {
  const output = toTensor(predictions);
  const predicted = isDifferentiable(output.dtype) ? output : output.cast("float32");
  const given = toTensor(labels, predicted.dtype);
  return [isFloat(given.dtype) ? given : given.cast(predicted.dtype), predicted];
}

export function errorsOf(caller: string, labels: TensorLike, predictions: TensorLike): Tensor {
  const [wanted, predicted] = asFloats(labels, predictions);
  requireSameShape(caller, wanted, predicted);
  return predicted.sub(wanted);
}
