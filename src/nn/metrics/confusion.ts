// How often each class is taken for each other.

import { times, total } from "../../core/arrays.ts";
import { toTensor } from "../../core/convert.ts";
import { invalidArgument } from "../../core/errors.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { dimsOf } from "../../ops/gradient-support.ts";
import { requireSameShape } from "../../ops/nn/support.ts";
import { asLogits } from "../logits.ts";
import { averaged, bestOf, classNumbers, hasOneColumn, histogram, isYes } from "./classes.ts";
import type { Metric, Score } from "./metric.ts";

/** The matrix then has 16 million counts, which every step adds up. */
const MOST_CLASSES = 4096;

function pairCounter(caller: string, classes: number): Score {
  check(`${caller}: classes`, classes, is.integer(2, MOST_CLASSES));
  const numbersOf = (labels: Tensor, scores: Tensor): Tensor[] => {
    if (classes === 2 && hasOneColumn(scores)) {
      requireSameShape(caller, labels, scores);
      return [isYes(labels), asLogits(caller, scores, "Sigmoid").greater(0)].map((flags) => flags.cast("int32"));
    }
    if (dimsOf(scores).at(-1) === classes) return [classNumbers(caller, labels, scores), bestOf(scores)];
    throw invalidArgument(`${caller}: the logits ${showShape(scores.dims)} do not have ${classes} classes.`);
  };
  return (labels, scores) => {
    const [actual, chosen] = numbersOf(toTensor(labels), toTensor(scores));
    return histogram(actual.mul(classes).add(chosen), classes ** 2);
  };
}

const matrixOf = (totals: ArrayLike<number>, classes: number): number[][] =>
  times(classes, (row) => times(classes, (column) => totals[row * classes + column]));

/**
 * Gives a row for each class of the labels, which counts its examples by the class with the best logit. Two classes may
 * have a single logit.
 */
export function confusionMatrix(classes: number, ...surplus: []): Metric<Tensor, Tensor, number[][]> {
  checkNoSurplus("confusionMatrix", surplus);
  return { count: pairCounter("confusionMatrix", classes), result: (totals) => matrixOf(totals, classes) };
}

/** Intersection over union, as a mean over the classes that occur. It takes what `confusionMatrix` takes. */
export function meanIoU(classes: number, ...surplus: []): Metric {
  checkNoSurplus("meanIoU", surplus);
  return {
    goal: "max",
    count: pairCounter("meanIoU", classes),
    result(totals) {
      const matrix = matrixOf(totals, classes);
      const overlaps = matrix.flatMap((row, at) => {
        const union = total(row) + total(matrix.map((other) => other[at])) - row[at];
        return union === 0 ? [] : [{ value: row[at] / union, examples: total(row) }];
      });
      return averaged(overlaps, "macro");
    },
  };
}
