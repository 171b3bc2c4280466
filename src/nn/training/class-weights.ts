// The option `classWeight`, which gives each example the weight of its label.

import { times } from "../../core/arrays.ts";
import { toTensor } from "../../core/convert.ts";
import { describe } from "../../core/describe.ts";
import { call } from "../../core/dispatch.ts";
import { isFloat } from "../../core/dtype.ts";
import { invalidArgument, locating } from "../../core/errors.ts";
import { check, is } from "../../core/rules.ts";
import { showShape } from "../../core/shape.ts";
import { Tensor } from "../../core/tensor.ts";
import { choose, dimsOf, gatherAlong } from "../../ops/gradient-support.ts";
import { yesOrNoLosses } from "../labels.ts";
import { bestOf, hasOneColumn } from "../metrics/classes.ts";
import { alignedWith } from "../sample-weights.ts";

const MOST_CLASSES = 2 ** 24;

export class ClassWeights {
  /** By class, up to the last that was given. */
  readonly #weights: readonly number[];

  constructor(
    given: Readonly<Record<number, number>>,
    private readonly loss: object,
  ) {
    let last = -1;
    for (const [key, weight] of Object.entries(given)) {
      if (!/^(0|[1-9]\d*)$/.test(key) || Number(key) >= MOST_CLASSES) {
        throw invalidArgument(
          `fit: the keys of classWeight must number classes from 0 up, but one is ${describe(key)}.`,
        );
      }
      check(`fit: classWeight[${key}]`, weight, is.number({ least: 0 }));
      last = Math.max(last, Number(key));
    }
    this.#weights = times(last + 1, (number) => given[number] ?? 1);
  }

  /** The weight of each label, times any weight of its example. */
  apply(labels: unknown, predictions: unknown, sampleWeight: unknown): Tensor {
    if (!(labels instanceof Tensor && predictions instanceof Tensor)) {
      throw invalidArgument("classWeight is for a model with one output. Give each output a sampleWeight instead.");
    }
    const numbers = this.#classesOf(labels, predictions);
    const dtype = predictions.dtype === "float64" ? "float64" : "float32";
    const other = this.#weights.length;
    const places = choose(numbers.less(0), other, numbers.minimum(other));
    const weights = gatherAlong(toTensor([...this.#weights, 1], dtype), places);
    if (sampleWeight === undefined) return weights;
    return weights.mul(
      locating("sampleWeight", () => alignedWith(weights, toTensor(sampleWeight as Tensor).cast(dtype))),
    );
  }

  #classesOf(labels: Tensor, predictions: Tensor): Tensor {
    const shape = showShape(predictions.dims);
    if (!hasOneColumn(predictions)) {
      const last = this.#weights.length - 1;
      if (last >= (dimsOf(predictions).at(-1) as number)) {
        throw invalidArgument(`classWeight has class ${last}, but the predictions ${shape} have no such column.`);
      }
      if (yesOrNoLosses.has(this.loss)) {
        throw invalidArgument(
          `classWeight needs one class for each example, but the predictions ${shape} have several yes-or-no ` +
            "columns. Give a sampleWeight of that shape instead.",
        );
      }
      if (labels.rank === predictions.rank && !hasOneColumn(labels)) return bestOf(labels);
    }
    return (isFloat(labels.dtype) ? call("Round", [labels]) : labels).cast("int32");
  }
}
