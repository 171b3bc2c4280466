// The `metrics` namespace. Like a loss, each takes the labels first and gives the mean over the batch.

import { type TensorLike, toTensor } from "../core/convert.ts";
import { invalidArgument } from "../core/errors.ts";
import { checkNoSurplus } from "../core/options.ts";
import { showShape } from "../core/shape.ts";
import type { Tensor } from "../core/tensor.ts";
import { requireSameShape } from "../ops/nn/support.ts";
import { asLogits } from "./logits.ts";

function shareEqual(caller: string, labels: Tensor, predictions: Tensor): Tensor {
  requireSameShape(caller, labels, predictions);
  return labels.equal(predictions).cast("float32").mean();
}

/** The share of rows whose highest score is at the label. Labels are the numbers of classes, or one-hot. */
export function accuracy(labels: TensorLike, scores: TensorLike, ...surplus: []): Tensor {
  checkNoSurplus("accuracy", surplus);
  const [given, predicted] = [toTensor(labels), toTensor(scores)];
  if (predicted.dims?.at(-1) === 1 || (predicted.rank === 1 && given.rank === 1)) {
    throw invalidArgument(`accuracy: the scores ${showShape(predicted.dims)} have one class. Use binaryAccuracy.`);
  }
  const isOneHot = given.rank === predicted.rank;
  if (isOneHot) requireSameShape("accuracy", given, predicted);
  const bestOf = (x: Tensor): Tensor => x.argMax({ axis: -1, dtype: "int32" });
  return shareEqual("accuracy", isOneHot ? bestOf(given) : given.cast("int32"), bestOf(predicted));
}

/** The share of logits that are positive where, and only where, the label is above one half. */
export function binaryAccuracy(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  const caller = "binaryAccuracy";
  checkNoSurplus(caller, surplus);
  const predicted = asLogits(caller, logits, "Sigmoid").greater(0);
  return shareEqual(caller, toTensor(labels).cast("float32").greater(0.5), predicted);
}
