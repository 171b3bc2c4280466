// Calls a user's loss or metric while a step is traced, and refuses what would be silently misread.

import { toTensor } from "../../core/convert.ts";
import { isFloat } from "../../core/dtype.ts";
import { invalidArgument } from "../../core/errors.ts";
import { type Edge, reachedFrom } from "../../core/graph.ts";
import { shapesAgree, showShape } from "../../core/shape.ts";
import { Tensor } from "../../core/tensor.ts";
import type { Score } from "../metrics/metric.ts";
import { weightedMean } from "../sample-weights.ts";

/** One that declares `sampleWeight` applies it itself. Any other can be weighted if it gives a value for each example. */
export type Loss<Label = Tensor, Output = Tensor> = (
  labels: Label,
  predictions: Output,
  sampleWeight?: Tensor,
) => Tensor;

/** Whether `edge` is `origin`, or is computed from it by ops that keep its shape. */
function followsFrom(edge: Edge, origin: Edge): boolean {
  const alike = new Set([edge]);
  for (const { node } of alike) {
    for (const input of node?.inputs ?? []) if (shapesAgree(input.type.shape, edge.type.shape)) alike.add(input);
  }
  return alike.has(origin);
}

/** Labels [n] less predictions [n, 1] is [n, n], whose mean is least when the model ignores its input. */
function requireNoCrossing(name: string, score: Tensor, labels: unknown, predictions: unknown): void {
  const [wanted, predicted] = [labels, predictions].map((one) =>
    one instanceof Tensor ? one.symbol?.edge : undefined,
  );
  if (!wanted || !predicted) return;
  const shapes = [wanted.type.shape ?? [], predicted.type.shape ?? []];
  const [short, long] = shapes.toSorted((a, b) => a.length - b.length);
  if (!shapesAgree([...short, 1], long) || short.at(-1) === 1) return;
  const crossed = [...short, ...short.slice(-1)];
  for (const node of reachedFrom([score.symbol?.edge.node])) {
    if (!node?.outputs.some(({ type }) => type.shape && shapesAgree(type.shape, crossed))) continue;
    if (![wanted, predicted].every((origin) => node.inputs.some((input) => followsFrom(input, origin)))) continue;
    throw invalidArgument(
      `${name}: ${node.op.name} broadcasts the labels ${showShape(shapes[0])} and the predictions ` +
        `${showShape(shapes[1])} to ${showShape(crossed)}, which pairs each label with every prediction. Give them one shape.`,
    );
  }
}

export function metricValues<Label, Output>(
  name: string,
  metric: Score<Label, Output>,
  labels: Label,
  predictions: Output,
): Tensor {
  const values = toTensor(metric(labels, predictions));
  requireNoCrossing(name, values, labels, predictions);
  return values;
}

export function meanLoss<Label, Output>(
  loss: Loss<Label, Output>,
  labels: Label,
  predictions: Output,
  sampleWeight: Tensor | undefined,
): Tensor {
  // A third parameter with a default does not count, which keeps weights out of one such as `gamma = 2`.
  const weighsItself = sampleWeight !== undefined && loss.length >= 3;
  const score: Score<Label, Output> = weighsItself ? (...pair) => loss(...pair, sampleWeight) : loss;
  const given = metricValues("loss", score, labels, predictions);
  const losses = isFloat(given.dtype) ? given : given.cast("float32");
  const weights = weighsItself ? undefined : sampleWeight;
  if (losses.rank !== 0) return weightedMean("loss", losses, weights);
  if (!weights) return losses;
  throw invalidArgument(
    "there is a sampleWeight or classWeight, but the loss gives one number for the whole batch. Make it give a value for each " +
      "example, or apply the weights itself as (labels, predictions, sampleWeight) => ...",
  );
}
