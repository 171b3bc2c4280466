// A metric is either a mean over the examples, or a function of counts that are added up over the whole data set. Neither
// has state, so one can serve training, validation and several runs at once.

import { describe } from "../../core/describe.ts";
import { invalidArgument } from "../../core/errors.ts";
import { isArrayOrPlainObject } from "../../core/nest.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { check, is } from "../../core/rules.ts";
import type { Tensor } from "../../core/tensor.ts";

/** Whether a score is better when it is low or when it is high. */
export type Goal = "min" | "max";

/** A loss, or a metric that is a mean over the examples. If it does not give a scalar, its mean is taken. */
export type Score<Label = Tensor, Output = Tensor> = (labels: Label, predictions: Output) => Tensor;

/** A metric of the whole data set, which no mean of the batches' values would give. */
export interface Metric<Label = Tensor, Output = Tensor, Result = number> {
  /** Sums over one batch, in a tensor that has the same shape for every batch. It is traced. */
  readonly count: Score<Label, Output>;
  /** The metric, from the elements of those tensors added up. */
  readonly result: (totals: ArrayLike<number>) => Result;
  /** For callbacks that watch it. */
  readonly goal?: Goal;
}

export function isCounted(metric: unknown): metric is Metric<unknown, unknown, unknown> {
  const { count, result } = Object(metric);
  return typeof count === "function" && typeof result === "function";
}

export const METRIC = is.satisfying(
  "a function, or an object with the functions count and result",
  (metric) => typeof metric === "function" || isCounted(metric),
);

export const GOAL = is.oneOf(["min", "max"]);

const goals = new WeakMap<object, Goal | undefined>();

export function withGoal<T extends object>(goal: Goal | undefined, score: T): T {
  goals.set(score, goal);
  return score;
}

export const goalOf = (metric: object): Goal | undefined => (isCounted(metric) ? metric.goal : goals.get(metric));

/** As in Keras, a share of nothing is 0. */
export const ratio = (part: number, whole: number): number => (whole === 0 ? 0 : part / whole);

/** The member of a model's outputs, or of their labels, that has this name or position. */
export function memberOf<T>(what: string, nest: unknown, name: string | number): T {
  if (!isArrayOrPlainObject(nest)) {
    throw invalidArgument(`"${name}" names one of several, but the ${what} are ${describe(nest)}.`);
  }
  if (Object.hasOwn(nest, name)) return Reflect.get(nest, name);
  throw invalidArgument(`the ${what} have no "${name}". They have ${Object.keys(nest).join(", ")}.`);
}

/** Applies a metric to one of several outputs, and to the labels that have the same name or position. */
export function ofOutput<const Name extends string | number, Label, Output, Result>(
  name: Name,
  metric: Metric<Label, Output, Result>,
): Metric<Record<Name, Label>, Record<Name, Output>, Result>;
export function ofOutput<const Name extends string | number, Label = Tensor, Output = Tensor>(
  name: Name,
  metric: Score<Label, Output>,
): Score<Record<Name, Label>, Record<Name, Output>>;
export function ofOutput(name: string | number, metric: Metric | Score, ...surplus: []): object {
  checkNoSurplus("ofOutput", surplus);
  if (typeof name !== "number") check("ofOutput: name", name, is.name);
  check("ofOutput: metric", metric, METRIC);
  const picking =
    (score: Score): Score<unknown, unknown> =>
    (labels, outputs) =>
      score(memberOf("labels", labels, name), memberOf("outputs", outputs, name));
  if (typeof metric === "function") return withGoal(goalOf(metric), picking(metric));
  return {
    count: picking((labels, output) => metric.count(labels, output)),
    result: (totals: ArrayLike<number>) => metric.result(totals),
    goal: metric.goal,
  };
}
