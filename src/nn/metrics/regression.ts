// Metrics of predicted numbers.

import { call } from "../../core/dispatch.ts";
import { widenedHalf } from "../../core/dtype.ts";
import { checkNoSurplus } from "../../core/options.ts";
import { errorsOf } from "../labels.ts";
import { type Metric, ratio } from "./metric.ts";

/** The root of the mean of all squared differences. */
export function rootMeanSquaredError(...surplus: []): Metric {
  checkNoSurplus("rootMeanSquaredError", surplus);
  return {
    goal: "min",
    count(labels, predictions) {
      const errors = errorsOf("rootMeanSquaredError", labels, predictions);
      const squares = errors.cast(widenedHalf(errors.dtype)).square();
      return call("Pack", [squares.sum(), call("Size", [squares]).cast(squares.dtype)]);
    },
    result: (totals) => Math.sqrt(ratio(totals[0], totals[1])),
  };
}
