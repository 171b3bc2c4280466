// The ways in which labels and logits may speak of classes, brought into one form.

import { type TensorLike, toTensor } from "../../core/convert.ts";
import { call } from "../../core/dispatch.ts";
import { isFloat, widenedHalf } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { is } from "../../core/rules.ts";
import { isKnown, shapesAgree, showShape } from "../../core/shape.ts";
import type { Tensor } from "../../core/tensor.ts";
import { countTo, dimsOf, gatherAlong, sizeOf } from "../../ops/gradient-support.ts";
import { requireSameShape } from "../../ops/nn/support.ts";
import { asLogits } from "../logits.ts";
import { ratio } from "./metric.ts";

/** For the metrics that count what a classifier got right and wrong. */
export interface ClassOptions {
  /**
   * Needed for labels that have the logits' shape and several columns: true if each row has one class, as for a softmax, and
   * false if each column is a yes or no of its own, as for a sigmoid.
   */
  oneHot?: boolean;
  /**
   * How several classes make one number: "micro" counts them together, "macro" takes the mean of their values, and
   * "weighted" weighs those by the classes' examples. For yes-or-no labels it is "micro" by default.
   */
  average?: "micro" | "macro" | "weighted";
  /** The one class, or column, that counts. */
  classId?: number;
}

export const CLASS_OPTIONS = {
  oneHot: is.flag,
  average: is.oneOf(["micro", "macro", "weighted"]),
  classId: is.integer(0),
};

export function requireOneChoice(caller: string, { average, classId }: ClassOptions): void {
  if (average && classId !== undefined) throw invalidArgument(`${caller}: give only one of average and classId.`);
}

export const hasOneColumn = (logits: Tensor): boolean => dimsOf(logits).length < 2 || dimsOf(logits).at(-1) === 1;

function floatLogits(caller: string, logits: TensorLike): Tensor {
  const scores = asLogits(caller, asLogits(caller, logits, "Sigmoid"), "Softmax");
  return scores.cast(isFloat(scores.dtype) ? widenedHalf(scores.dtype) : "float32");
}

export const bestOf = (scores: Tensor): Tensor => scores.argMax({ axis: -1, dtype: "int32" });

export const isYes = (labels: Tensor): Tensor => labels.cast("float32").greater(0.5);

/** The number of each row's class, from labels that are such numbers or one-hot. One that is out of range is refused. */
export function classNumbers(caller: string, labels: Tensor, scores: Tensor): Tensor {
  if (labels.rank === scores.rank) {
    requireSameShape(caller, labels, scores);
    return bestOf(labels);
  }
  if (shapesAgree(labels.dims, dimsOf(scores).slice(0, -1))) {
    return gatherAlong(countTo(sizeOf(scores, -1)), labels.cast(labels.dtype === "int64" ? "int64" : "int32"));
  }
  throw invalidArgument(
    `${caller}: the labels ${showShape(labels.dims)} must have the shape of the logits ${showShape(scores.dims)}, or ` +
      "that less its last axis.",
  );
}

/** Tensors of the shape [examples, columns], with a column for each class that is counted on its own. */
export interface Columns {
  /** Whether the example has the class. */
  readonly truth: Tensor;
  probabilities(): Tensor;
  /** Whether the model says so. Without a threshold that is the best class, or for a yes or no, a positive logit. */
  chosen(threshold: number | undefined): Tensor;
}

function yesOrNoColumns(caller: string, labels: Tensor, logits: Tensor): Columns {
  requireSameShape(caller, labels, logits);
  return {
    truth: isYes(labels),
    probabilities: () => logits.sigmoid(),
    chosen: (threshold = 0.5) => logits.greater(Math.log(threshold / (1 - threshold))),
  };
}

function exclusiveColumns(caller: string, labels: Tensor, logits: Tensor): Columns {
  const marked = (numbers: Tensor): Tensor => numbers.expandDims(-1).equal(countTo(sizeOf(logits, -1)));
  return {
    truth: marked(classNumbers(caller, labels, logits)),
    probabilities: () => logits.softmax(),
    chosen: (threshold) => (threshold === undefined ? marked(bestOf(logits)) : logits.softmax().greater(threshold)),
  };
}

/** Whether each row has one class. Logits do not say which activation they are meant for, so this is never guessed. */
function isExclusive(caller: string, labels: Tensor, logits: Tensor, { oneHot }: ClassOptions): boolean {
  if (labels.rank === logits.rank) requireSameShape(caller, labels, logits);
  const shapes = `the labels ${showShape(labels.dims)} and the logits ${showShape(logits.dims)}`;
  const byShape = hasOneColumn(logits) ? false : labels.rank !== logits.rank || oneHot;
  if (byShape === undefined) {
    throw invalidArgument(
      `${caller}: ${shapes} have several columns. Give oneHot: true if each row has one class, or oneHot: false if ` +
        "each column is a yes or no of its own.",
    );
  }
  if (oneHot === undefined || (labels.rank === logits.rank && oneHot === byShape)) return byShape;
  throw invalidArgument(`${caller}: oneHot: ${oneHot} does not fit ${shapes}.`);
}

export function columnsOf(caller: string, given: TensorLike, scores: TensorLike, options: ClassOptions): Columns {
  const [labels, logits] = [toTensor(given), floatLogits(caller, scores)];
  const { average, classId } = options;
  const exclusive = isExclusive(caller, labels, logits, options);
  if (exclusive && !average && classId === undefined) {
    throw invalidArgument(
      `${caller}: the logits ${showShape(logits.dims)} have several classes. Give average or classId.`,
    );
  }
  const classes = hasOneColumn(logits) ? 1 : (dimsOf(logits).at(-1) as number);
  const isPooled = classId === undefined && (average ?? "micro") === "micro";
  if (!isPooled && !isKnown(classes)) throw invalidArgument(`${caller}: the logits' last size must be known.`);
  if (classId !== undefined && classId >= classes) {
    throw invalidArgument(
      `${caller}: classId is ${classId}, but the logits ${showShape(logits.dims)} have no such column.`,
    );
  }
  const counted = (x: Tensor): Tensor => {
    const rows = x.reshape([-1, isPooled ? 1 : classes]);
    return classId === undefined ? rows : gatherAlong(rows, classId, 1).expandDims(1);
  };
  const whole = (exclusive ? exclusiveColumns : yesOrNoColumns)(caller, labels, logits);
  return {
    truth: counted(whole.truth),
    probabilities: () => counted(whole.probabilities()),
    chosen: (threshold) => counted(whole.chosen(threshold)),
  };
}

/** How often each number below `bins` occurs. */
export function histogram(numbers: Tensor, bins: number): Tensor {
  return call("DenseBincount", [numbers.reshape([-1]), toTensor(bins, "int32"), toTensor([], "int32")]);
}

/** One column's value, and how many examples have its class. */
export interface ColumnValue {
  readonly value: number;
  readonly examples: number;
}

export function averaged(columns: readonly ColumnValue[], average: ClassOptions["average"]): number {
  let [sum, weights] = [0, 0];
  for (const { value, examples } of columns) {
    const weight = average === "weighted" ? examples : 1;
    sum += value * weight;
    weights += weight;
  }
  return ratio(sum, weights);
}
