// The share of examples that a classifier gets right.

import { type TensorLike, toIntegers, toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { sizeOf } from "../../ops/gradient-support.ts";
import { requireSameShape } from "../../ops/nn/support.ts";
import { asLogits } from "../logits.ts";
import { bestOf, classNumbers, hasOneColumn, isYes } from "./classes.ts";
import { type Metric, ratio, withGoal } from "./metric.ts";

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
  return shareEqual("accuracy", isOneHot ? bestOf(given) : given.cast("int32"), bestOf(predicted));
}

/** The share of logits that are positive where, and only where, the label is above one half. */
export function binaryAccuracy(labels: TensorLike, logits: TensorLike, ...surplus: []): Tensor {
  const caller = "binaryAccuracy";
  checkNoSurplus(caller, surplus);
  const predicted = asLogits(caller, logits, "Sigmoid").greater(0);
  return shareEqual(caller, isYes(toTensor(labels)), predicted);
}

withGoal("max", accuracy);
withGoal("max", binaryAccuracy);

/** The share of rows in which fewer than `k` classes, 5 by default, score above the label's. Labels are as for `accuracy`. */
export function topKAccuracy(k = 5, ...surplus: []): Metric {
  const caller = "topKAccuracy";
  checkNoSurplus(caller, surplus);
  check(`${caller}: k`, k, is.integer(1));
  return {
    goal: "max",
    count(labels, logits) {
      const scores = toTensor(logits);
      if (hasOneColumn(scores))
        throw invalidArgument(`${caller}: the scores ${showShape(scores.dims)} have one class.`);
      const numbers = classNumbers(caller, toTensor(labels), scores).reshape([-1]);
      const rows = scores.reshape([-1, sizeOf(scores, -1)]);
      const own = call("GatherV2", [rows, numbers.expandDims(1), toIntegers(1)], { batch_dims: 1 });
      // A NaN is never at most anything, so it counts against the label wherever it is.
      const rivals = call("LogicalNot", [rows.lessEqual(own)])
        .cast("int32")
        .sum({ axis: 1 });
      return call("Pack", [rivals.less(k).cast("int32").sum(), call("Size", [rivals])]);
    },
    result: (totals) => ratio(totals[0], totals[1]),
  };
}
